"""Compares a container with its manifest. CRI records no file name, so the comparison is by content."""

import os
import re
from collections.abc import Iterator, Mapping

from manifestctl.findings import Json
from manifestctl.node import proc
from manifestctl.node.cri import Container, Runtime

REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Fills in `$(NAME)` as the kubelet does: an unknown name stays, and `$$` is one dollar sign."""
    return REFERENCE.sub(lambda match: "$" if match[1] is None else variables.get(match[1], match[0]), text)


def literal_variables(spec: Json) -> dict[str, str]:
    return {item["name"]: item.get("value", "") for item in spec.get("env", ()) if "valueFrom" not in item}


def differences(pod: Json, spec: Json, container: Container, runtime: Runtime) -> list[str]:
    """Lists which of `image`, `command`, `env` and `mounts` differ between `container` and its `spec` in `pod`."""
    checks = {
        "image": _same_image(spec["image"], container, runtime),
        "command": _same_command(spec, container),
        "env": _same_variables(spec, container),
        "mounts": all(_same_mounts(pod, spec, container)),
    }
    return [name for name, is_same in checks.items() if not is_same]


def uncompared(spec: Json, container: Container) -> list[str]:
    """Lists which of `command`, `env` and `mounts` could not be compared, because the runtime does not show them.

    The live process can confirm a command or its variables. It cannot refute them, since it may have changed them.
    """
    if container.argv is not None and container.environment is not None and container.mounts:
        return []
    entries = proc.read(container.pid, "environ").split("\0")
    live = container._replace(
        argv=tuple(proc.read(container.pid, "cmdline").split("\0")[:-1]),
        environment=dict(entry.partition("=")[::2] for entry in entries),
    )
    compared = {
        "command": container.argv is not None or _same_command(spec, live),
        "env": container.environment is not None or _same_variables(spec, live),
        "mounts": bool(container.mounts) or not spec.get("volumeMounts"),
    }
    return [name for name, is_compared in compared.items() if not is_compared]


def _same_image(name: str, container: Container, runtime: Runtime) -> bool:
    """Compares by id too, because the runtime may report any name of the image."""
    if name == container.image:
        return True
    image = runtime.image(name)
    return image is not None and not {container.image, container.image_ref}.isdisjoint((image.id, *image.names))


def _same_command(spec: Json, container: Container) -> bool:
    words = [*spec.get("command", ()), *spec.get("args", ())]
    if container.argv is None or not words:
        return True
    # Without `command`, the image's entry point comes first.
    running = container.argv if spec.get("command") else container.argv[-len(words) :]
    return len(words) == len(running) and all(map(_could_become, words, running))


def _same_variables(spec: Json, container: Container) -> bool:
    found = container.environment
    wanted = literal_variables(spec).items()
    return found is None or all(name in found and _could_become(value, found[name]) for name, value in wanted)


def _could_become(template: str, text: str) -> bool:
    """Tells whether `template` can expand to `text`. A reference matches anything, since its value is unknown."""
    pieces = [
        piece.replace("\1", "$")
        for piece in REFERENCE.sub(lambda m: "\1" if m[1] is None else "\0", template).split("\0")
    ]
    if len(pieces) == 1:
        return pieces[0] == text
    return text.startswith(pieces[0]) and text.endswith(pieces[-1]) and all(piece in text for piece in pieces)


def _same_mounts(pod: Json, spec: Json, container: Container) -> Iterator[bool]:
    host_paths = {volume["name"]: volume.get("hostPath", {}).get("path") for volume in pod["spec"].get("volumes", ())}
    found = {os.path.normpath(f"/{path.lstrip('/')}"): mount for path, mount in container.mounts.items()}
    for wanted in spec.get("volumeMounts", ()) if found else ():
        mount = found.get(os.path.normpath(f"/{wanted['mountPath'].lstrip('/')}"))
        source = host_paths.get(wanted["name"])
        yield mount is not None
        if mount and source and not (wanted.get("subPath") or wanted.get("subPathExpr")):
            yield os.path.realpath(source) == os.path.realpath(mount.host_path)
            yield mount.read_only == bool(wanted.get("readOnly"))
