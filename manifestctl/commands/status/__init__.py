"""What runs on the node and why not, with the API server down."""
