"""Explains why static pods will not start, from the node or from a kubelet's log. It changes nothing."""
