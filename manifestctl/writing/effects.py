"""What the kubelet will do about a change to one file."""

from collections.abc import Iterator, Sequence

from manifestctl.checking.file import FileReport, Policy, read_manifest
from manifestctl.findings import Json
from manifestctl.store.reading import read_entry
from manifestctl.writing.model import Effect, FileChange


def effects_of(
    step: FileChange, before: Sequence[FileReport], after: Sequence[FileReport], policy: Policy
) -> Iterator[Effect]:
    """`before` and `after` are the directory on either side of the step."""

    def pod_in(report: FileReport | None, ours: bytes | None) -> Json:
        if report is None:
            return {}
        return read_manifest((ours or b"") if report.name == step.name else read_entry(report.path).content, policy).pod

    was, will = _running(before), _running(after)
    for pod in sorted({*was, *will}):
        source, successor = was.get(pod), will.get(pod)
        files = [report.name for report in (source, successor) if report]
        if step.name not in files and len(set(files)) == 1 and source and successor:
            continue
        old, new = pod_in(source, step.before), pod_in(successor, step.after)
        if not (source and successor):
            yield Effect("start" if successor else "stop", pod, files[-1], old, new)
        elif _changes_uid(source, successor, new):
            yield Effect("restart", pod, successor.name, old, new)
        elif step.restarts or source.name != successor.name or _is_update(old, new):
            yield Effect("restart", pod, successor.name, old, new, keeps_uid=True)


def _running(reports: Sequence[FileReport]) -> dict[str, FileReport]:
    return {report.pod: report for report in reports if report.pod and report.verdict == "accepted"}


def _changes_uid(one: FileReport, other: FileReport, pod: Json) -> bool:
    """The file's name is part of a uid that the kubelet computes."""
    return one.fingerprint != other.fingerprint or (one.name != other.name and not pod["metadata"].get("uid"))


def _is_update(old: Json, new: Json) -> bool:
    """Besides a fixed uid, the kubelet's hash misses where the items of a list are split: `a b` or `a`, `b`."""
    return old != new if new["metadata"].get("uid") else _words(old) != _words(new)


def _words(pod: Json) -> list[tuple[object, object]]:
    containers = (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"])
    return [(spec.get("command"), spec.get("args")) for spec in containers]
