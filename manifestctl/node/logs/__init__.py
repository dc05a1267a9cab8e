"""Reads the logs of containers and of the kubelet."""
