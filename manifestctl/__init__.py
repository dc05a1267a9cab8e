"""Edit, validate and watch Kubernetes static pod manifests."""

__version__ = "1.0.0"
