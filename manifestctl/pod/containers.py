"""The containers of a decoded pod."""

from manifestctl.findings import FieldPath, Json


def containers_of(pod: Json) -> list[tuple[FieldPath, Json]]:
    """Returns each container with its field, init containers first."""
    return [
        (("spec", group, index), container)
        for group in ("initContainers", "containers")
        for index, container in enumerate(pod["spec"].get(group, ()))
    ]


def lasting_containers(pod: Json) -> list[Json]:
    """Returns the sidecars and the main containers."""
    sidecars = [spec for spec in pod["spec"].get("initContainers", ()) if spec.get("restartPolicy") == "Always"]
    return [*sidecars, *pod["spec"]["containers"]]


def grace_seconds(pod: Json) -> int:
    return int(pod["spec"].get("terminationGracePeriodSeconds", 30)) if pod else 30


def post_start_hook(spec: Json) -> Json:
    return dict(spec.get("lifecycle", {}).get("postStart", {}))
