"""What the kubelet will do about a change to one file."""

from collections.abc import Iterator, Sequence

from manifestctl.findings import Json
from manifestctl.store.reading import read_entry
from manifestctl.workflows.check import FileReport, Policy, read_manifest
from manifestctl.workflows.job import Effect, Step


def effects_of(
    step: Step, before: Sequence[FileReport], after: Sequence[FileReport], policy: Policy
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
        elif step.bounces or _differs(source, successor) or (has_fixed_uid(new) and old != new):
            yield Effect("restart", pod, successor.name, old, new)


def has_fixed_uid(pod: Json) -> bool:
    return bool(pod and pod["metadata"].get("uid"))


def _running(reports: Sequence[FileReport]) -> dict[str, FileReport]:
    return {report.pod: report for report in reports if report.pod and report.verdict == "accepted"}


def _differs(one: FileReport, other: FileReport) -> bool:
    """The file's name is part of a pod's uid."""
    return (one.name, one.fingerprint) != (other.name, other.fingerprint)
