"""Generates the tables in manifestctl/components/tables. docs/adding-a-release.md says how."""
