"""Feeds what happens in the directory to the model of the kubelet, and gives an account of each change."""

import os
from collections.abc import Iterator, Mapping, Sequence

from manifestctl.commands.watch import wording
from manifestctl.commands.watch.account import Account
from manifestctl.commands.watch.burst import REMOVALS, prompt_reads, saw_everything, slow_reads
from manifestctl.commands.watch.files import Files
from manifestctl.commands.watch.habits import habit_of, subject_of
from manifestctl.commands.watch.news import News
from manifestctl.commands.watch.notifier import Event
from manifestctl.commands.watch.sight import Sight
from manifestctl.kubelet.directory import DirectoryState, Operation
from manifestctl.store.reading import Entry


class Tracker:
    """It starts from a kubelet that has just rescanned."""

    def __init__(self, files: Files) -> None:
        self.files, self.news = files, News(files)
        self.state = DirectoryState("on" if files.exists else "waiting")
        self.state.rescan(files.scan())
        self.news.differences(sorted(self.state.pods.values()))
        self._cause = Account("ready", "")
        self._announced: Sequence[Operation] = ()
        self._is_exact = True

    def foresee(self) -> tuple[list[Operation], DirectoryState]:
        """What the next rescan will do, and the state after it."""
        future = self.state.fork()
        return future.rescan(self.files.scan()), future

    def pods(self) -> dict[str, str]:
        return self.foresee()[1].pods

    def say(self, change: str, message: str) -> Account:
        return Account(change, message, pods=self.pods())

    def survey(self, change: str, message: str) -> Account:
        """The whole directory, as `validate` gives it."""
        findings = self.news.findings(list(self.files.sights))
        reports = [
            {"file": name, "verdict": report.verdict, "pod": report.pod, "fingerprint": report.fingerprint}
            for name, report in self.news.reports.items()
        ]
        release = str(self.files.policy.release)
        details = {"version": 1, "kubernetesVersion": release, "directory": self.files.path, "files": reports}
        return self.say(change, message)._replace(findings=findings, details=details)

    def heard(self, events: Sequence[Event]) -> Iterator[Account]:
        """One save, of which the kubelet got the events."""
        subject = subject_of(events)
        was = self.files.sights.get(subject, Sight())
        operations, is_certain = self._apply(events)
        change, phrase = wording.change_of(events, subject, was, self.files.sights.get(subject, Sight()))
        habit = habit_of(events, subject, self.files.twin_of(subject))
        account = Account(change, phrase, subject, certain=is_certain, operations=operations, habit=habit)
        yield from self._tell(account, [event.name for event in events], is_heard=self.state.hearing == "on")

    def unheard(self, name: str, sight: Sight) -> Iterator[Account]:
        """A change that raises no event for the kubelet."""
        was = self.files.sights.get(name, Sight())
        self.files.keep(name, sight)
        if (was.substance, was.error) != (sight.substance, sight.error):
            change = "deleted" if not sight.exists else "modified" if was.exists else "created"
            phrase = "changed behind a link" if change == "modified" and sight.is_shared else change
            yield from self._tell(Account(change, phrase, name, certain=not sight.error), [name], is_heard=False)

    def missed(self, sights: Mapping[str, Sight]) -> Iterator[Account]:
        """Changes whose events we lost. The kubelet is taken to have got one for each."""
        operations = []
        for name, sight in sorted(sights.items(), key=lambda item: (item[1].exists, os.fsencode(item[0]))):
            self.files.keep(name, sight)
            operations += (
                self.state.written(name, self.files.reading(name)) if sight.exists else self.state.removed(name)
            )
        subject = next(iter(sights)) if len(sights) == 1 else None
        phrase = "events were lost, so the directory was read afresh"
        yield from self._tell(Account("events-lost", phrase, subject, "now", False, operations), list(sights), True)

    def forecast(self, within: str) -> Iterator[Account]:
        """What the next rescan will do, unless that is nothing and no earlier forecast has to be taken back."""
        operations, future = self.foresee()
        before, self._announced = self._announced, operations
        if not operations and not before:
            return
        rejected = {name for name, report in self.news.reports.items() if report.verdict == "rejected"}
        culprits = [operation.pod.file for operation in operations if operation.pod.file in rejected]
        yield Account(
            self._cause.change,
            wording.at_rescan(operations, rejected, within) or "called off: the rescan will change nothing",
            culprits[0] if culprits else self._cause.file,
            "next-rescan",
            self._is_exact and not future.is_erratic,
            operations,
            future.pods,
            self.news.findings(culprits),
            self.news.differences([operation.pod.file for operation in operations if operation.verb != "REMOVE"]),
        )

    def rescan(self) -> list[Operation]:
        self._announced, self._is_exact = (), True
        return self.state.rescan(self.files.scan())

    def doubt(self) -> None:
        """From here to the next rescan, the kubelet's state is a guess."""
        self._is_exact = False

    def blame(self, account: Account) -> Account:
        """Makes `account` the cause that the next forecast names."""
        self._cause = account._replace(findings=(), differences=())
        return account

    def _apply(self, events: Sequence[Event]) -> tuple[list[Operation], bool]:
        """The operations of a prompt kubelet, and whether a slow one would log the same."""
        prompt, late, slow = prompt_reads(events, self.files), slow_reads(events, self.files), self.state.fork()
        for name, sight in {event.name: event.sight for event in events}.items():
            self.files.keep(name, sight or Sight())
        operations = self._play(self.state, events, prompt)
        return operations, saw_everything(events) and (prompt == late or operations == self._play(slow, events, late))

    def _play(self, state: DirectoryState, events: Sequence[Event], reads: Sequence[Entry | None]) -> list[Operation]:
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

    def _tell(self, account: Account, names: Sequence[str], is_heard: bool) -> Iterator[Account]:
        """Completes an account whose `message` so far says what happened to the file."""
        subject = account.file or ""
        findings = self.news.findings(names)
        if subject.startswith(".") and not self.files.is_single and not findings:
            return
        if account.operations:
            effect = wording.at_once(account.operations, subject)
        elif account.habit and not account.certain:
            effect = "the kubelet restarts the pod if it catches the temporary file, and else does nothing"
        else:
            effect = wording.why_nothing(self.state, self.files, subject, is_heard)
        if not account.certain:
            self.doubt()
        yield self.blame(
            account._replace(
                message=f"{account.message}: {effect}",
                certain=self._is_exact and not self.state.is_erratic,
                pods=self.pods(),
                findings=findings,
                differences=self.news.differences([subject, *names]),
                least_severity="error" if self.state.stuck_on else "note",
            )
        )
