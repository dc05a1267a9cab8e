"""Advice beyond the kubelet's verdict, one module per family."""
