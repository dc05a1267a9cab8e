"""Each package or module does the work of one command. None of them prints."""
