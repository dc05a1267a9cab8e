"""Generates the tables in manifestctl/rules/control_plane/tables. docs/control-plane.md says how to run it."""
