"""Finds the kubelet that runs on this machine, and its settings."""

from typing import NamedTuple


class Kubelet(NamedTuple):
    pid: int
    directory: str
    rescan_seconds: float
    node_name: str
    version: str
    runtime_socket: str


def find_kubelet() -> Kubelet | None:
    return None
