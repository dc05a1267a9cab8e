"""`set`: changes flags, variables, mounts or the image of one manifest, and leaves the rest of its text as it is."""
