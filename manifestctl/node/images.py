"""Asks the container runtime which images it lacks."""

from manifestctl.findings import Json
from manifestctl.node.runtime import Runtime, RuntimeUnavailable
from manifestctl.pod.containers import containers_of


def absent_images(pod: Json, runtime: Runtime) -> list[str]:
    names = dict.fromkeys(container["image"] for _, container in containers_of(pod))
    return [name for name in names if not has_image(name, runtime)]


def has_image(name: str, runtime: Runtime) -> bool:
    try:
        return runtime.image(name) is not None
    except RuntimeUnavailable as error:
        # The runtime answers a malformed name with an error.
        if error.code in ("UNKNOWN", "INVALID_ARGUMENT", "NOT_FOUND"):
            return False
        raise
