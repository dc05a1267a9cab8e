"""Checks the certificates and keys that a pod reads. Only pem.py loads the package cryptography."""
