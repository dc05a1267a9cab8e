"""Decides what may be shown of a pod's fields, and of the differences between two pods."""

import re
from collections.abc import Collection
from typing import Any

from manifestctl.findings import Json
from manifestctl.pod.difference import Difference, compare
from manifestctl.secrets.arguments import (
    BOOLEAN,
    programs_in,
    shown_flag_name,
    shown_flag_value,
    shown_words,
)
from manifestctl.secrets.harmless import HIDDEN, is_name, is_url, shown_url, shown_url_path

# The fields of Pod that hold a name, a path, an amount or one of a fixed set of words.
HARMLESS_KEY = re.compile(
    r"(?i)[a-z]*(?:name|namespace|policy|path|dir|type|protocol|scheme|host|port|ip|class|profile|propagation|mode"
    r"|seconds|threshold|priority|limit|version|kind|effect|operator|medium|service|signal)"
    r"|add|drop|cpu|memory|ephemeral-storage|uid|runAs(?:User|Group)|fsGroup|hostnames|nameservers|searches|subdomain"
)
# In these mappings the user chooses the keys, so a key says nothing about its value.
FREE_KEYS = re.compile(r"\.(?:annotations|labels|nodeSelector|options|volumeAttributes|fieldsV1)\.(.*)", re.DOTALL)
WELL_KNOWN_KEY = re.compile(
    r"component|tier|app|k8s-app|(?:app|kubeadm)\.kubernetes\.io/[\w.-]+|kubernetes\.io/(?:os|arch|hostname)"
    r"|prometheus\.io/(?:port|scheme)"
)
IMAGE = re.compile(r"[\w.-]+(?::[0-9]+)?(?:/[\w.-]+)*(?::[\w.-]+)?(?:@sha256:[0-9a-f]{64})?", re.ASCII)


def shown_text(key: str, value: str) -> str:
    """Returns what may be shown of the value of one of Pod's own fields, or of a well-known label."""
    if key == "image":
        return value if IMAGE.fullmatch(value) else HIDDEN
    if WELL_KNOWN_KEY.fullmatch(key) and is_url(value):
        return shown_url(value)
    is_harmless = HARMLESS_KEY.fullmatch(key) or WELL_KNOWN_KEY.fullmatch(key)
    return value if is_harmless and is_name(value) else HIDDEN


def redacted_differences(before: Json, after: Json) -> list[Difference]:
    """Compares two decoded pods, and hides every value that is not known to be harmless."""
    programs = programs_in(before) | programs_in(after)
    return [_redacted(difference, programs) for difference in compare(before, after)]


def _redacted(difference: Difference, programs: Collection[str]) -> Difference:
    before, after = (_shown(difference, side, programs) for side in (difference.before, difference.after))
    # A slip can put a value into the name by which a list's item is known, as in `name: A=abc`.
    start, bracket, rest = difference.field.partition("[")
    field = start + bracket + _shown_keys(rest)
    return Difference(field, before, after, difference.flag and shown_flag_name(difference.flag))


def _shown_keys(path: str) -> str:
    return "".join(part if part in "[]" or is_name(part) else HIDDEN for part in re.split(r"([\[\]])", path))


def _shown(difference: Difference, value: Any, programs: Collection[str]) -> Any:
    field = difference.field
    if isinstance(value, list) and field.endswith(".command"):
        return [shown_words(word, programs, previous) for previous, word in zip(["", *value], value, strict=False)]
    if isinstance(value, list):
        return [_shown(difference, item, programs) for item in value]
    if not isinstance(value, str):
        return HIDDEN if value and isinstance(value, dict) else value
    if difference.flag:
        return shown_flag_value(difference.flag, value)
    if (free := FREE_KEYS.search(field)) and not WELL_KNOWN_KEY.fullmatch(free[1]):
        return value if BOOLEAN.fullmatch(value) else HIDDEN
    if field.endswith(".command"):
        return shown_words(value, programs)
    if field.endswith("httpGet.path"):
        return shown_url_path(value)
    return shown_text(free[1] if free else field.rpartition(".")[2], value)
