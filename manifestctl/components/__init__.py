"""Says what the settings of each control-plane program come to. Nothing here does I/O of its own."""
