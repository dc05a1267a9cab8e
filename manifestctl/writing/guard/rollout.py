"""Watches one swap until there is a verdict: the old pod stops, the new one starts, and it proves itself."""

import time
from typing import Protocol

from manifestctl.checking.hosts import NodeHost
from manifestctl.node.images import absent_images
from manifestctl.node.journal import kubelet_complaint
from manifestctl.node.kubelet import find_kubelet
from manifestctl.node.runtime import RuntimeUnavailable
from manifestctl.pod.command_line import programs_of
from manifestctl.pod.containers import grace_seconds
from manifestctl.rules.against_node import host_paths
from manifestctl.store.outcomes import Outcome
from manifestctl.writing.guard.health import Health, Verdict, differing
from manifestctl.writing.guard.pipe import CommandPipe
from manifestctl.writing.guard.stuck_kubelet import StuckKubelet
from manifestctl.writing.model import Effect, Workspace
from manifestctl.writing.observer import POLL_SECONDS, Observation, PodObserver
from manifestctl.writing.swap import Swapped, pause_for_release
from manifestctl.writing.timing import LONGEST_RESCAN

PROBE_SECONDS = 1.0
# What the kubelet may need to notice that something has happened.
SLACK_SECONDS = 5.0
# A successor that came too early waits for up to 15 s, and no --timeout may count that against it.
RETRY_SECONDS = 20.0
BEGIN_SECONDS = 1.0
PULL_FAILURES = ("ErrImageNeverPull", "ImagePullBackOff", "InvalidImageName")


class ManifestControl(Protocol):
    """Each method raises where the file is no longer the guard's."""

    def require_turn(self) -> None: ...

    def silence(self) -> None:
        """Makes the kubelet forget the file."""

    def announce(self) -> None:
        """Makes the kubelet read the file."""


class Rollout:
    def __init__(
        self, workspace: Workspace, observer: PodObserver, swapped: Swapped, control: ManifestControl, line: CommandPipe
    ) -> None:
        self.workspace, self.observer, self.swapped, self.control, self.line = (
            workspace,
            observer,
            swapped,
            control,
            line,
        )
        self.step = step = observer.step
        self.health = Health(step.starting.new if step.starting else {}, observer, line.tell)
        self._stuck_kubelet = StuckKubelet(workspace, step.name, line)
        self._grace = max(grace_seconds(effect.old or effect.new) for effect in step.effects)
        self._rescan = min(workspace.site.rescan_seconds, LONGEST_RESCAN)
        self._began = time.monotonic()
        self._cleared: float | None = None
        self._has_sandbox = False

    def run(self) -> Verdict:
        while True:
            self.control.require_turn()
            try:
                verdict = self._advance()
            except RuntimeUnavailable as error:
                self.health.start_over()
                verdict = Verdict(Outcome.UNKNOWN, str(error), hint=error.hint)
            if verdict.final:
                return verdict
            if time.monotonic() > self._deadline() and not self.health.is_settling:
                return self._at_timeout(verdict)
            time.sleep(POLL_SECONDS if self._is_timing else PROBE_SECONDS)

    @property
    def _is_timing(self) -> bool:
        return not self._has_sandbox and (self.swapped.owes_touch or self.swapped.folders is not None)

    def _deadline(self) -> float:
        timeout = self.workspace.options.timeout
        if self._cleared is None:
            return self._began + max(timeout, self._grace + self._rescan + RETRY_SECONDS)
        return self._cleared + (timeout if self._has_sandbox else max(timeout, RETRY_SECONDS))

    def _at_timeout(self, verdict: Verdict) -> Verdict:
        if verdict.outcome is Outcome.FAILED and not find_kubelet():
            return Verdict(Outcome.UNKNOWN, "the kubelet has stopped running, so the change could not be verified")
        return verdict._replace(detail=f"after {time.monotonic() - self._began:.0f} s, {verdict.detail}")

    def _advance(self) -> Verdict:
        observation, effect = self._look(), self.step.starting
        if observation.old_is_running or not (observation.new or observation.old_has_stopped):
            return self._await_stop(observation)
        if self._cleared is None:
            self._cleared = time.monotonic()
            if any(effect.old for effect in self.step.effects):
                self.line.tell("the old pod has stopped")
        if effect is None:
            return Verdict(Outcome.STOPPED, f"{self.step.effects[0].pod} no longer runs", True)
        if not observation.new and (self.swapped.owes_touch or self._was_turned_away(effect)):
            self._announce_again()
        if observation.new and not self._has_sandbox:
            self._has_sandbox, self._cleared = True, time.monotonic()
            self.line.tell("the new pod is starting")
        return (observation.new and self.health.judge(observation.new)) or self._no_container(effect, observation)

    def _look(self) -> Observation:
        observation, effect = self.observer.look(self.swapped.since), self.step.starting
        if effect and not observation.new and self._adopt(effect, observation):
            return self.observer.look(self.swapped.since)
        return observation

    def _adopt(self, effect: Effect, observation: Observation) -> bool:
        """An old sandbox is the new pod's where a restarted kubelet reuses it, or a file was mended in time."""
        kubelet = find_kubelet()
        restarted = kubelet.started if kubelet and kubelet.started > self.swapped.since else float("inf")
        has_outlived = effect.verb == "start" and time.monotonic() - self._began > self._grace + SLACK_SECONDS
        for generation in observation.old:
            running = [one for one in generation.containers if one.state == "running"]
            is_current = running and (has_outlived or all(one.created > restarted for one in running))
            if is_current and not differing(effect.new, generation, self.observer):
                self.health.excuse(one for one in generation.containers if one not in running)
                self.observer.adopted = generation.sandbox.id
                return True
        return False

    def _await_stop(self, observation: Observation) -> Verdict:
        self.line.tell("waiting for the old pod to stop")
        self.health.start_over()
        if observation.new:
            # They may fail only because the old pod still has their port.
            self.health.excuse(observation.new.containers)
        due = self._rescan + SLACK_SECONDS + (self._grace if observation.old_is_running else 0)
        waited = time.monotonic() - self._began
        if waited > SLACK_SECONDS and (verdict := self._stuck_kubelet.judge(observation, waited > due)):
            return verdict
        return Verdict(Outcome.UNKNOWN, "the old pod has not stopped", hint="manifestctl doctor looks for the reason")

    def _was_turned_away(self, effect: Effect) -> bool:
        """Whether the new pod found its name taken after all, as when a rescan has just restarted the old one."""
        if self.swapped.folders is None or time.monotonic() - (self._cleared or 0) < BEGIN_SECONDS:
            return False
        has_begun = (self.observer.pod_folders() or frozenset()) - self.swapped.folders
        self.swapped = self.swapped._replace(folders=None)
        # The same uid keeps its folder. Without etcd the kubelet hangs on the API first, and would only start over.
        return not (has_begun or self.step.restarts or "etcd" in programs_of(effect.new))

    def _announce_again(self) -> None:
        """A pod that was announced while the old one was ending is left waiting, so the kubelet has to forget it."""
        self.control.silence()
        pause_for_release(self.step, self.observer)
        folders = self.observer.pod_folders() if self.swapped.owes_touch else None
        self.control.announce()
        self.swapped, self._cleared = Swapped(self.swapped.since, folders=folders), time.monotonic()

    def _no_container(self, effect: Effect, observation: Observation) -> Verdict:
        waited = time.monotonic() - (self._cleared or 0)
        unmountable = [one.message for one in host_paths(effect.new, NodeHost()) if one.severity == "error"]
        if unmountable and not observation.new:
            return Verdict(Outcome.FAILED, f"a volume cannot be mounted: {unmountable[0]}", waited > SLACK_SECONDS)
        if not observation.new and waited > SLACK_SECONDS:
            self.line.tell("waiting for the kubelet to start the new pod")
        # An old pod that never got a sandbox holds the name all the same.
        if (
            not observation.new
            and waited > RETRY_SECONDS
            and (verdict := self._stuck_kubelet.judge(observation, False))
        ):
            return verdict
        complaint = kubelet_complaint(self.observer.kubelet, effect.pod, self.swapped.since) if waited > 2 else ""
        reason = complaint and f"; the kubelet says: {complaint}"
        if observation.new and (absent := absent_images(effect.new, self.observer.runtime)):
            self.line.tell(f"waiting for the image {absent[0]}")
            is_hopeless = any(failure in complaint for failure in PULL_FAILURES)
            return Verdict(Outcome.FAILED, f"the image {absent[0]} is not on the node{reason}", is_hopeless)
        return Verdict(Outcome.FAILED, f"{'a container' if observation.new else 'the new pod'} has not started{reason}")
