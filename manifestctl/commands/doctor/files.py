"""Checks of the manifest directory beyond those of `validate`, and of our own records."""

import os
import shlex
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress

from manifestctl.checking.file import FileReport
from manifestctl.commands.doctor.diagnosis import Diagnosis, diagnose
from manifestctl.findings import Finding
from manifestctl.kubelet.leftovers import EDITOR_FILE, edited_file
from manifestctl.node import proc
from manifestctl.store.reading import is_visible
from manifestctl.store.revisions import History, recorded_names
from manifestctl.store.state import Store


def file_findings(reports: Sequence[FileReport]) -> Iterator[Diagnosis]:
    return (Diagnosis(report.path, finding) for report in reports for finding in report.findings)


def editors(directory: str, reports: Sequence[FileReport]) -> Iterator[Diagnosis]:
    swaps = [report for report in reports if edited_file(report.name)]
    strays = [report for report in reports if is_visible(report.name) and EDITOR_FILE.fullmatch(report.name)]
    users = {report.name: user for report in swaps if (user := _user_of(report.path))}
    evidence = [
        f"{report.name} is {users.get(report.name, 'a swap file, and no editor has it open')}" for report in swaps
    ]
    evidence += [f"{report.name} is an editor's file, and the kubelet reads it" for report in strays]
    if evidence:
        message = "an editor is open in this directory" if users else "an editor has worked in this directory"
        yield diagnose(directory, "editor-in-directory", "warning" if users or strays else "note", message, *evidence)


def _user_of(swap_file: str) -> str:
    """Names the editor. vim keeps its swap file open; nano and emacs have the manifest on their command line."""
    real, name = os.path.realpath(swap_file), edited_file(os.path.basename(swap_file))
    for pid in proc.pids():
        program = proc.read(pid, "comm").strip()
        arguments = proc.read(pid, "cmdline").split("\0") if program in ("nano", "emacs") else []
        if name in [*map(os.path.basename, arguments)] or real in proc.descriptors(pid).values():
            return f"in use by {program} (pid {pid})"
    return ""


def directory_mode(directory: str) -> Iterator[Diagnosis]:
    with suppress(OSError):
        status, effect = os.stat(directory), "they can add a pod that runs as root"
        mode, word = stat.S_IMODE(status.st_mode), shlex.quote(directory)
        if mode & (0o022 if status.st_gid else 0o002):
            message = f"the directory's mode is {mode:04o}, so other users can write to it"
            yield Diagnosis(directory, Finding("loose-mode", "warning", message, (), f"chmod go-w {word}", effect))
        if status.st_uid:
            message = f"the directory belongs to user {status.st_uid}, not to root"
            yield Diagnosis(directory, Finding("wrong-owner", "warning", message, (), f"chown root: {word}", effect))


def open_changes(directory: str, state_dir: str | None) -> Iterator[Diagnosis]:
    """Raises ManifestctlError for state that is not ours to read."""
    store = Store(directory, state_dir)
    store.check()
    for name in recorded_names(store):
        change = History(store, name).latest()
        if change and change.is_unfinished:
            evidence = f"revision {change.number}, {change.action} by {change.user} at {change.time}"
            path = os.path.join(directory, name)
            yield diagnose(
                path, "unfinished-change", "warning", "the last change was never verified", evidence, name=name
            )
