"""Decides what may be shown. A value is shown only where it is known to be harmless, and `gate.py` is the way in."""

HIDDEN = "<hidden>"
