"""Parses the options of `set` into a request."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from manifestctl.errors import UsageError

MOUNT_FORM = "HOSTPATH[:CONTAINERPATH][:ro|rw]"


class FlagValue(NamedTuple):
    """A flag to set. `value` is None for a bare flag; `dashes` is empty where the user typed none."""

    name: str
    value: str | None
    dashes: str = ""


class MountRequest(NamedTuple):
    """A mount to make. If `writable` is None, a new one is read-only and an existing one keeps its mode."""

    host: str
    target: str
    writable: bool | None = None
    # The same command puts a file there.
    is_put: bool = False


class SetRequest(NamedTuple):
    flags: Sequence[FlagValue] = ()
    unset_flags: Sequence[str] = ()
    additions: Sequence[FlagValue] = ()
    removals: Sequence[FlagValue] = ()
    env: Sequence[tuple[str, str]] = ()
    unset_env: Sequence[str] = ()
    mounts: Sequence[MountRequest] = ()
    unmounts: Sequence[str] = ()
    image: str | None = None
    container: str | None = None

    def checked(self, has_files: bool = False) -> "SetRequest":
        """Raises UsageError where nothing is asked, or two options contradict each other."""
        if not (has_files or any(self._replace(container=None))):
            raise UsageError("nothing to set", "give --flag, --mount, --env, --image or another change; see --help")
        _refuse_overlap("flag", (flag.name for flag in (*self.flags, *self.additions)), self.unset_flags)
        _refuse_overlap("item", _items(self.additions), _items(self.removals))
        _refuse_overlap("variable", (name for name, _ in self.env), self.unset_env)
        _refuse_overlap("mount", (mount.target for mount in self.mounts), self.unmounts)
        _refuse_repeats("variable", self.env)
        _refuse_repeats("mount", [(mount.target, mount) for mount in self.mounts])
        return self


def items_of(value: str | None) -> list[str]:
    return [item.strip() for item in (value or "").split(",") if item.strip()]


def parse_text(text: str) -> str:
    if not text or re.search("[\ud800-\udfff]", text):
        raise UsageError(f"{text!r} is {'not valid UTF-8' if text else 'empty'}")
    return text


def parse_flag(text: str) -> FlagValue:
    match = re.fullmatch(r"(-{0,2})([^\W_][^\s=]*)(?:=(.*))?", parse_text(text), re.DOTALL)
    if not match:
        raise UsageError(f"{text!r} is not NAME=VALUE, such as audit-log-maxage=30")
    return FlagValue(match[2], match[3], match[1])


def parse_flag_name(text: str) -> str:
    flag = parse_flag(text)
    if flag.value is not None:
        raise UsageError(f"{text!r} has a value; give only the name, or use --remove-from-flag for one item of a list")
    return flag.name


def parse_flag_items(text: str) -> FlagValue:
    flag = parse_flag(text)
    if not items_of(flag.value):
        raise UsageError(f"{text!r} is not NAME=ITEM[,ITEM...], such as enable-admission-plugins=AlwaysPullImages")
    return flag


def parse_variable(text: str) -> tuple[str, str]:
    name, equals, value = parse_text(text).partition("=")
    if not name or not equals:
        raise UsageError(f"{text!r} is not NAME=VALUE")
    return name, value


def parse_variable_name(text: str) -> str:
    if "=" in parse_text(text):
        raise UsageError(f"{text!r} has a value; give only the name")
    return text


def parse_path(text: str) -> str:
    if not parse_text(text).startswith("/") or ".." in text.split("/"):
        raise UsageError(f"{text!r} is not an absolute path without ..")
    return clean_path(text)


def clean_path(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


def parse_mount(text: str) -> MountRequest:
    match = re.fullmatch(r"([^:]+)(?::(/[^:]*))?(?::(ro|rw))?", text)
    if not match:
        raise UsageError(f"{text!r} is not {MOUNT_FORM}")
    mount = MountRequest(parse_path(match[1]), parse_path(match[2] or match[1]), match[3] == "rw" if match[3] else None)
    if mount.target == "/":
        raise UsageError("nothing can be mounted over the container's root; give another place, as in /:/host")
    return mount


def _items(flags: Iterable[FlagValue]) -> Iterable[str]:
    return (f"{flag.name}={item}" for flag in flags for item in items_of(flag.value))


def _refuse_overlap(noun: str, added: Iterable[str], removed: Iterable[str]) -> None:
    if both := set(added) & set(removed):
        raise UsageError(f"the {noun} {min(both)} is both set and removed")


def _refuse_repeats(noun: str, settings: Iterable[tuple[str, object]]) -> None:
    seen: dict[str, object] = {}
    for name, value in settings:
        if seen.setdefault(name, value) != value:
            raise UsageError(f"the {noun} {name} is given twice, in different ways")
