"""Checks a repository: `--discover` finds the pods in it, and `--base` compares them with a git revision."""
