"""Keeps secrets out of reports that are logged or sent on. A value is shown only where it is known to be harmless."""
