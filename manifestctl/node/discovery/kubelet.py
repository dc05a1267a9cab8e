"""Finds the kubelet that runs on this machine, and its settings."""

import os
from functools import lru_cache
from typing import NamedTuple

from manifestctl.node import proc

DEFAULT_RESCAN_SECONDS = 20.0
# k3s and MicroK8s run the kubelet inside a larger program.
PROCESS_NAMES = frozenset({b"kubelet", b"k3s-server", b"k3s-agent", b"kubelite"})
INSTALL_PATHS = (
    "/var/lib/kubelet",
    "/etc/rancher",
    "/var/lib/rancher",
    "/var/snap/microk8s",
    "/var/lib/k0s",
    "/etc/systemd/system/k0sworker.service",
    "/etc/systemd/system/k0scontroller.service",
)


class Kubelet(NamedTuple):
    """`pid` and `started` are 0 for a kubelet that is down. A text that is not set, or not known, is empty.

    `config_files` are those that it merges, in order; `unread` are those of them that we could not read.
    `gates` are the feature gates that its settings switch on. `cert_dir` is its store of certificates.
    """

    pid: int
    directory: str
    rescan_seconds: float
    node_name: str
    version: str
    runtime_socket: str
    image_socket: str = ""
    started: float = 0.0
    kubeconfig: str = ""
    root_dir: str = "/var/lib/kubelet"
    pod_log_dir: str = "/var/log/pods"
    node_ip: str = ""
    distribution: str = "kubeadm"
    unit: str = "kubelet.service"
    log_file: str = ""
    config_dir: str = ""
    config_files: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()
    gates: tuple[str, ...] = ()
    cert_dir: str = ""
    requests_serving_certificate: bool = False

    @property
    def restart_command(self) -> tuple[str, ...]:
        return ("systemctl", "restart", self.unit)


def find_kubelet() -> Kubelet | None:
    """Finds the running kubelet. It never raises, and is cheap enough to poll."""
    for process in sorted(proc.named(PROCESS_NAMES), key=lambda process: process.ticks):
        if kubelet := _kubelet_of(process):
            return kubelet
    return None


def find_stopped_kubelet() -> Kubelet | None:
    """Finds an installed kubelet from its files alone, for when `find_kubelet` gives None."""
    # Most machines that run `validate` are no node, and these few calls spare them the imports.
    if not any(map(os.path.exists, INSTALL_PATHS)):
        return None
    from manifestctl.node.discovery.distributions import installed_launch
    from manifestctl.node.discovery.settings import kubelet_settings

    launch = installed_launch()
    return Kubelet(pid=0, **kubelet_settings(launch)) if launch else None


@lru_cache(maxsize=8)
def _kubelet_of(process: proc.HostProcess) -> Kubelet | None:
    from manifestctl.node.discovery.distributions import launch_of
    from manifestctl.node.discovery.settings import kubelet_settings

    launch = launch_of(process)
    kubelet = Kubelet(pid=process.pid, started=process.started, **kubelet_settings(launch)) if launch else None
    return kubelet if kubelet and _shares_our_files(kubelet) else None


def _shares_our_files(kubelet: Kubelet) -> bool:
    """Tells whether the kubelet sees the files that we see. In a container with the host's processes it does not."""
    try:
        return any(
            os.path.exists(path) and os.path.samefile(f"/proc/{kubelet.pid}/root{path}", path)
            for path in ("/", kubelet.directory or kubelet.root_dir)
        )
    except OSError as error:
        return isinstance(error, PermissionError)
