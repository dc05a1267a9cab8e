"""Checks names, paths and numbers. It uses string methods, because patterns are slow to compile."""

import re
from functools import lru_cache

from manifestctl.findings import FieldPath, quoted
from manifestctl.kubelet.quantity import PADDING
from manifestctl.kubelet.validation.checks import between, text
from manifestctl.kubelet.validation.review import Review, label

DIGITS, LOWER = "0123456789", "abcdefghijklmnopqrstuvwxyz"
ALPHANUMERIC = DIGITS + LOWER + LOWER.upper()
IN_LABEL, IN_SUBDOMAIN, IN_WORD = DIGITS + LOWER + "-", DIGITS + LOWER + "-.", ALPHANUMERIC + "-_."
# Python's strip() would also take the separators from \x1c to \x1f.
BLANKS = "\t\n\v\f\r\u2028\u2029" + PADDING
KEY_RULE = "at most 63 letters, digits, '-', '_' and '.' that start and end with a letter or digit"


@lru_cache(maxsize=256)
def is_label(name: str) -> bool:
    return 0 < len(name) <= 63 and not name.strip(IN_LABEL) and name[0] != "-" and name[-1] != "-"


def is_subdomain(name: str) -> bool:
    """Each step between dots starts and ends with a letter or digit."""
    steps = f".{name}."
    return len(name) <= 253 and not (name.strip(IN_SUBDOMAIN) or ".." in steps or ".-" in steps or "-." in steps)


def is_name_prefix(name: str) -> bool:
    """A final dash is allowed, and the character before it then goes unchecked."""
    return is_subdomain(f"{name[:-2]}a" if len(name) > 1 and name[-1] == "-" else name)


@lru_cache(maxsize=256)
def is_label_value(word: str) -> bool:
    return word == "" or (len(word) <= 63 and not word.strip(IN_WORD) and word[0].isalnum() and word[-1].isalnum())


@lru_cache(maxsize=256)
def is_key(key: str) -> bool:
    domain, slash, name = key.rpartition("/")
    return name != "" and is_label_value(name) and (not slash or is_subdomain(domain))


@lru_cache(maxsize=256)
def is_port_name(name: str) -> bool:
    return len(name) <= 15 and is_label(name) and "--" not in name and name.strip(DIGITS + "-") != ""


def stays_below(path: str) -> bool:
    return ".." not in path or "/../" not in f"/{path}/"


def is_inner_path(path: str) -> bool:
    return not path.startswith("/") and stays_below(path)


def _as_label(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")


def _as_subdomain(name: str) -> str:
    return ".".join(filter(None, map(_as_label, name.split("."))))


def _as_word(word: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]+", "-", word).strip("-_.")


def _as_relative(path: str) -> str:
    return path.lstrip("/")


LABEL = text(is_label, "at most 63 lower-case letters, digits and inner '-'", _as_label)
SUBDOMAIN_RULE = "at most 253 lower-case letters, digits and inner '-' and '.'"
SUBDOMAIN = text(is_subdomain, SUBDOMAIN_RULE, _as_subdomain)
NAME_PREFIX = text(is_name_prefix, SUBDOMAIN_RULE, _as_subdomain)
LABEL_VALUE = text(is_label_value, KEY_RULE, _as_word)
KEY = text(is_key, f"{KEY_RULE}, after an optional prefix such as example.com/", _as_word)
PORT_NAME = text(is_port_name, "at most 15 lower-case letters, digits and single inner '-', with a letter", _as_label)
UNPADDED = text(lambda value: value == value.strip(BLANKS), "free of blanks at either end")

NO_PARENT_STEP = text(stays_below, "a path without '..'")
INNER_PATH = text(is_inner_path, "a relative path without '..'", _as_relative)
FILE_PATH = text(
    lambda path: is_inner_path(path) and not path.startswith(".."),
    "a relative path that has no '..' step and does not start with '..'",
    _as_relative,
)

PORT = between(1, 65535)
USER_ID = between(0, 2**31 - 1)


def file_mode(mode: int, field: FieldPath, review: Review) -> None:
    if not 0 <= mode <= 0o777:
        is_octal = 0 < mode <= 777 and not str(mode).strip("01234567")
        fix = f"write 0{mode}: without the 0 the number is decimal" if is_octal else ""
        review.invalid(field, f"must be from 0 to 0777 (511 in decimal), not {mode}", fix)


def bad_key(key: str, field: FieldPath, review: Review) -> None:
    message = f"the key {quoted(key)} of {label(field)} must be {KEY_RULE}, after an optional prefix like example.com/"
    review.reject("invalid-value", (*field, key), message, at_key=True)


def labels(mapping: dict[str, str], field: FieldPath, review: Review) -> None:
    for key, value in mapping.items():
        if not is_key(key):
            bad_key(key, field, review)
        LABEL_VALUE(value, (*field, key), review)
