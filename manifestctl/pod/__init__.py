"""Reads a decoded pod: its containers, command lines and mounts, and how two pods differ."""
