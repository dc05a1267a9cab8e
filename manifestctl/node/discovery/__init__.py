"""Finds this machine's kubelet, its settings and the directory that it reads."""
