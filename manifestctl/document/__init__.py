"""Parses bytes into values with positions, as Go's YAML and JSON readers do, and edits them in place."""
