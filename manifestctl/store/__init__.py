"""Files on disk: reading, locking, staging, swapping and revisions."""
