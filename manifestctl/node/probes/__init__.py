"""Runs a manifest's own probes from the host."""
