"""Checks host names, addresses and name resolution."""

import ipaddress
import re

from manifestctl.findings import FieldPath, Json
from manifestctl.kubelet.validation.checks import by_release, each, every, struct, text
from manifestctl.kubelet.validation.formats import SUBDOMAIN, is_subdomain
from manifestctl.kubelet.validation.review import Review

MAX_SEARCH_CHARACTERS = 2048


def _parsed(address: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return None if "%" in address or len(address) > 100 else ipaddress.ip_address(address)
    except ValueError:
        return None


def _without_leading_zeros(address: str) -> str:
    return re.sub(r"(?<![0-9A-Fa-f])0+(?=[0-9A-Fa-f])", "", address)


def _is_unambiguous(address: str) -> bool:
    parsed = _parsed(address)
    return parsed is not None and getattr(parsed, "ipv4_mapped", None) is None


def _is_loose_domain(domain: str) -> bool:
    """A step may start with one underscore, and hold more between letters and digits."""
    steps = domain.removesuffix(".")
    plain = re.sub(r"(?:^|(?<=\.))_", "", steps).replace("_", "-")
    return domain == "." or (len(steps) <= 253 and is_subdomain(plain))


def _search_line(domains: list[str], field: FieldPath, review: Review) -> None:
    if len(" ".join(domains)) > MAX_SEARCH_CHARACTERS:
        review.invalid(field, f"must fit in {MAX_SEARCH_CHARACTERS} characters, counting a space between domains")


def _own_servers(config: Json, field: FieldPath, review: Review) -> None:
    if review.spec["dnsPolicy"] == "None" and not config.get("nameservers"):
        review.missing((*field, "nameservers"), "with dnsPolicy: None")


def _only_source_of_hostname(name: str, field: FieldPath, review: Review) -> None:
    for key in ("hostNetwork", "setHostnameAsFQDN"):
        if review.spec.get(key):
            review.conflict(field, f"cannot be used with {key}: true", "remove either")


ADDRESS = by_release(
    "strict-ip-addresses",
    text(_is_unambiguous, "an IP address without leading zeros or ::ffff:", _without_leading_zeros),
    text(lambda address: _parsed(_without_leading_zeros(address)), "an IP address"),
)
SEARCH_DOMAIN = by_release(
    "underscore-in-dns-search",
    text(_is_loose_domain, "a domain in lower case", str.lower),
    text(lambda domain: is_subdomain(domain.removesuffix(".")), "a domain in lower case, without '_'", str.lower),
)
DNS_CONFIG = struct(
    _own_servers,
    nameservers=each(ADDRESS, at_most=3),
    searches=every(each(SEARCH_DOMAIN, at_most=32), _search_line),
    options=each(struct(required="name")),
)
HOST_ALIASES = each(struct(required="ip", ip=ADDRESS, hostnames=each(SUBDOMAIN)))
HOSTNAME_OVERRIDE = every(
    SUBDOMAIN, text(lambda name: len(name) <= 64, "at most 64 characters"), _only_source_of_hostname
)
