"""Finds the files of a kubeadm node that hold an address, for when the node has lost it."""

import re
from collections.abc import Iterator

from manifestctl.components.kubeadm import HOME, KUBELET_CONFIG, KUBELET_FLAG_FILES, PKI
from manifestctl.rules.host import Host

# Each folder with the ending of the files in it that count.
FOLDERS = {f"{HOME}/manifests": "", HOME: ".conf", PKI: ".crt", f"{PKI}/etcd": ".crt"}


def files_with_address(host: Host, address: str) -> list[str]:
    """Returns the manifests, kubeconfigs, certificates and settings that name `address`, which is canonical."""
    return [host.display_path(path) for path in _candidates(host) if _holds(path, host.read(path) or b"", address)]


def _candidates(host: Host) -> Iterator[str]:
    for folder, ending in FOLDERS.items():
        yield from (f"{folder}/{name}" for name in host.names(folder) or () if name.endswith(ending) and name[0] != ".")
    yield from (*KUBELET_FLAG_FILES, KUBELET_CONFIG, "/etc/hosts")


def _holds(path: str, content: bytes, address: str) -> bool:
    if path.endswith(".crt"):
        from manifestctl.components.pem import certificates

        return any(one and address in one.names for one in certificates(content))
    # It must not be part of a longer address.
    part = "0-9a-f:" if ":" in address else "0-9"
    return bool(re.search(rf"(?i)(?<![{part}.]){re.escape(address)}(?![{part}])", content.decode(errors="replace")))
