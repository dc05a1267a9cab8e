"""Feeds what happens in the directory to the model of the kubelet, and reports each change in an operator's words."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from manifestctl.checking.file import FileReport
from manifestctl.commands.watch.manifest_files import ChangeDetails, ManifestFiles, WatchedFile
from manifestctl.commands.watch.notifier import FileEvent
from manifestctl.commands.watch.report import WatchReport
from manifestctl.commands.watch.review import ChangeReview
from manifestctl.commands.watch.saves import (
    REMOVALS,
    prompt_reads,
    save_method_of,
    saw_everything,
    slow_reads,
    subject_of,
)
from manifestctl.kubelet.directory import DirectoryState, Operation, WatchState
from manifestctl.node.discovery.site import Site
from manifestctl.store.reading import Entry

MOST_PODS = 6


class Tracker:
    """Holds the model of the kubelet, which starts as if it had just rescanned."""

    def __init__(self, files: ManifestFiles, review: ChangeReview) -> None:
        self.files, self.details = files, ChangeDetails(files, review)
        self.state = DirectoryState(WatchState.ON if files.exists else WatchState.WAITING)
        self.state.rescan(files.scan())
        self.details.differences(sorted(self.state.pods.values()))
        self._cause = WatchReport("ready", "")
        self._announced: Sequence[Operation] = ()
        self._is_exact = True

    def next_rescan(self) -> tuple[list[Operation], DirectoryState]:
        """Returns what the next rescan will do, and the state after it."""
        future = self.state.fork()
        return future.rescan(self.files.scan()), future

    def pods(self) -> dict[str, str]:
        return self.next_rescan()[1].pods

    def plain_report(self, change: str, message: str) -> WatchReport:
        return WatchReport(change, message, pods=self.pods())

    def directory_report(self, change: str, message: str) -> WatchReport:
        """Reports the whole directory, as `validate` does."""
        findings = self.details.findings(list(self.files.states))
        reports = [
            {"file": name, "verdict": report.verdict, "pod": report.pod, "fingerprint": report.fingerprint}
            for name, report in self.details.reports.items()
        ]
        release = str(self.files.policy.release)
        details = {"version": 1, "kubernetesVersion": release, "directory": self.files.path, "files": reports}
        return self.plain_report(change, message)._replace(findings=findings, details=details)

    def on_save(self, events: Sequence[FileEvent]) -> Iterator[WatchReport]:
        """Reports one save, of which the kubelet got the events."""
        subject = subject_of(events)
        was = self.files.states.get(subject, WatchedFile())
        operations, is_certain = self._apply(events)
        change, phrase = change_of(events, subject, was, self.files.states.get(subject, WatchedFile()))
        save_method = save_method_of(events, subject, self.files.identical_to(subject))
        report = WatchReport(
            change, phrase, subject, certain=is_certain, operations=operations, save_method=save_method
        )
        yield from self._tell(
            report, [event.name for event in events], has_event=self.state.watch_state == WatchState.ON
        )

    def on_silent_change(self, name: str, file: WatchedFile) -> Iterator[WatchReport]:
        """Reports a change that raises no event for the kubelet."""
        was = self.files.states.get(name, WatchedFile())
        self.files.keep(name, file)
        if (was.content_key, was.error) != (file.content_key, file.error):
            change = "deleted" if not file.exists else "modified" if was.exists else "created"
            phrase = "changed behind a link" if change == "modified" and file.is_shared else change
            yield from self._tell(WatchReport(change, phrase, name, certain=not file.error), [name], has_event=False)

    def on_lost_events(self, states: Mapping[str, WatchedFile]) -> Iterator[WatchReport]:
        """Reports changes whose events we lost. The kubelet is taken to have got one for each."""
        operations = []
        for name, file in sorted(states.items(), key=lambda item: (item[1].exists, os.fsencode(item[0]))):
            self.files.keep(name, file)
            operations += (
                self.state.written(name, self.files.reading(name)) if file.exists else self.state.removed(name)
            )
        subject = next(iter(states)) if len(states) == 1 else None
        phrase = "events were lost, so the directory was read afresh"
        yield from self._tell(WatchReport("events-lost", phrase, subject, "now", False, operations), list(states), True)

    def forecast(self, within: str) -> Iterator[WatchReport]:
        """Reports what the next rescan will do, if it does anything or an earlier forecast is now wrong."""
        operations, future = self.next_rescan()
        before, self._announced = self._announced, operations
        if not operations and not before:
            return
        rejected = {name for name, report in self.details.reports.items() if report.verdict == "rejected"}
        broken = [operation.pod.file for operation in operations if operation.pod.file in rejected]
        yield WatchReport(
            self._cause.change,
            at_rescan(operations, rejected, within) or "called off: the rescan will change nothing",
            broken[0] if broken else self._cause.file,
            "next-rescan",
            self._is_exact and not future.is_erratic,
            operations,
            future.pods,
            self.details.findings(broken),
            self.details.differences([operation.pod.file for operation in operations if operation.verb != "REMOVE"]),
        )

    def rescan(self) -> list[Operation]:
        self._announced, self._is_exact = (), True
        return self.state.rescan(self.files.scan())

    def mark_uncertain(self) -> None:
        """Marks the kubelet's state as a guess, until the next rescan."""
        self._is_exact = False

    def set_cause(self, report: WatchReport) -> WatchReport:
        """Makes `report` the cause that the next forecast names."""
        self._cause = report._replace(findings=(), differences=())
        return report

    def _apply(self, events: Sequence[FileEvent]) -> tuple[list[Operation], bool]:
        """Applies a save. Returns the operations of a prompt kubelet, and whether a slow one would log the same."""
        prompt, late, slow = prompt_reads(events, self.files), slow_reads(events, self.files), self.state.fork()
        for name, file in {event.name: event.file for event in events}.items():
            self.files.keep(name, file or WatchedFile())
        operations = self._play(self.state, events, prompt)
        return operations, saw_everything(events) and (prompt == late or operations == self._play(slow, events, late))

    def _play(
        self, state: DirectoryState, events: Sequence[FileEvent], reads: Sequence[Entry | None]
    ) -> list[Operation]:
        operations = []
        for event, entry in zip(events, reads, strict=True):
            if event.kind in REMOVALS:
                operations += state.removed(event.name)
            elif event.kind != "closed":
                version = self.files.judge(event.name, entry) if entry and not event.name.startswith(".") else None
                operations += state.written(event.name, version.reading if version else None)
            elif event.name == state.stuck_on:
                operations += state.release(self.files.reading)
        return operations

    def _tell(self, report: WatchReport, names: Sequence[str], has_event: bool) -> Iterator[WatchReport]:
        """Completes a report whose `message` so far says what happened to the file."""
        subject = report.file or ""
        findings = self.details.findings(names) + self.details.step_findings(names)
        if subject.startswith(".") and not self.files.is_single and not findings:
            return
        if report.operations:
            effect = at_once(report.operations, subject)
        elif report.save_method and not report.certain:
            effect = "the kubelet restarts the pod if it catches the temporary file, and else does nothing"
        else:
            effect = why_nothing(self.state, self.files, subject, has_event)
        if not report.certain:
            self.mark_uncertain()
        yield self.set_cause(
            report._replace(
                message=f"{report.message}: {effect}",
                certain=self._is_exact and not self.state.is_erratic,
                pods=self.pods(),
                findings=findings,
                differences=self.details.differences([subject, *names]),
                least_severity="error" if self.state.stuck_on else "note",
            )
        )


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
