"""Finds pods that declare the same port of the node, and probes of a port that is not declared."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from manifestctl.findings import FieldPath, Finding, quoted
from manifestctl.rules.subject import Subject

ANY_ADDRESS = "0.0.0.0"


class HostPort(NamedTuple):
    protocol: str
    number: int
    address: str
    field: FieldPath


def host_ports(subject: Subject) -> tuple[HostPort, ...]:
    """Returns the node's ports that the pod declares.

    Under hostNetwork, defaulting has already made every containerPort a hostPort.
    """
    return tuple(
        HostPort(
            port.get("protocol", "TCP"), port["hostPort"], port.get("hostIP") or ANY_ADDRESS, (*field, "ports", index)
        )
        for field, container in subject.containers
        if field[1] == "containers" or container.get("restartPolicy") == "Always"
        for index, port in enumerate(container.get("ports", ()))
        if port.get("hostPort")
    )


def probe_port_names(subject: Subject) -> Iterator[Finding]:
    """Reports each unknown name once. A dropped key may have been meant to declare it, and has its own finding."""
    for field, container in subject.containers:
        names = [port["name"] for port in container.get("ports", ()) if "name" in port]
        unknown: dict[str, FieldPath] = {}
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            for kind in ("httpGet", "tcpSocket") if probe in container else ():
                port = container[probe].get(kind, {}).get("port")
                if (
                    isinstance(port, str)
                    and port not in names
                    and re.fullmatch(r"[a-z0-9-]*[a-z][a-z0-9-]*", port[:16])
                ):
                    unknown.setdefault(port, (*field, probe, kind, "port"))
        if unknown and not any(misfit.field[:3] == field for misfit in subject.dropped):
            yield from (_unknown_port(port, where, names) for port, where in unknown.items())


def _unknown_port(port: str, field: FieldPath, names: Sequence[str]) -> Finding:
    message = f"{field[3]} names the port {quoted(port)}, but no entry of the container's ports has that name"
    fix = f"write {' or '.join(names[:5])}, or a number" if names else "write the port's number"
    finding = Finding(
        "unknown-probe-port", "error", message, field, fix, "the probe never runs, so the pod never gets ready"
    )
    if field[3] == "livenessProbe":
        return finding._replace(severity="warning", effect="the probe never runs, so a hung container is not restarted")
    return finding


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
