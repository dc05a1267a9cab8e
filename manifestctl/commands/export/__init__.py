"""Turns the edits made to kubeadm's manifests into files for its --patches option."""
