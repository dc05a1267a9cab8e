"""Finds the address that the kubelet takes for the node's, which is that of every pod with `hostNetwork`."""

import fcntl
import socket
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv6Address, ip_address

from manifestctl.node import proc
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.probes.connection import Deadline, resolve

LOOKUP_SECONDS = 5
SIOCGIFADDR = 0x8915
RTF_REJECT = 0x200
IFA_F_TEMPORARY = 0x1


def node_address(kubelet: Kubelet) -> str:
    """Tries --node-ip, the node's name, then the default route. IPv4 comes first unless --node-ip is `::`."""
    for given in (kubelet.node_ip, kubelet.node_name):
        with suppress(ValueError):
            if not ip_address(given).is_unspecified:
                return str(ip_address(given))
    prefers_ipv6 = ":" in kubelet.node_ip
    found = _named(kubelet.node_name) or [*_ipv4_of_default_route(), *_ipv6_of_default_route()]
    return min(found, key=lambda address: (":" in address) != prefers_ipv6, default="127.0.0.1")


def is_local(address: str) -> bool:
    """Goes by the kernel's list, since under ip_nonlocal_bind a socket can be bound to any address."""
    parsed = ip_address(address.partition("%")[0])
    return parsed.is_loopback or parsed.is_unspecified or str(parsed) in (proc.addresses() or ())


def _is_usable(text: str) -> bool:
    address = ip_address(text)
    return not (address.is_loopback or address.is_link_local or address.is_multicast or address.is_unspecified)


def _named(name: str) -> list[str]:
    try:
        return [one for one in resolve(name, Deadline(LOOKUP_SECONDS)) if _is_usable(one) and is_local(one)]
    except OSError:
        return []


def _ipv4_of_default_route() -> Iterator[str]:
    for interface in (row[0] for row in proc.table("net/route") if row[1] == row[7] == "00000000"):
        with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as handle:
            address = socket.inet_ntoa(fcntl.ioctl(handle, SIOCGIFADDR, interface.encode().ljust(40, b"\0"))[20:24])
            if _is_usable(address):
                yield address


def _ipv6_of_default_route() -> Iterator[str]:
    interfaces = {row[9] for row in proc.table("net/ipv6_route") if row[1] == "00" and not int(row[8], 16) & RTF_REJECT}
    for digits, _, _, _, flags, interface in proc.table("net/if_inet6"):
        address = str(IPv6Address(int(digits, 16)))
        if interface in interfaces and _is_usable(address) and not int(flags, 16) & IFA_F_TEMPORARY:
            yield address


def is_this_node(host: str) -> bool:
    """Tells whether an address is one of this machine's. Names are not looked up."""
    try:
        return is_local(str(ip_address(host)))
    except ValueError:
        return host == "localhost"
