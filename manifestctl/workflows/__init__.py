"""What each command does. Workflows decide and never print."""
