"""Observes a pod on the node, and decides whether it is up."""
