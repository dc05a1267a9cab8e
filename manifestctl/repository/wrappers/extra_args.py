"""The flags, mounts and variables that kubeadm and Talos let a user add to a control-plane program."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from manifestctl.findings import Json
from manifestctl.repository.wrappers.located import Located, Origin, built


class VersionChoice(NamedTuple):
    """Says which version of Kubernetes a tool installs: `forced`, else what the wrapper names, else `fallback`."""

    fallback: str = ""
    forced: str = ""

    def of(self, written: Located) -> Located:
        if self.forced:
            return Located(self.forced)
        return written if version_numbers(written.text) else Located(self.fallback)


class Argument(NamedTuple):
    name: str
    value: Located
    name_origin: Origin | None = None

    @property
    def word(self) -> Located:
        return Located(f"--{self.name}={self.value.text}", self.value.origin or self.name_origin, self.name_origin)


def extra_arguments(section: Located) -> list[Argument]:
    """Reads `extraArgs` in either form: a mapping, or a list of names and values."""
    written = section["extraArgs"]
    arguments = [Argument(item["name"].text, item["value"], item["name"].origin) for item in written.items]
    for name, value in written.mapping.items():
        arguments += [Argument(name, each, value.name_origin or value.key) for each in value.items or [value]]
    # A mapping is a directive to the tool that merges patches, or has a finding of its own.
    return [
        argument
        for argument in arguments
        if argument.name.strip("$") not in ("", "patch") and not argument.value.mapping
    ]


def last_value(arguments: Sequence[Argument], name: str) -> Located:
    return next((argument.value for argument in reversed(arguments) if argument.name == name), Located())


def overridden(defaults: Mapping[str, Any], extra: Sequence[Argument]) -> list[Argument]:
    """Returns the tool's own flags, less those that the user gives, and then the user's."""
    given = {argument.name for argument in extra}
    return [*(Argument(name, built(value)) for name, value in defaults.items() if name not in given), *extra]


def host_mount(name: Any, path: Any, kind: Any, read_only: Any = True, source: Any = None) -> tuple[Json, Json]:
    """Returns a volume and its mount."""
    volume = {"name": name, "hostPath": {"path": source or path, "type": kind}}
    return volume, {"name": name, "mountPath": path, "readOnly": read_only}


def static_pod(
    program: str, image: Located, arguments: Sequence[Argument], mounts: Sequence[Sequence[Any]], **container: Any
) -> Located:
    container |= {
        "name": program,
        "image": image,
        "command": [program, *(argument.word for argument in arguments)],
        "volumeMounts": [mount for _, mount in mounts],
    }
    spec = {"hostNetwork": True, "containers": [container], "volumes": [volume for volume, _ in mounts]}
    spec |= {"priorityClassName": "system-node-critical", "priority": 2000001000}
    return built(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": program, "namespace": "kube-system"}, "spec": spec}
    )


def stock_image(program: str, version: Located) -> Located:
    """Returns the image of that version, without a tag where the version is not known."""
    numbers = version_numbers(version.text)
    tag = f":v{'.'.join(map(str, numbers))}" if numbers else ""
    return Located(f"kubernetes/{program}{tag}", version.origin)


def version_numbers(text: str) -> tuple[int, ...]:
    """Reads `v1.34.2`, `stable-1.34` or an image's tag. A pre-release has no settled flags, so it gives nothing."""
    match = re.fullmatch(r"(?:.*:|stable-)?v?([13])\.(\d{1,3})(?:\.(\d{1,3}))?(?:-\d+|\+.*)?", text.partition("@")[0])
    return tuple(int(number or 0) for number in match.groups()) if match else ()


def is_open_ended(section: Located) -> bool:
    """Whether a placeholder stands for any number of flags or mounts."""
    return any(value.is_unknown for value in _lists_and_items(section))


def _lists_and_items(section: Located) -> Iterator[Located]:
    yield section
    for key in ("extraArgs", "extraVolumes"):
        yield from (section[key], *section[key].items)
