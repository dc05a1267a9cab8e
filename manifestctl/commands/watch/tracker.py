"""Feeds what happens in the directory to the model of the kubelet, and reports each change."""

import os
from collections.abc import Iterator, Mapping, Sequence

from manifestctl.commands.watch import messages
from manifestctl.commands.watch.change_details import ChangeDetails
from manifestctl.commands.watch.event_batch import REMOVALS, prompt_reads, saw_everything, slow_reads
from manifestctl.commands.watch.manifest_files import ManifestFiles
from manifestctl.commands.watch.notifier import FileEvent
from manifestctl.commands.watch.report import WatchReport
from manifestctl.commands.watch.save_methods import save_method_of, subject_of
from manifestctl.commands.watch.watched_file import WatchedFile
from manifestctl.kubelet.directory import DirectoryState, Operation, WatchState
from manifestctl.store.reading import Entry


class Tracker:
    """Holds the model of the kubelet, which starts as if it had just rescanned."""

    def __init__(self, files: ManifestFiles) -> None:
        self.files, self.details = files, ChangeDetails(files)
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
        change, phrase = messages.change_of(events, subject, was, self.files.states.get(subject, WatchedFile()))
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
            messages.at_rescan(operations, rejected, within) or "called off: the rescan will change nothing",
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
        findings = self.details.findings(names)
        if subject.startswith(".") and not self.files.is_single and not findings:
            return
        if report.operations:
            effect = messages.at_once(report.operations, subject)
        elif report.save_method and not report.certain:
            effect = "the kubelet restarts the pod if it catches the temporary file, and else does nothing"
        else:
            effect = messages.why_nothing(self.state, self.files, subject, has_event)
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
