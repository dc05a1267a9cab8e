"""Finds the strays in a directory, and takes them out into the history without leaving a pod down."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from manifestctl.checking.directory import check_directory
from manifestctl.checking.file import FileReport, read_manifest
from manifestctl.checking.names import original_of
from manifestctl.kubelet.leftovers import COPY_MARK, is_leftover
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.outcomes import Action
from manifestctl.store.reading import is_visible
from manifestctl.writing.model import FileRequest, Operator, Request, Result, Workspace
from manifestctl.writing.transaction import run_request


class Stray(NamedTuple):
    """`original` is the file that it duplicates. `runs` is true where the kubelet prefers the stray."""

    name: str
    original: str = ""
    runs: bool = False


class Strays(NamedTuple):
    """`strays` are in the order in which they can go. `left` pairs doubtful files with why they stay."""

    strays: list[Stray]
    left: list[tuple[str, str]]


def find_strays(workspace: Workspace) -> Strays:
    reports = [report for report in check_directory(workspace.site.directory, workspace.policy) if _is_file(report)]
    strays, left = list(_duplicates(reports)), []
    taken = {stray.name for stray in strays}
    for report in (report for report in reports if report.name not in taken):
        if report.verdict in ("accepted", "shadowed"):
            if is_leftover(report.name):
                left.append((report.name, f"it looks like a copy, but no other sound file defines {report.pod}"))
        elif is_leftover(report.name):
            strays.append(Stray(report.name))
        else:
            left.append((report.name, "no pod runs from it, but it is not named like a copy; edit or remove it"))
    # The one that runs goes last, or the next in line would take over in between.
    return Strays(sorted(strays, key=lambda stray: stray.runs), left)


def _is_file(report: FileReport) -> bool:
    return is_visible(report.name) and os.path.isfile(report.path)


def _duplicates(reports: Sequence[FileReport]) -> Iterator[Stray]:
    for pod in dict.fromkeys(report.pod for report in reports if report.pod):
        files = [report.name for report in reports if report.pod == pod]
        original = original_of(files, pod.partition("/")[2])
        # Where all are copies, nothing says that another is better than the one that runs.
        original = files[-1] if all(is_leftover(file) or COPY_MARK.search(file) for file in files) else original
        yield from (Stray(file, original, file == files[-1]) for file in files if file != original)


def take_out(workspace: Workspace, stray: Stray, keep_running: bool, operator: Operator) -> Iterator[Result]:
    """With `keep_running`, the original first gets the content of a stray that runs."""
    content = ManagedFile(workspace.store, stray.name).read() if stray.runs else None
    if stray.runs and keep_running:
        adoption = FileRequest(stray.original, lambda _: content, may_be_shadowed=True)
        yield (
            result := run_request(
                workspace, Request(Action.TIDY, (adoption,), f"the content of {stray.name}"), operator
            )
        )
        if result.exit_code:
            return
    note = f"a duplicate of {stray.original}" if stray.original else "a leftover"
    request = Request(Action.TIDY, (FileRequest(stray.name, lambda _: None),), note)
    if content and _differs(workspace, content, stray.original):
        notice = f"what runs now is {stray.name}; with --keep-running, {stray.original} gets its content"
        request = request._replace(notices=(notice,))
    yield run_request(workspace, request, operator)


def _differs(workspace: Workspace, content: bytes, name: str) -> bool:
    other = ManagedFile(workspace.store, name).read() or b""
    return read_manifest(content, workspace.policy).pod != read_manifest(other, workspace.policy).pod
