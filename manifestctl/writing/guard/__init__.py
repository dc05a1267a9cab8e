"""The process that sees a change through on a live node, whatever becomes of the terminal."""
