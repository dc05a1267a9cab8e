"""Finds pods that want the same port of the node."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from manifestctl.findings import FieldPath, Finding
from manifestctl.rules.subject import Subject

ANY_ADDRESS = "0.0.0.0"


class HostPort(NamedTuple):
    protocol: str
    number: int
    address: str
    field: FieldPath


def host_ports(subject: Subject) -> tuple[HostPort, ...]:
    """Under hostNetwork, defaulting has already made every containerPort a hostPort."""
    return tuple(
        HostPort(
            port.get("protocol", "TCP"), port["hostPort"], port.get("hostIP") or ANY_ADDRESS, (*field, "ports", index)
        )
        for field, container in subject.containers
        if field[1] == "containers" or container.get("restartPolicy") == "Always"
        for index, port in enumerate(container.get("ports", ()))
        if port.get("hostPort")
    )


def clashes(files: Iterable[tuple[str, HostPort]]) -> Iterator[tuple[str, Finding]]:
    taken: dict[tuple[str, int], dict[str, str]] = {}
    for name, port in files:
        holders = taken.setdefault((port.protocol, port.number), {})
        rivals = holders.values() if port.address == ANY_ADDRESS else map(holders.get, (port.address, ANY_ADDRESS))
        if rival := next((holder for holder in rivals if holder and holder != name), None):
            yield (
                name,
                Finding(
                    "host-port-clash",
                    "error",
                    f"{rival} also takes port {port.number}/{port.protocol} of the node",
                    port.field,
                    fix="give one of them another port",
                    effect="the kubelet admits whichever pod it reads first and refuses the other",
                ),
            )
        holders.setdefault(port.address, name)
