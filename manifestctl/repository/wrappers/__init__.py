"""Finds pods, control-plane flags and config files inside other formats.

An adapter turns one format into `Part`s, and `check` sends those through the rules that plain manifests get.
"""
