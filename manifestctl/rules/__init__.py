"""Gives advice beyond the kubelet's verdict. Rules see the machine only through the view in host.py."""
