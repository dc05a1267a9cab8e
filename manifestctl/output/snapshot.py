"""The result of `snapshot` as text and as JSON."""

from collections.abc import Iterator, Sequence

from manifestctl.commands.snapshot import PodSnapshot
from manifestctl.findings import Json
from manifestctl.output.changes import colour_of
from manifestctl.output.style import Style, plural
from manifestctl.store.revisions import GOOD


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
