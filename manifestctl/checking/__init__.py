"""Checks a file, a directory, or many of them at once."""
