"""Adds and removes hostPath mounts together with their volumes."""

import os
import posixpath
import re
import stat
from collections import Counter
from itertools import count

from manifestctl.commands.set.container import TargetContainer
from manifestctl.commands.set.request import MountRequest, clean_path
from manifestctl.document.editing import Uneditable
from manifestctl.findings import FieldPath, Json

VOLUMES: FieldPath = ("spec", "volumes")
MAX_NAME = 63
DIRECTORY = "DirectoryOrCreate"
TYPES = {
    stat.S_IFREG: "File",
    stat.S_IFDIR: DIRECTORY,
    stat.S_IFSOCK: "Socket",
    stat.S_IFCHR: "CharDevice",
    stat.S_IFBLK: "BlockDevice",
}
FILE_ENDING = r"\.(ya?ml|json|toml|ini|conf|cfg|config|kubeconfig|csv|txt|log|lock|crt|cert|cer|pem|key|pub|token)$"


def mount(container: TargetContainer, wanted: MountRequest, on_node: bool) -> None:
    """Mounts `wanted.host` at `wanted.target`, in place of whatever was mounted there."""
    found = _mounts_at(container, wanted.target)
    if not found:
        name = _volume_for(container, wanted, on_node)
        entry = {"mountPath": wanted.target, "name": name, **({} if wanted.writable else {"readOnly": True})}
        container.editor.append((*container.field, "volumeMounts"), entry)
        return
    field, existing = found[-1]
    if (source := _source(_volumes(container), existing)) != wanted.host:
        container.notes.append(f"{wanted.target} showed {source or 'another volume'} and now shows {wanted.host}")
        is_writable = not existing.get("readOnly") if wanted.writable is None else wanted.writable
        _repoint(container, field, existing, wanted._replace(writable=is_writable), on_node)
    if wanted.writable is not None and bool(existing.get("readOnly")) == wanted.writable:
        container.editor.put((*field, "readOnly"), not wanted.writable)


def unmount(container: TargetContainer, target: str) -> None:
    found = _mounts_at(container, target)
    if not found:
        container.notes.append(f"nothing is mounted at {target}")
    container.editor.change_items({field: None for field, _ in found})
    _drop_unused(container, {existing.get("name", "") for _, existing in found})


def _mounts_at(container: TargetContainer, target: str) -> list[tuple[FieldPath, Json]]:
    return [
        ((*container.field, "volumeMounts", index), entry)
        for index, entry in enumerate(container.value.get("volumeMounts", ()))
        if clean_path(entry.get("mountPath", "")) == target
    ]


def _volumes(container: TargetContainer) -> dict[str, tuple[FieldPath, Json]]:
    volumes = enumerate(container.pod["spec"].get("volumes", ()))
    return {volume.get("name", ""): ((*VOLUMES, index), volume) for index, volume in volumes}


def _source(volumes: dict[str, tuple[FieldPath, Json]], entry: Json) -> str | None:
    """Returns the host path behind a mount."""
    _, volume = volumes.get(entry.get("name", ""), ((), {}))
    if not (path := volume.get("hostPath", {}).get("path")):
        return None
    return clean_path(posixpath.join(path, entry.get("subPath") or entry.get("subPathExpr") or ""))


def _use_counts(container: TargetContainer) -> Counter[str]:
    keys = ("volumeMounts", "volumeDevices")
    return Counter(entry.get("name") for _, one in container.all() for key in keys for entry in one.get(key, ()))


def _repoint(container: TargetContainer, field: FieldPath, existing: Json, wanted: MountRequest, on_node: bool) -> None:
    editor, name = container.editor, existing.get("name", "")
    for key in existing.keys() & {"subPath", "subPathExpr"}:
        editor.delete((*field, key))
    place, volume = _volumes(container).get(name, ((), {}))
    if not volume.get("hostPath") or _use_counts(container)[name] > 1:
        editor.put((*field, "name"), _volume_for(container, wanted, on_node))
        _drop_unused(container, {name})
        return
    # The volume keeps its name, by which other tools find it: kubeadm reset looks for etcd-data.
    editor.put((*place, "hostPath", "path"), wanted.host)
    if volume["hostPath"].get("type") and (kind := host_path_type(container, wanted, on_node)):
        editor.put((*place, "hostPath", "type"), kind)


def _volume_for(container: TargetContainer, wanted: MountRequest, on_node: bool) -> str:
    """Returns the name of a volume for the host path, and adds one if there is none."""
    volumes = _volumes(container)
    for name in volumes:
        if name and _source(volumes, {"name": name}) == wanted.host:
            return name
    stem = re.sub("[^a-z0-9]+", "-", wanted.host.lower()).strip("-") or "host"
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    name = next(short for name in names if (short := name[-MAX_NAME:].lstrip("-")) not in volumes)
    kind = host_path_type(container, wanted, on_node)
    volume = {"hostPath": {"path": wanted.host, **({"type": kind} if kind else {})}, "name": name}
    container.editor.append(VOLUMES, volume)
    return name


def _drop_unused(container: TargetContainer, names: set[str]) -> None:
    unused = names - _use_counts(container).keys()
    container.editor.change_items({field: None for name, (field, _) in _volumes(container).items() if name in unused})


def host_path_type(container: TargetContainer, mount: MountRequest, on_node: bool) -> str:
    """Returns the type of what is at the path on a node; else guesses from its name and use, or gives none."""
    if mount.is_put:
        return "File"
    if on_node and os.path.exists(mount.host):
        return TYPES.get(stat.S_IFMT(os.stat(mount.host).st_mode), "")
    kind = _by_use(container, mount.target) or _by_name(mount.host)
    if kind == "File" and mount.writable:
        parent = posixpath.dirname(mount.host)
        if on_node and not os.path.isdir(parent):
            message = f"{parent} does not exist, and the kubelet creates no directory for a file that it mounts"
            raise Uneditable(message, f"create it, or mount the directory: --mount {parent}:rw")
        return "FileOrCreate"
    may_be_anything = mount.host.startswith(("/dev/", "/sys/", "/proc/")) or not (on_node or mount.writable)
    return kind or ("" if may_be_anything else DIRECTORY)


def _by_name(path: str) -> str:
    if path.endswith((".sock", ".socket")):
        return "Socket"
    return "File" if re.search(FILE_ENDING, path, re.IGNORECASE) else ""


def _by_use(container: TargetContainer, target: str) -> str:
    value = container.value
    text = " ".join([*value.get("command", ()), *value.get("args", ())])
    path = re.escape(target)
    if re.search(rf"[=\s,]{path}/|-dir(ectory)?[= ]{path}(\s|$)", text):
        return DIRECTORY
    return "File" if re.search(rf"(file|config|cert|certificate|authority|key|log-path)[= ]{path}(\s|$)", text) else ""
