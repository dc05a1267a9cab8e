"""Bytes to values with positions, as Go's YAML and JSON readers take them."""
