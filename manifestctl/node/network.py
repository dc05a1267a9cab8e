"""Reads this machine's addresses and interfaces from /proc. Each function returns None where that is not there."""

import re

from manifestctl.node import processes


def addresses() -> frozenset[str] | None:
    from ipaddress import IPv6Address

    routes = processes.read("self", "net/fib_trie")
    found = re.findall(r"-- ([\d.]+)\n(?: +/.*\n)*? +/32 host LOCAL", routes)
    found += [str(IPv6Address(int(row[:32], 16))) for row in processes.read("self", "net/if_inet6").splitlines()]
    return frozenset(found) if routes else None


def interfaces() -> frozenset[str] | None:
    rows = processes.read("self", "net/dev").splitlines()[2:]
    return frozenset(row.partition(":")[0].strip() for row in rows) or None
