"""Chooses a hostPath volume's type, which the kubelet checks before it starts the pod."""

import os
import posixpath
import re
import stat

from manifestctl.commands.set.container import TargetContainer
from manifestctl.commands.set.request import MountRequest
from manifestctl.document.editing import Uneditable

DIRECTORY = "DirectoryOrCreate"
TYPES = {
    stat.S_IFREG: "File",
    stat.S_IFDIR: DIRECTORY,
    stat.S_IFSOCK: "Socket",
    stat.S_IFCHR: "CharDevice",
    stat.S_IFBLK: "BlockDevice",
}
FILE_ENDING = r"\.(ya?ml|json|toml|ini|conf|cfg|config|kubeconfig|csv|txt|log|lock|crt|cert|cer|pem|key|pub|token)$"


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
