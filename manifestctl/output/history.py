"""A file's revisions, as text and as JSON."""

from collections.abc import Iterator

from manifestctl.commands.history import Past
from manifestctl.findings import Json
from manifestctl.output.changes import OUTCOME_COLOURS
from manifestctl.output.style import Style, safe
from manifestctl.store.revisions import KILLED, Revision

HEADINGS = ("REVISION", "TIME", "USER", "ACTION", "OUTCOME")
EXPLAINED = ("failed", "rolled-back", "unknown")


def history_lines(past: Past, style: Style) -> Iterator[str]:
    if not past.revisions:
        yield f"{style(past.history.name)} has no revisions yet; they begin with the first change by manifestctl"
        return
    rows = [_cells(revision, past) for revision in past.revisions]
    widths = [max(map(len, column)) for column in zip(HEADINGS, *rows, strict=True)]
    yield style("  ".join([*map(str.ljust, HEADINGS, widths), "MESSAGE"]), "bold")
    for revision, row in zip(past.revisions, rows, strict=True):
        *cells, outcome = map(str.ljust, row, widths)
        message = revision.message or ("not written by manifestctl" if revision.action == "found" else "")
        yield "  ".join([*cells, style(outcome, OUTCOME_COLOURS.get(revision.state, "")), style(message)]).rstrip()
        if revision.state in EXPLAINED:
            yield " " * (widths[0] + 2) + style(_detail(revision), "dim")
    yield "* is what the directory has now" if past.current else "Another program has changed the file since."
    yield f"Contents and saved logs are in {style(str(past.history.folder))}"


def _cells(revision: Revision, past: Past) -> list[str]:
    number = f"{revision.number}{' *' if revision == past.current else ''}"
    return [safe(cell or "-") for cell in (number, revision.time, revision.user, revision.action, revision.state)]


def _detail(revision: Revision) -> str:
    return KILLED if revision.is_unfinished else revision.detail


def history_json(past: Past) -> Json:
    return {
        "version": 1,
        "file": past.history.name,
        "current": past.current.number if past.current else None,
        "revisions": [_revision_json(revision, past) for revision in past.revisions],
    }


def _revision_json(revision: Revision, past: Past) -> Json:
    log = past.history.path(revision.number, "log")
    return {
        "revision": revision.number,
        "time": revision.time,
        "user": revision.user or None,
        "action": revision.action,
        "message": revision.message or None,
        "outcome": revision.state or None,
        "detail": _detail(revision) or None,
        "sha256": revision.sha256,
        "path": str(past.history.path(revision.number)) if revision.sha256 else None,
        "logFile": str(log) if log.exists() else None,
    }
