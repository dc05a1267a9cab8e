"""`restore`: `request.py` decides, `process.py` unpacks the snapshot, and `contents.py` looks into it."""
