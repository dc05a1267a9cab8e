"""Says what runs on this node, and why a pod does not. `status` and `doctor` show it."""
