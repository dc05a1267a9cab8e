"""Checks flag values against Go's syntax. Each check returns what was expected, or nothing if the text fits."""

import csv
import re
from collections.abc import Callable
from functools import lru_cache

from manifestctl.pod.command_line import FALSE, TRUE

UNITS = {"ns": 1e-9, "us": 1e-6, "\xb5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
DURATION_PART = r"([0-9]+\.?[0-9]*|\.[0-9]+)([nu\xb5\u03bcm]s|[smh])"
INTEGER = r"[+-]?(0[xX](_?[0-9a-fA-F])+|0[bB](_?[01])+|0[oO]?(_?[0-7])+|0|[1-9](_?[0-9])*)"
FLOAT = r"(?i)[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf(inity)?|nan|0x.+p.+)"
OCTETS = frozenset(map(str, range(256)))


def is_digits(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 40


def integer(text: str) -> int | None:
    if is_digits(text) and text[0] != "0":
        return int(text)
    if len(text) > 80 or not re.fullmatch(INTEGER, text):
        return None
    return int(re.sub(r"^([+-]?)0(?=[0-9_])", r"\g<1>0o", text), 0)


def seconds(text: str) -> float | None:
    """Parses a duration such as `1m30s`."""
    if text[-1:] in UNITS and is_digits(text[:-1]):
        return int(text[:-1]) * UNITS[text[-1]]
    if len(text) > 80 or not re.fullmatch(rf"[+-]?(0|({DURATION_PART})+)", text):
        return None
    total = sum(float(number) * UNITS[unit] for number, unit in re.findall(DURATION_PART, text))
    return -total if text[0] == "-" else total


def list_items(value: str | None) -> list[str]:
    """Splits a list flag's value, which is one line of CSV."""
    if not value:
        return []
    if '"' not in value:
        return value.split(",")
    try:
        return next(csv.reader([value]))
    except csv.Error:
        return [value]


@lru_cache(maxsize=64)
def ip_version(text: str) -> int | None:
    parts = text.split(".")
    if len(parts) == 4 and ":" not in text:
        return 4 if OCTETS.issuperset(parts) else None
    if ":" not in text or "%" in text:
        return None
    from ipaddress import IPv6Address

    try:
        return IPv6Address(text).version
    except ValueError:
        return None


def cidr_version(text: str) -> int | None:
    address, _, bits = text.partition("/")
    # Kubernetes still takes leading zeros in a CIDR.
    version = ip_version(address) or ip_version(re.sub(r"\b0+(?=[0-9])", "", address))
    return version if version and is_digits(bits) and int(bits) <= (32 if version == 4 else 128) else None


@lru_cache(maxsize=64)
def split_url(text: str) -> tuple[str, str, str] | None:
    """Splits a URL into scheme, host and port, if it has a port and no path, as etcd demands."""
    scheme, _, address = text.strip().partition("://")
    host, colon, port = address.rpartition(":")
    if scheme.lower() in ("unix", "unixs"):
        return scheme.lower(), "", ""
    fits = scheme.lower() in ("http", "https") and colon and (is_digits(port) or not port) and "/" not in host
    return (scheme.lower(), host.strip("[]"), port) if fits else None


def _whole(low: int, high: int, expected: str) -> Callable[[str], str]:
    return lambda text: "" if (number := integer(text)) is not None and low <= number < high else expected


def _port_range(text: str) -> str:
    match = re.fullmatch(r"(?:([0-9]{1,5})(?:([-+])([0-9]{1,5}))?)?", text.strip())
    if match:
        low = int(match[1] or 0)
        high = int(match[3] or low) + (low if match[2] == "+" else 0)
        if low <= high < 65536:
            return ""
    return "a range of ports such as 30000-32767"


def _ip_port(text: str) -> str:
    host, _, port = text.rpartition(":")
    fits = not text or ip_version(text) or (ip_version(host.strip("[]")) and is_digits(port))
    return "" if fits else "an IP address, with or without a port"


def _urls(text: str) -> str:
    fits = not text or all(map(split_url, text.split(",")))
    return "" if fits else "URLs with a scheme and a port and no path, such as https://192.0.2.10:2379"


FORMS: dict[str, Callable[[str], str]] = {
    "bool": lambda text: "" if text in TRUE or text in FALSE else "true or false",
    "int": _whole(-(2**63), 2**63, "a whole number without a unit"),
    "int32": _whole(-(2**31), 2**31, "a whole number without a unit, of at most 2147483647"),
    "uint": _whole(0, 2**64, "a whole number without a sign or a unit"),
    "level": lambda text: "" if is_digits(text) and int(text) < 2**31 else "a whole number",
    "float": lambda text: "" if re.fullmatch(FLOAT, text) else "a number",
    "duration": lambda text: "" if seconds(text) is not None else "a duration in h, m, s or ms, such as 90s or 24h",
    "ip": lambda text: "" if not text or ip_version(text.strip()) else "an IP address",
    "ip-port": _ip_port,
    "port-range": _port_range,
    "urls": _urls,
}
