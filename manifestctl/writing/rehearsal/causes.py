"""Reads from a log whether isolation or a slow machine, and not the change, may be why a pod failed."""

import re
from collections.abc import Collection, Sequence

TIMEOUT = re.compile(
    r"timed out|deadline exceeded|(i/o|handshake) timeout|Client\.Timeout|Timeout: |leaderelection lost"
    r"|PostStartHook .* failed|unable to perform initial"
)
# A control-plane program that ends with none of these has refused its own flags or files.
SURROUNDINGS = re.compile(
    TIMEOUT.pattern + r"|dial |connection|unreachable|no route|lookup |not permitted|permission denied|is forbidden"
    r"|could not find the requested|no matches for kind|no space left|cluster info|discovery|cloud provider",
    re.IGNORECASE,
)
NO_NETWORK = re.compile(
    r"network (is )?unreachable|no route to host|lookup \S+( on \S+)?: |name resolution|bad address|could not resolve"
    r"|no such (network )?(interface|device)|link not found",
    re.IGNORECASE,
)
DIAL = re.compile(r"dial (tcp[46]?|unix) (\S+): connect: ")
NO_DATA = re.compile(r"is forbidden: User|could not find the requested resource|no matches for kind")
BAD_CERTIFICATE = re.compile(r'(?:remote error: tls|x509): [^"\\]+')


def is_timeout(line: str) -> bool:
    return bool(TIMEOUT.search(line))


def is_about_surroundings(line: str) -> bool:
    return bool(SURROUNDINGS.search(line))


def missing_connection(lines: Sequence[str], host_ports: Collection[int]) -> str:
    """Names what the pod tried to reach and may reach on the node. `host_ports` have a listener only there."""
    for line in reversed(lines):
        dial = DIAL.search(line)
        if dial and dial[1] == "unix":
            return f"it cannot reach the socket {dial[2]} from a rehearsal"
        if dial and (NO_NETWORK.search(line) or dial[2].rpartition(":")[2] in map(str, host_ports)):
            return f"it cannot reach {dial[2]} from a rehearsal"
        if NO_NETWORK.search(line):
            return "it needs the network, which a rehearsal does not have"
    return ""


def missing_data(lines: Sequence[str]) -> str:
    """A scratch API server has only the roles and resources that Kubernetes comes with."""
    if any(map(NO_DATA.search, lines)):
        return "it needs a role or a resource that the scratch API server does not have"
    return ""


def certificate_error(lines: Sequence[str]) -> str:
    """A program retries a handshake that fails, and in the end reports only that time ran out."""
    errors = (BAD_CERTIFICATE.search(line) for line in reversed(lines))
    return next((error[0].strip() for error in errors if error), "")
