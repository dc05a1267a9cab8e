"""Results as text or as a machine-readable format."""
