"""Runs a pod in isolation before it goes live.

The command's side is `step` and `client`. The rest runs in `process`, inside namespaces that the kernel clears away
when it ends.
"""
