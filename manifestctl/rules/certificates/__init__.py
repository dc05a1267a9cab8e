"""Checks the certificates and keys that a pod reads."""
