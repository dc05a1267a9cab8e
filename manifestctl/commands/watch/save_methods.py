"""Recognises the program behind a save from the names that it uses."""

import re
from collections.abc import Sequence

from manifestctl.commands.watch.notifier import FileEvent

# vim tests with this name, and then with every 123rd after it, whether it can create a file.
VIM_PROBES = ("4913", "5036", "5159")
SED_TEMPORARY = re.compile(r"sed[A-Za-z0-9]{6}")
PERL_TEMPORARY = re.compile(r"XX[A-Za-z0-9]{6}|[A-Za-z0-9]{8}")


def is_scratch(name: str) -> bool:
    """Tells whether a known program removes this name again before its save is over."""
    return name in VIM_PROBES or SED_TEMPORARY.fullmatch(name) is not None


def is_stream_editors(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (SED_TEMPORARY, PERL_TEMPORARY))


def original_of(name: str) -> str:
    return name.removesuffix("~")


def subject_of(events: Sequence[FileEvent]) -> str:
    """Returns the file that the writer meant to change."""
    names = [event.name for event in events if not event.name.startswith(".")] or [events[-1].name]
    return next((name for name in reversed(names) if name not in VIM_PROBES and name[:-1] not in names), names[-1])


def save_method_of(events: Sequence[FileEvent], subject: str, identical: str) -> str:
    """Names the way in which `subject` was saved, if it is known. `identical` is a file with its content."""
    own = [event for event in events if event.name == subject and event.kind != "closed"]
    kinds = [event.kind for event in own]
    source = next((event.other for event in own if event.kind == "arrived"), "")
    moved_to = next((event.other for event in own if event.kind == "left"), "")
    if backup := [event for event in events if event.name == f"{subject}~"]:
        is_kept = backup[-1].kind not in ("deleted", "left")
        return f"vim's save, which {'leaves' if is_kept else 'makes and deletes'} the backup {subject}~"
    if kinds[-2:] == ["arrived", "left"] and own[-1].file and own[-1].file.exists:
        return "an atomic exchange, as manifestctl makes it"
    if SED_TEMPORARY.fullmatch(source):
        return f"sed -i, which leaves the backup {moved_to}" if moved_to else "sed -i"
    if any(event.name == source and event.kind == "created" for event in events) and not source.startswith("."):
        program = "perl -i" if PERL_TEMPORARY.fullmatch(source) else "a save"
        return f"{program} by way of the visible name {source}"
    if identical and kinds[:1] == ["created"] and not (own[-1].file and own[-1].file.is_link):
        return f"a copy of {identical}"
    if kinds[:2] == ["deleted", "created"]:
        return "install or git, which delete the file and create it anew"
    return ""
