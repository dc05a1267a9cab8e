"""What an upgrade by kubeadm does to the edits in its manifests: which it will drop, and which it has dropped."""
