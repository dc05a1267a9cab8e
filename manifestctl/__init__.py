"""Edit, validate and watch Kubernetes static pod manifests.

The names in `__all__` are the Python API. Every submodule is private, and may change in any release.
"""

from typing import TYPE_CHECKING

from manifestctl.errors import ManifestctlError

if TYPE_CHECKING:
    from manifestctl.api import Finding, Report, validate_content, validate_path, would_restart

__version__ = "1.1.0"
__all__ = ["Finding", "ManifestctlError", "Report", "validate_content", "validate_path", "would_restart"]


def __getattr__(name: str) -> object:
    # The command line imports this package too, and should not pay for the API.
    if name not in __all__:
        raise AttributeError(f"module 'manifestctl' has no attribute {name!r}")
    from manifestctl import api

    return getattr(api, name)
