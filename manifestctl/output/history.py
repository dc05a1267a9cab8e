"""The results of `history` and `snapshot`, as text and as JSON."""

from collections.abc import Iterator, Sequence

from manifestctl.commands.snapshot import PodSnapshot
from manifestctl.findings import Json
from manifestctl.output.changes import colour_of
from manifestctl.output.style import Style, plural, safe
from manifestctl.store.outcomes import Action, Outcome
from manifestctl.store.revisions import GOOD, KILLED, Revision, Timeline

HEADINGS = ("REVISION", "TIME", "USER", "ACTION", "OUTCOME")
EXPLAINED = (Outcome.FAILED, Outcome.ROLLED_BACK, Outcome.UNKNOWN)


def history_lines(timeline: Timeline, style: Style) -> Iterator[str]:
    yield from (f"{style('warning', 'yellow')}: {style(fault)}" for fault in timeline.history.damaged())
    if not timeline.revisions:
        yield f"{style(timeline.history.name)} has no revisions yet; they begin with the first change by manifestctl"
        return
    rows = [_cells(revision, timeline) for revision in timeline.revisions]
    widths = [max(map(len, column)) for column in zip(HEADINGS, *rows, strict=True)]
    yield style("  ".join([*map(str.ljust, HEADINGS, widths), "MESSAGE"]), "bold")
    for revision, row in zip(timeline.revisions, rows, strict=True):
        *cells, outcome = map(str.ljust, row, widths)
        message = revision.message or ("not written by manifestctl" if revision.action is Action.FOUND else "")
        yield "  ".join(
            [*cells, style(outcome, colour_of(revision.state) if revision.state else ""), style(message)]
        ).rstrip()
        if revision.state in EXPLAINED:
            yield " " * (widths[0] + 2) + style(_detail(revision), "dim")
        if changed := timeline.files_changed_by(revision):
            yield " " * (widths[0] + 2) + style(f"with {', '.join(changed)}", "dim")
    yield "* is what the directory has now" if timeline.current else "Another program has changed the file since."
    yield f"Contents and saved logs are in {style(str(timeline.history.folder))}"


def _cells(revision: Revision, timeline: Timeline) -> list[str]:
    number = f"{revision.number}{' *' if revision == timeline.current else ''}"
    return [safe(cell or "-") for cell in (number, revision.time, revision.user, revision.action, revision.state)]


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
