"""Generates the tables in manifestctl/rules/control_plane/tables. docs/adding-a-release.md says how."""
