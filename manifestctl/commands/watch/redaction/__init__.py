"""Keeps secrets out of what `watch` prints and sends on. A value is shown only where it is known to be harmless."""
