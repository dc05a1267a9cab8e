"""Puts events and the kubelet's operations into an operator's words."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from manifestctl.checking.file import FileReport
from manifestctl.commands.watch.manifest_files import ManifestFiles
from manifestctl.commands.watch.notifier import FileEvent
from manifestctl.commands.watch.watched_file import WatchedFile
from manifestctl.kubelet.directory import DirectoryState, Operation
from manifestctl.node.discovery.site import Site

MOST_PODS = 6


def change_of(events: Sequence[FileEvent], subject: str, was: WatchedFile, now: WatchedFile) -> tuple[str, str]:
    """Returns the value of the JSON key `change`, and the same as a phrase."""
    own = [event for event in events if event.name == subject]
    if not now.exists:
        phrase = {"left": f"renamed to {own[-1].other}" if own[-1].other else "moved away"}.get(own[-1].kind, "deleted")
        return "deleted", phrase if was.exists else "came and went"
    source = own[-1].other if own[-1].kind == "arrived" else ""
    if source and not source.startswith(".") and not any(e.name == source and e.kind == "created" for e in events):
        return "renamed", f"renamed from {source}"
    if not was.exists:
        return "created", "moved in" if own[-1].kind == "arrived" else "created"
    if any(event.kind in ("arrived", "created") for event in own):
        return "modified", "replaced"
    return "modified", "rewritten or touched" if was.content_key == now.content_key else "modified"


def at_once(operations: Sequence[Operation], subject: str) -> str:
    return "the kubelet " + _listed(_effect(name, own, subject) for name, own in _by_pod(operations).items())


def _effect(name: str, operations: Sequence[Operation], subject: str) -> str:
    first, last = operations[0], operations[-1]
    origin = "" if last.pod.file == subject else f" from {last.pod.file}"
    if last.verb == "REMOVE":
        return f"starts {name} and stops it again" if first.verb == "ADD" else f"stops {name}"
    if not last.pod.runs:
        return f"takes {name} for a mirror pod, and does not run it"
    if first.verb == "ADD":
        return f"starts {name}{origin}"
    if all(operation.verb == "UPDATE" for operation in operations):
        return f"updates {name} in place, which need not restart its containers"
    return f"restarts {name}{origin}"


def why_nothing(state: DirectoryState, files: ManifestFiles, subject: str, has_event: bool) -> str:
    file, version = files.states.get(subject), files.versions.get(subject)
    if state.stuck_on == subject and file:
        return "the kubelet hangs on this FIFO, and misses every change until a writer opens it"
    if state.stuck_on:
        advice = "a writer opens that" if state.stuck_on in files.states else "it is restarted"
        return f"the kubelet hangs on the FIFO {state.stuck_on}, and does nothing until {advice}"
    if file and file.error:
        return f"cannot read it: {file.error}"
    if subject.startswith("."):
        return "the kubelet ignores this name"
    if not has_event:
        return "the kubelet gets no event, and does nothing now"
    if version and version.report.verdict == "rejected":
        return "the kubelet rejects it, and does nothing now"
    return "the pod is the same, so nothing restarts" if version and version.report.pod else "the kubelet does nothing"


def at_rescan(operations: Sequence[Operation], rejected: Collection[str], within: str) -> str:
    """Describes what a rescan will do. `rejected` are the files that the kubelet refuses."""
    return _listed(_rescan_effect(name, own, rejected, within) for name, own in _by_pod(operations).items())


def _rescan_effect(name: str, operations: Sequence[Operation], rejected: Collection[str], within: str) -> str:
    first, last = operations[0], operations[-1]
    unless = f" unless {first.pod.file} is mended" if first.pod.file in rejected else ""
    if last.verb == "REMOVE" or not last.pod.runs:
        return f"{name} stops {within}{unless}" if first.verb == "REMOVE" else f"{name} is taken for a mirror pod"
    if first.verb == "ADD":
        return f"{name} is down until it starts from {last.pod.file}, {within}"
    if last.verb == "UPDATE":
        return f"{name} is updated in place {within}"
    loser = f" instead of {first.pod.file}" if first.pod.file != last.pod.file else ""
    return f"{name} restarts {within} from {last.pod.file}{loser}{unless}"


def overview(site: Site, files: ManifestFiles, reports: Mapping[str, FileReport]) -> str:
    """Describes the directory and its kubelet, for the first line."""
    verdicts = Counter(report.verdict for report in reports.values())
    counts = ", ".join(f"{count} {verdict}" for verdict, count in sorted(verdicts.items())) or "no files"
    origin = "" if site.release_origin == "given" else f" ({site.release_origin})"
    parts = [
        f"watching {files.path}: {counts}" if files.exists else f"waiting for {files.path}, which does not exist",
        f"Kubernetes {site.release}{origin}",
        f"the kubelet rescans every {site.rescan_seconds:g} s"
        if site.is_live
        else "no kubelet watches it here, so each rescan is taken to follow as soon as it is announced",
        site.release_note,
        "a rescan reads this path as a glob, and so misses it or finds others too" if files.is_misread else "",
    ]
    return "; ".join(filter(None, parts))


def _by_pod(operations: Iterable[Operation]) -> dict[str, list[Operation]]:
    grouped = defaultdict(list)
    for operation in operations:
        grouped[operation.pod.name].append(operation)
    return grouped


def _listed(phrases: Iterable[str]) -> str:
    every = list(phrases)
    more = [f"and {len(every) - MOST_PODS} more"] if every[MOST_PODS:] else []
    return "; ".join(every[:MOST_PODS] + more)
