"""The results of `history` and `snapshot`, as text and as JSON."""

from collections.abc import Iterator, Sequence

from manifestctl.commands.history import Entry, NodeHistory
from manifestctl.commands.snapshot import PodSnapshot
from manifestctl.findings import Json
from manifestctl.output.changes import colour_of
from manifestctl.output.style import Style, plural, safe
from manifestctl.store.node_snapshot import NodeSnapshot
from manifestctl.store.outcomes import Action, Outcome
from manifestctl.store.revisions import GOOD, KILLED, Revision, Timeline

HEADINGS = ("REVISION", "TIME", "USER", "ACTION", "OUTCOME")
EXPLAINED = (Outcome.FAILED, Outcome.ROLLED_BACK, Outcome.UNKNOWN)


def history_lines(timeline: Timeline, style: Style) -> Iterator[str]:
    yield from (f"{style('warning', 'yellow')}: {style(fault)}" for fault in timeline.history.damaged())
    if not timeline.revisions:
        yield f"{style(timeline.history.name)} has no revisions yet; they begin with the first change by manifestctl"
        return
    yield from _table([Entry(timeline, revision) for revision in timeline.revisions], style, names_files=False)
    yield "* is what the directory has now" if timeline.current else "Another program has changed the file since."
    yield f"Contents and saved logs are in {style(str(timeline.history.folder))}"


def node_history_lines(history: NodeHistory, style: Style) -> Iterator[str]:
    yield from (f"{style('warning', 'yellow')}: {style(fault)}" for fault in history.damaged)
    if history.entries:
        yield from _table(history.entries, style, names_files=True)
        yield "* is what the file holds now"
    else:
        yield "there are no revisions yet; they begin with the first change by manifestctl, or with its snapshot"
    if history.unrecorded:
        yield style("Since then, by other programs (see manifestctl diff):", "yellow")
        yield from (
            style(f"  {file.time or 'time unknown':20}  {file.name} {file.kind}") for file in history.unrecorded
        )
    if history.snapshot:
        yield style(f"rollback --all returns to {snapshot_title(history.snapshot)}")


def snapshot_title(snapshot: NodeSnapshot) -> str:
    return f"{snapshot.user}'s snapshot of {snapshot.time}{snapshot.message and f' ({snapshot.message})'}"


def _table(entries: Sequence[Entry], style: Style, names_files: bool) -> Iterator[str]:
    headings = ("FILE", *HEADINGS) if names_files else HEADINGS
    rows = [_cells(entry)[-len(headings) :] for entry in entries]
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    yield style("  ".join([*map(str.ljust, headings, widths), "MESSAGE"]), "bold")
    for (timeline, revision), row in zip(entries, rows, strict=True):
        *cells, outcome = map(str.ljust, row, widths)
        message = revision.message or ("not written by manifestctl" if revision.action is Action.FOUND else "")
        yield "  ".join(
            [*cells, style(outcome, colour_of(revision.state) if revision.state else ""), style(message)]
        ).rstrip()
        indent = " " * (widths[0] + 2)
        if revision.state in EXPLAINED:
            yield indent + style(_detail(revision), "dim")
        if revision.sha256 is None and revision.is_observed:
            yield indent + style("the file was gone", "dim")
        if changed := timeline.files_changed_by(revision):
            yield indent + style(f"with {', '.join(changed)}", "dim")


def _cells(entry: Entry) -> list[str]:
    timeline, revision = entry
    number = f"{revision.number}{' *' if revision == timeline.current else ''}"
    cells = timeline.history.name, number, revision.time, revision.user, revision.action, revision.state
    return [safe(cell or "-") for cell in cells]


def _detail(revision: Revision) -> str:
    return KILLED if revision.is_unfinished else revision.detail


def history_json(timeline: Timeline) -> Json:
    return {
        "version": 1,
        "file": timeline.history.name,
        "current": timeline.current.number if timeline.current else None,
        "revisions": [_revision_json(revision, timeline) for revision in timeline.revisions],
        "damaged": timeline.history.damaged(),
    }


def node_history_json(history: NodeHistory) -> Json:
    revisions = [
        {"file": timeline.history.name, **_revision_json(revision, timeline), "current": revision == timeline.current}
        for timeline, revision in history.entries
    ]
    snapshot = history.snapshot
    return {
        "version": 1,
        "revisions": revisions,
        "unrecorded": [{"file": file.name, "change": file.kind, "time": file.time} for file in history.unrecorded],
        "snapshot": snapshot and {"time": snapshot.time, "user": snapshot.user, "message": snapshot.message or None},
        "damaged": history.damaged,
    }


def _revision_json(revision: Revision, timeline: Timeline) -> Json:
    content, log = (timeline.history.path(revision.number, kind) for kind in ("yaml", "log"))
    return {
        "revision": revision.number,
        "time": revision.time,
        "user": revision.user or None,
        "action": revision.action,
        "message": revision.message or None,
        "outcome": revision.state or None,
        "detail": _detail(revision) or None,
        "sha256": revision.sha256,
        "path": str(content) if content.exists() else None,
        "files": timeline.files_changed_by(revision),
        "logFile": str(log) if log.exists() else None,
    }


def snapshot_lines(pods: Sequence[PodSnapshot], directory: str, style: Style) -> Iterator[str]:
    if not pods:
        yield style(f"no manifests in {directory}")
    for file, _, revision, is_new, reason in pods:
        if revision is None:
            yield f"{style(file)}: {style('not recorded', 'red')}: {style(reason)}"
            continue
        if revision.sha256 is None:
            yield f"{style(file)}: now revision {revision.number}; {revision.detail}"
            continue
        files = f", with {plural(len(revision.files), 'file')}" if revision.files else ""
        state = style(revision.outcome, colour_of(revision.outcome)) if revision.outcome else "not seen to work"
        yield f"{style(file)}: {'now' if is_new else 'already'} revision {revision.number}{files}; {state}"
        if is_new and revision.outcome not in GOOD:
            yield f"  {style(revision.detail)}"


def snapshot_json(pods: Sequence[PodSnapshot]) -> Json:
    return {"version": 1, "changed": any(pod.is_new for pod in pods), "pods": list(map(_pod_json, pods))}


def _pod_json(pod: PodSnapshot) -> Json:
    revision = pod.revision
    return {
        "file": pod.file,
        "pod": pod.pod,
        "revision": revision.number if revision else None,
        "changed": pod.is_new,
        "outcome": revision.outcome if revision else None,
        "detail": (revision.detail if revision else pod.reason) or None,
        "files": list(revision.files) if revision else [],
    }
