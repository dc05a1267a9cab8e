"""Watches one swap until there is a verdict: the old pod stops, the new one starts, and it proves itself."""

from typing import Protocol

from manifestctl.node.cri import ContainerState, RuntimeUnavailable
from manifestctl.pod.command_line import programs_of
from manifestctl.pod.containers import grace_seconds
from manifestctl.store.outcomes import Outcome
from manifestctl.writing.drain import Drain
from manifestctl.writing.guard.health import HealthTracker, differing
from manifestctl.writing.guard.new_pod import SLACK_SECONDS, NewPod
from manifestctl.writing.guard.pipe import CommandPipe
from manifestctl.writing.guard.service_check import ServiceCheck
from manifestctl.writing.guard.stuck_kubelet import StuckKubelet
from manifestctl.writing.guard.verdict import Verdict
from manifestctl.writing.model import Effect, Workspace
from manifestctl.writing.observer import POLL_SECONDS, Generations, PodObserver
from manifestctl.writing.swap import Swapped
from manifestctl.writing.timing import LONGEST_RESCAN

PROBE_SECONDS = 1.0
# A successor that came too early waits for up to 15 s, and no --timeout may count that against it.
RETRY_SECONDS = 20.0
BEGIN_SECONDS = 1.0
# A pod that the kubelet does mean to run again has its sandbox by then.
FINISHED_SECONDS = 4.0
# The kubelet forgets how a removed pod ended only at its housekeeping, which comes every 2 s.
HOUSEKEEPING_SECONDS = 4.0
MOST_RETRIES = 3


class ManifestControl(Protocol):
    """Each method raises if the guard no longer owns the file."""

    def require_turn(self) -> None: ...

    def silence(self) -> None:
        """Makes the kubelet forget the file."""

    def announce(self) -> None:
        """Makes the kubelet read the file."""


class Rollout:
    """The guard's state machine. The clock, the runtime and the running kubelet all come from `observer`.

    `worked` says what worked before the change, and comes from `working_before`.
    """

    def __init__(
        self,
        workspace: Workspace,
        observer: PodObserver,
        swapped: Swapped,
        control: ManifestControl,
        pipe: CommandPipe,
        worked: frozenset[str] = frozenset(),
    ) -> None:
        self.workspace, self.observer, self.swapped = workspace, observer, swapped
        self.control, self.pipe, self.clock = control, pipe, observer.clock
        self.change = change = observer.change
        pod = change.starting.new if change.starting else {}
        self.health = HealthTracker(pod, observer, pipe.tell, ServiceCheck(workspace, observer, pod, worked))
        self._new_pod = NewPod(observer, pipe.tell)
        self._stuck_kubelet = StuckKubelet(workspace, observer, pipe)
        self._drain = Drain(workspace.options, observer, swapped.closed)
        self._grace = max(grace_seconds(effect.old or effect.new) for effect in change.effects)
        self._rescan = min(workspace.site.rescan_seconds, LONGEST_RESCAN)
        self._began = self.clock.monotonic()
        self._old_stopped_at: float | None = None
        self._has_sandbox, self._retries = False, 0
        self._announced = swapped.since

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
            if self.clock.monotonic() > self._deadline() and not self.health.is_settling:
                return self._at_timeout(verdict)
            self.clock.sleep(POLL_SECONDS if self._is_handing_over else PROBE_SECONDS)

    def wait_for_sandbox(self, seconds: float) -> None:
        """Runs the first part of the rollout, until the new pod has begun to start."""

        def has_sandbox() -> bool:
            self.control.require_turn()
            self._advance()
            return self._has_sandbox

        self.observer.wait(has_sandbox, seconds)

    @property
    def _is_handing_over(self) -> bool:
        return not self._has_sandbox and (self.swapped.owes_touch or self.swapped.folders is not None)

    def _deadline(self) -> float:
        timeout = self.workspace.options.timeout
        if self._old_stopped_at is None:
            return self._began + max(timeout, self._grace + self._rescan + RETRY_SECONDS)
        return self._old_stopped_at + (timeout if self._has_sandbox else max(timeout, RETRY_SECONDS))

    def _at_timeout(self, verdict: Verdict) -> Verdict:
        if verdict.outcome is Outcome.FAILED and not self.observer.running_kubelet():
            return Verdict(Outcome.UNKNOWN, "the kubelet has stopped running, so the change could not be verified")
        return verdict._replace(detail=f"after {self.clock.monotonic() - self._began:.0f} s, {verdict.detail}")

    def _advance(self) -> Verdict:
        found, effect = self._look(), self.change.starting
        if found.old_is_running or not (found.new or found.old_has_stopped):
            return self._await_stop(found)
        if self._old_stopped_at is None:
            self._old_stopped_at = self.clock.monotonic()
            if any(effect.old for effect in self.change.effects):
                self.pipe.tell("the old pod has stopped")
        if effect is None:
            return Verdict(Outcome.STOPPED, f"{self.change.effects[0].pod} no longer runs", True)
        if not found.new and (self.swapped.owes_touch or self._found_name_taken(effect)):
            self._announce_again()
        elif not found.new and self._needs_retry(effect, found):
            self._retries += 1
            self._announce_again(HOUSEKEEPING_SECONDS)
        if found.new and not self._has_sandbox:
            self._has_sandbox, self._old_stopped_at = True, self.clock.monotonic()
            self.pipe.tell("the new pod is starting")
        return (found.new and self.health.judge(found.new)) or self._no_container(effect, found)

    def _look(self) -> Generations:
        found, effect = self.observer.look(self.swapped.since), self.change.starting
        if effect and not found.new and self._adopt(effect, found):
            return self.observer.look(self.swapped.since)
        return found

    def _adopt(self, effect: Effect, found: Generations) -> bool:
        """Takes an old sandbox as the new pod's if a restarted kubelet reuses it, or a file was mended in time."""
        kubelet = self.observer.running_kubelet()
        restarted = kubelet.started if kubelet and kubelet.started > self.swapped.since else float("inf")
        has_outlived = not effect.old and self.clock.monotonic() - self._began > self._grace + SLACK_SECONDS
        for generation in found.old:
            running = [one for one in generation.containers if one.state is ContainerState.RUNNING]
            is_current = running and (has_outlived or all(one.created > restarted for one in running))
            if is_current and not differing(effect.new, generation, self.observer.runtime):
                self.health.crashes.excuse(one for one in generation.containers if one not in running)
                self.observer.adopted = generation.sandbox.id
                return True
        return False

    def _await_stop(self, found: Generations) -> Verdict:
        self.pipe.tell("waiting for the old pod to stop")
        self._drain.advance(found.old)
        self.health.start_over()
        if found.new:
            # They may fail only because the old pod still has their port.
            self.health.crashes.excuse(found.new.containers)
        due = self._rescan + SLACK_SECONDS + (self._grace if found.old_is_running else 0)
        waited = self.clock.monotonic() - self._began
        if waited > SLACK_SECONDS and (verdict := self._stuck_kubelet.judge(found, waited > due)):
            return verdict
        return Verdict(Outcome.UNKNOWN, "the old pod has not stopped", hint="manifestctl doctor looks for the reason")

    def _found_name_taken(self, effect: Effect) -> bool:
        """Tells whether the new pod came too early after all, as when a rescan has just restarted the old one."""
        if self.swapped.folders is None or self._waited < BEGIN_SECONDS:
            return False
        has_begun = (self.observer.pod_folders() or frozenset()) - self.swapped.folders
        self.swapped = self.swapped._replace(folders=None)
        # The same uid keeps its folder. Without etcd the kubelet hangs on the API first, and would only start over.
        may_hang = "etcd" in programs_of(effect.new) and not self.change.pauses
        return not (has_begun or self.change.restarts or may_hang)

    def _needs_retry(self, effect: Effect, found: Generations) -> bool:
        """Tells whether the kubelet has passed over the new pod only because of the old one."""
        if self._retries:
            # A rescan in our pause brings the pod back before the kubelet has forgotten how it ended.
            return self._retries < MOST_RETRIES and self._waited > 2 * HOUSEKEEPING_SECONDS
        if self._waited > FINISHED_SECONDS and self._new_pod.clear_ended_runs(effect.new, found.old):
            return True
        # Under another name, the old pod held its ports and resources until the rescan.
        is_renamed = any(not other.new for other in self.change.effects)
        return is_renamed and bool(self._new_pod.refusal(effect, self._announced))

    @property
    def _waited(self) -> float:
        return self.clock.monotonic() - (self._old_stopped_at or 0)

    def _announce_again(self, extra_pause: float = 0.0) -> None:
        """Has the kubelet read the file anew, since it puts off a pod that arrived while the old one was ending."""
        self.control.silence()
        self.observer.wait_for_release()
        self.clock.sleep(extra_pause)
        self._announced = self.clock.time()
        folders = self.observer.pod_folders() if self.swapped.owes_touch else None
        self.control.announce()
        self.swapped, self._old_stopped_at = Swapped(self.swapped.since, folders=folders), self.clock.monotonic()

    def _no_container(self, effect: Effect, found: Generations) -> Verdict:
        if found.new:
            return self._new_pod.without_container(effect, self._announced, found.old)
        verdict = self._new_pod.without_sandbox(effect, self._announced, self._waited)
        # An old pod that never got a sandbox holds the name all the same.
        if not verdict.final and self._waited > RETRY_SECONDS:
            return self._stuck_kubelet.judge(found, False) or verdict
        return verdict
