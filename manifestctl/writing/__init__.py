"""Writes a set of files as one transaction, and verifies the pods that they affect."""
