"""Applies Kubernetes' policy on which versions may run together."""

from collections.abc import Iterator, Sequence

from manifestctl.components.table import version_text
from manifestctl.findings import Finding
from manifestctl.pod.launch import ProgramVersion

# How many minor releases a program may be behind kube-apiserver. None may be ahead of it.
MOST_BEHIND = {"kube-controller-manager": 1, "kube-scheduler": 1, "kube-proxy": 3, "kubelet": 3}
EFFECT = "both start, but this is not supported, and one may use APIs that the other lacks"


def skewed(files: Sequence[tuple[str, ProgramVersion]]) -> Iterator[tuple[str, Finding]]:
    servers = {component.version: name for name, component in files if component.program == "kube-apiserver"}
    # With servers of several versions in one directory, it cannot be told which a component talks to.
    if len(servers) == 1:
        ((server, holder),) = servers.items()
        for name, component in files:
            if problem := skew(component.program, component.version, server):
                fix = "upgrade kube-apiserver first and the others after it, one minor release at a time"
                yield name, Finding("version-skew", "warning", f"{problem} in {holder}", component.field, fix, EFFECT)


def skew(program: str, version: tuple[int, int], server: tuple[int, int]) -> str | None:
    """Says how the version is out of the range that the API server supports, if it is."""
    behind = server[1] - version[1]
    if program not in MOST_BEHIND or 0 <= behind <= MOST_BEHIND[program]:
        return None
    relation = "newer than" if behind < 0 else f"{behind} minor releases behind"
    return f"{program} {version_text(version)} is {relation} kube-apiserver {version_text(server)}"
