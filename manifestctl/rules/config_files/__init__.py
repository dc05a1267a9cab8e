"""Checks the files that the control plane's flags name, and the files that those name in turn."""
