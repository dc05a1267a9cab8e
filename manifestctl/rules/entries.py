"""Checks a directory's entries: their type, name and permissions, and files that define the same pod."""

import shlex
import stat
from collections.abc import Iterable, Iterator, Sequence

from manifestctl.findings import Finding, Verdict, rejection

NAME = ("metadata", "name")
TIDY = "manifestctl tidy takes the stray out safely; deleting either file by hand stops the pod until the next rescan"


def not_a_file(path: str, kind: str) -> tuple[Verdict, Finding]:
    if kind == "dangling":
        finding = rejection("dangling-link", "this link leads nowhere", fix="restore its target, or remove the link")
        return "rejected", finding._replace(
            effect="no pod runs; a target that appears later raises no event, and is found only by a rescan"
        )
    if kind == "directory":
        effect = "manifests inside it do not run"
        return "ignored", Finding("subdirectory", "note", "the kubelet does not look into directories", effect=effect)
    if kind == "fifo":
        effect = "a kubelet that saw it appear hangs on it, and then misses every change to any manifest"
        fix = f"release the kubelet with `: <> {shlex.quote(path)}`, and only then remove the FIFO"
        return "ignored", Finding("special-file", "error", "this is a FIFO, not a file", fix=fix, effect=effect)
    message, effect = "this is a socket or a device, not a file", "no pod runs from it"
    return "ignored", Finding("special-file", "error", message, fix="remove it", effect=effect)


def swap_file(is_node: bool) -> Finding:
    return Finding(
        "editor-swap-file",
        "note",
        "an editor has, or had, a manifest open inside the directory",
        fix="close the editor without saving, and use manifestctl edit"
        if is_node
        else "keep it from being copied to a node",
        effect="the kubelet ignores this file, but a save from that editor can stop the pod",
    )


def permissions(path: str, st_mode: int, owner: int) -> Iterator[Finding]:
    mode = stat.S_IMODE(st_mode)
    if mode & 0o177:
        exposure = "change what runs here as root" if mode & 0o022 else "read its flags and secrets"
        yield Finding(
            "loose-mode",
            "warning",
            f"the mode is {mode:04o}, and the CIS benchmark asks for 0600 or stricter",
            fix=f"chmod 600 {shlex.quote(path)}",
            effect=f"the pod runs, but other users can {exposure}" if mode & 0o066 else "the pod runs",
        )
    if owner != 0:
        yield Finding(
            "wrong-owner",
            "warning",
            f"the file belongs to user {owner}, not to root",
            fix=f"chown root:root {shlex.quote(path)}",
            effect="the pod runs, but that user can change what runs here as root",
        )


def same_name(pod: str, winner: str, losers: Sequence[str], is_node: bool) -> Iterator[tuple[str, Finding]]:
    """Yields a finding for each of the files that define `pod`, after the file's name."""
    fix = TIDY if is_node else "keep one of the files, or give each pod a name of its own"
    for loser in losers:
        message = f"{winner} also defines {pod}, and wins because its name sorts last"
        yield loser, Finding("duplicate-pod", "error", message, NAME, fix, f"each rescan runs {winner} instead")
    others = losers[0] if len(losers) == 1 else f"{losers[0]} and {len(losers) - 1} more"
    message = f"{pod} is also defined by {others}; {winner} sorts last and wins"
    effect = f"this file runs, and a change to {losers[0]} lasts only until the next rescan"
    yield winner, Finding("duplicate-pod", "error", message, NAME, fix, effect)


def same_uid(files: Iterable[tuple[str, str]]) -> Iterator[tuple[str, Finding]]:
    """Reports each file that repeats a fixed uid. `files` pairs names with uids."""
    effect = "the kubelet takes the two for one pod, and picks either at each rescan"
    holders: dict[str, str] = {}
    for name, uid in files:
        if (first := holders.setdefault(uid, name)) != name:
            message = f"{first} has the same uid"
            yield name, Finding("duplicate-uid", "error", message, ("metadata", "uid"), "remove metadata.uid", effect)
