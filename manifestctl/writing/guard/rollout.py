"""Watches one swap until there is a verdict: the old pod stops, the new one starts, and it proves itself."""

import shlex
import subprocess
import time
from collections.abc import Callable, Sequence
from typing import Protocol

from manifestctl.checking.hosts import NodeHost
from manifestctl.enums import StrEnum
from manifestctl.findings import Json
from manifestctl.node.cri import ContainerState, PodInstance, RuntimeUnavailable
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.health.judge import STEADY_SECONDS, restart_policy
from manifestctl.node.kube_api.queries import admission_refusal, server_version
from manifestctl.node.logs.journal import apiserver_source_ready, kubelet_complaint, rules_out_container
from manifestctl.pod.containers import grace_seconds
from manifestctl.rules.against_node import host_paths
from manifestctl.store.outcomes import Outcome
from manifestctl.writing.guard.health import HealthTracker, differing
from manifestctl.writing.helpers import CommandPipe
from manifestctl.writing.model import Effect, Method, Verdict, Workspace
from manifestctl.writing.observer import POLL_SECONDS, Instances, PodObserver
from manifestctl.writing.safeguards import safeguards_of
from manifestctl.writing.safeguards.base import Clearance, GuardContext, Obstacle
from manifestctl.writing.swap import Shutdown, Swapped
from manifestctl.writing.timing import LONGEST_RESCAN, PROBE_SECONDS, RELIST_SECONDS

# A successor that came too early waits for up to 15 s, and no --timeout may count that against it.
RETRY_SECONDS = 20.0
BEGIN_SECONDS = 1.0
# A pod that the kubelet does mean to run again has its sandbox by then.
FINISHED_SECONDS = 4.0
# The kubelet forgets how a removed pod ended only at its housekeeping, which comes every 2 s.
HOUSEKEEPING_SECONDS = 4.0
MOST_RETRIES = 3
# What the kubelet may need to notice that something has happened.
SLACK_SECONDS = 5.0
# Most pods have started by then, and are spared the reading of the kubelet's log.
QUIET_SECONDS = 2.0
PULL_FAILURES = ("ErrImageNeverPull", "ImagePullBackOff", "InvalidImageName")
RESTART_SECONDS = 120
RECHECK_SECONDS = 5.0


class ManifestControl(Protocol):
    """Each method raises if the guard no longer owns the file."""

    def require_ownership(self) -> None: ...

    def silence(self) -> None:
        """Makes the kubelet forget the file."""

    def announce(self) -> None:
        """Makes the kubelet read the file."""


class Rollout:
    """The guard's state machine. `worked` names what worked before, and `find_loss` polls the cluster checks."""

    def __init__(
        self,
        workspace: Workspace,
        observer: PodObserver,
        swapped: Swapped,
        control: ManifestControl,
        pipe: CommandPipe,
        worked: frozenset[str] = frozenset(),
        find_loss: Callable[[], Verdict | None] = lambda: None,
    ) -> None:
        self.workspace, self.observer, self.swapped = workspace, observer, swapped
        self.control, self.pipe, self.clock = control, pipe, observer.clock
        self.change = change = observer.change
        pod = change.starting.new if change.starting else {}
        self.safeguards = safeguards_of(workspace, change)
        self.context = GuardContext(observer, worked, pipe.tell, control.require_ownership)
        self.health = HealthTracker(pod, observer, pipe.tell, self._check_activity)
        self._new_pod = NewPod(observer, pipe.tell)
        self._stuck_kubelet = StuckKubelet(workspace, observer, pipe)
        self._shutdown = Shutdown(self.safeguards, observer, swapped.idle_since)
        self._grace = max(grace_seconds(effect.old or effect.new) for effect in change.effects)
        self._rescan = min(workspace.site.rescan_seconds, LONGEST_RESCAN)
        self._began = self.clock.monotonic()
        self._old_stopped_at: float | None = None
        self._has_sandbox, self._retries, self._stops = False, 0, 0
        self._announced, self._find_loss = swapped.since, find_loss

    def run(self) -> Verdict:
        while True:
            self.control.require_ownership()
            try:
                verdict = self._advance()
            except RuntimeUnavailable as error:
                self.health.start_over()
                verdict = Verdict(Outcome.UNKNOWN, str(error), hint=error.hint)
            if verdict.final:
                return verdict
            if self.health.has_run and (loss := self._look_at_cluster()):
                return loss
            if self.clock.monotonic() > self._deadline() and not self.health.is_settling:
                return self._at_timeout(verdict)
            self.clock.sleep(POLL_SECONDS if self._is_handing_over else PROBE_SECONDS)

    def wait_for_sandbox(self, seconds: float) -> None:
        """Runs the first part of the rollout, until the new pod has begun to start."""
        self._advance_until(lambda: self._has_sandbox, seconds)

    def wait_for_start(self, seconds: float) -> None:
        self._advance_until(lambda: self.health.has_run, seconds)

    def _advance_until(self, is_reached: Callable[[], bool], seconds: float) -> None:
        def step() -> bool:
            self.control.require_ownership()
            self._advance()
            return is_reached()

        self.observer.wait(step, seconds)

    def _look_at_cluster(self) -> Verdict | None:
        for safeguard in self.safeguards:
            safeguard.assist_start(self.context)
        return self._find_loss()

    def _check_activity(self, instance: PodInstance) -> Obstacle | Clearance:
        answers = (safeguard.check(self.context, instance) for safeguard in self.safeguards)
        return next((answer for answer in answers if answer != Clearance()), Clearance())

    @property
    def _is_recreated(self) -> bool:
        """Such a pod has stopped and started long before its turn to be watched."""
        return self.change.method is Method.RECREATE

    @property
    def _is_handing_over(self) -> bool:
        return not self._has_sandbox and (self.swapped.needs_add_event or self.swapped.folders is not None)

    def _deadline(self) -> float:
        timeout = self.workspace.options.timeout
        if self._old_stopped_at is None:
            return self._began + max(timeout, self._grace + self._rescan + RETRY_SECONDS)
        return self._old_stopped_at + (timeout if self._has_sandbox else max(timeout, RETRY_SECONDS))

    def _at_timeout(self, verdict: Verdict) -> Verdict:
        if verdict.outcome is Outcome.FAILED and not self.observer.node.running_kubelet():
            return Verdict(Outcome.UNKNOWN, "the kubelet has stopped running, so the change could not be verified")
        return verdict._replace(detail=f"after {self.clock.monotonic() - self._began:.0f} s, {verdict.detail}")

    def _advance(self) -> Verdict:
        found, effect = self._look(), self.change.starting
        if found.old_is_running or not (found.new or found.old_has_stopped):
            return self._await_stop(found)
        if self._old_stopped_at is None:
            self._old_stopped_at = self.clock.monotonic()
            if any(effect.old for effect in self.change.effects) and not self._is_recreated:
                self.pipe.tell("the old pod has stopped")
        if effect is None:
            return Verdict(Outcome.STOPPED, f"{self.change.effects[0].pod} no longer runs", True)
        if not found.new and (self.swapped.needs_add_event or self._found_name_taken()):
            self._announce_again()
        elif not found.new and self._needs_retry(effect, found):
            self._retries += 1
            self._announce_again(HOUSEKEEPING_SECONDS)
        if found.new and self._is_held_back(found.new):
            self._stops += 1
            self.observer.node.runtime.stop_sandbox(found.new.sandbox.id)
            return Verdict(Outcome.UNKNOWN, "the kubelet has not started its container")
        if found.new and not self._has_sandbox:
            self._has_sandbox, self._old_stopped_at = True, self.clock.monotonic()
            if not self._is_recreated:
                self.pipe.tell("the new pod is starting")
        return (found.new and self.health.judge(found.new)) or self._no_container(effect, found)

    def _look(self) -> Instances:
        found, effect = self.observer.look(self.swapped.since), self.change.starting
        if effect and not found.new and self._adopt(effect, found):
            return self.observer.look(self.swapped.since)
        return found

    def _adopt(self, effect: Effect, found: Instances) -> bool:
        """Takes an old sandbox as the new pod's if a restarted kubelet reuses it, or a file was mended in time."""
        kubelet = self.observer.node.running_kubelet()
        restarted = kubelet.started if kubelet and kubelet.started > self.swapped.since else float("inf")
        has_outlived = not effect.old and self.clock.monotonic() - self._began > self._grace + SLACK_SECONDS
        for instance in found.old:
            running = [one for one in instance.containers if one.state is ContainerState.RUNNING]
            is_current = running and (has_outlived or all(one.created > restarted for one in running))
            if is_current and not differing(effect.new, instance, self.observer.node.runtime):
                self.health.crashes.excuse(one for one in instance.containers if one not in running)
                self.observer.adopted = instance.sandbox.id
                return True
        return False

    def _await_stop(self, found: Instances) -> Verdict:
        self.pipe.tell("waiting for the old pod to stop")
        self._shutdown.advance(found.old)
        self.health.start_over()
        if found.new:
            # They may fail only because the old pod still has their port.
            self.health.crashes.excuse(found.new.containers)
        due = self._rescan + SLACK_SECONDS + (self._grace if found.old_is_running else 0)
        waited = self.clock.monotonic() - self._began
        if waited > SLACK_SECONDS and (verdict := self._stuck_kubelet.judge(found, waited > due)):
            return verdict
        return Verdict(Outcome.UNKNOWN, "the old pod has not stopped", hint="manifestctl doctor looks for the reason")

    def _found_name_taken(self) -> bool:
        """Tells whether the new pod came too early after all, as when a rescan has just restarted the old one."""
        if self.swapped.folders is None or self._waited < BEGIN_SECONDS:
            return False
        has_begun = (self.observer.pod_folders() or frozenset()) - self.swapped.folders
        self.swapped = self.swapped._replace(folders=None)
        # The same uid keeps its folder. A kubelet that hangs first would only start over.
        may_hang = any(one.new and one.delays_kubelet for one in self.safeguards) and not self.change.pauses
        return not (has_begun or self.change.restarts or may_hang)

    def _is_held_back(self, new: PodInstance) -> bool:
        """A kubelet that saw the old container end holds that against the next, and looks again only after a minute.

        The end of the empty sandbox makes it look at once.
        """
        is_late = self.clock.time() - new.sandbox.created > RELIST_SECONDS * (self._stops + 1)
        is_empty = new.sandbox.ready and not new.containers
        return self._is_recreated and is_empty and is_late and self._stops < MOST_RETRIES

    def _needs_retry(self, effect: Effect, found: Instances) -> bool:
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
        folders = self.observer.pod_folders() if self.swapped.needs_add_event else None
        self.control.announce()
        self.swapped, self._old_stopped_at = Swapped(self.swapped.since, folders=folders), self.clock.monotonic()

    def _no_container(self, effect: Effect, found: Instances) -> Verdict:
        if found.new:
            # Until the new pod has its sandbox, a complaint may be about the old one.
            since = max(self._announced, found.new.sandbox.created)
            return self._new_pod.without_container(effect, since, found.old)
        # The kubelet does not repeat its refusal of a pod that it is told of again too soon.
        since = self.swapped.since if self._waited > RETRY_SECONDS and not self._retries else self._announced
        verdict = self._new_pod.without_sandbox(effect, since, self._waited)
        # An old pod that never got a sandbox holds the name all the same.
        if not verdict.final and self._waited > RETRY_SECONDS:
            return self._stuck_kubelet.judge(found, False) or verdict
        return verdict


class NewPod:
    """Explains why the new pod has no sandbox or no container yet, and tells whether waiting can still help.

    In each method, `since` is when the kubelet was last told of the pod.
    """

    def __init__(self, observer: PodObserver, tell: Callable[[str], None]) -> None:
        self.observer, self.tell = observer, tell
        self._cleared_at = float("inf")

    def refusal(self, effect: Effect, since: float) -> str | None:
        return admission_refusal(self.observer.node, effect.pod, since)

    def clear_ended_runs(self, pod: Json, old: Sequence[PodInstance]) -> bool:
        """Removes the ended sandboxes that keep the kubelet from running `pod` again. True once it has noticed.

        It takes a pod that is not restarted to be over for as long as ended containers with its uid are listed, and
        collects those only once a minute.
        """
        if all(restart_policy(pod, spec["name"]) == "Always" for spec in pod["spec"]["containers"]):
            return False
        self._remove_ended(old)
        return self.observer.clock.monotonic() - self._cleared_at > RELIST_SECONDS

    def without_sandbox(self, effect: Effect, since: float, waited: float) -> Verdict:
        unmountable = [one.message for one in host_paths(effect.new, NodeHost()) if one.severity == "error"]
        if unmountable:
            return Verdict(Outcome.FAILED, f"a volume cannot be mounted: {unmountable[0]}", waited > SLACK_SECONDS)
        if waited <= QUIET_SECONDS:
            return Verdict(Outcome.FAILED, "the new pod has not started")
        if refusal := self.refusal(effect, since):
            return Verdict(Outcome.FAILED, f"the kubelet refuses to admit the new pod: {refusal}", True)
        if waited > SLACK_SECONDS:
            self.tell("waiting for the kubelet to start the new pod")
        return Verdict(Outcome.FAILED, f"the new pod has not started{self._complaint(effect, since)}")

    def without_container(self, effect: Effect, since: float, old: Sequence[PodInstance]) -> Verdict:
        complaint = self._complaint(effect, since)
        if "CrashLoopBackOff" in complaint:
            # The kubelet delays a container by up to 5 minutes, but only while an ended one with its uid is listed.
            self.tell("the kubelet holds earlier exits against the new pod; clearing their containers away")
            self._remove_ended(old)
        if rules_out_container(complaint):
            return Verdict(Outcome.FAILED, f"a container cannot be created{complaint}", True)
        if absent := self.observer.node.absent_images(effect.new):
            self.tell(f"waiting for the image {absent[0]}")
            is_hopeless = any(failure in complaint for failure in PULL_FAILURES)
            return Verdict(Outcome.FAILED, f"the image {absent[0]} is not on the node{complaint}", is_hopeless)
        return Verdict(Outcome.FAILED, f"a container has not started{complaint}")

    def _remove_ended(self, old: Sequence[PodInstance]) -> None:
        for instance in old:
            if not instance.is_running and not instance.sandbox.ready:
                self.observer.node.runtime.remove_sandbox(instance.sandbox.id)
                self._cleared_at = self.observer.clock.monotonic()

    def _complaint(self, effect: Effect, since: float) -> str:
        complaint = kubelet_complaint(self.observer.node.kubelet, effect.pod, since)
        return complaint and f"; the kubelet says: {complaint}"


class Evidence(StrEnum):
    """How sure it is that the kubelet is stuck."""

    CERTAIN = "the kubelet has not heard from the API server since it started, and until then it replaces no pod"
    LIKELY = "the kubelet does not stop the old pod, as happens when it was restarted while the API server was down"


class StuckKubelet:
    """Recognises a kubelet that cannot replace a pod, and restarts it with the user's consent.

    A kubelet that has not heard from the API since it started stops no pod, and so starts no successor. If the pod
    serves that API, only another restart of the kubelet gets out of it.
    """

    def __init__(self, workspace: Workspace, observer: PodObserver, pipe: CommandPipe) -> None:
        self.workspace, self.observer, self.pipe, self.clock = workspace, observer, pipe, observer.clock
        self._has_asked = self._has_acted = False
        self._consent: bool | None = workspace.options.restart_kubelet or None
        self._checked = float("-inf")
        self._evidence: Evidence | None = None
        self._last_idle = self.clock.monotonic()

    def judge(self, found: Instances, is_overdue: bool) -> Verdict | None:
        """Returns None if something else holds the pod up. Without the kubelet's log, only a long delay tells."""
        if not found.old_is_running:
            self._last_idle = self.clock.monotonic()
        kubelet = self.observer.node.running_kubelet()
        evidence = self._look_for_evidence(kubelet) if kubelet and not self._has_acted else None
        if not (kubelet and evidence and (evidence is Evidence.CERTAIN or is_overdue)):
            return None
        self.pipe.tell(evidence)
        if found.old_is_running:
            hint = (
                "it catches up once the API server answers it, and manifestctl doctor looks for the reason;"
                " restarting it now would run both pods side by side"
            )
            is_lasting = self.clock.monotonic() - self._last_idle > STEADY_SECONDS
            return Verdict(Outcome.UNKNOWN, evidence, evidence is Evidence.CERTAIN and is_lasting, hint=hint)
        return self._rescue(self.workspace.options.kubelet_restart_command or kubelet.restart_command, evidence)

    def _rescue(self, command: tuple[str, ...], evidence: Evidence) -> Verdict:
        way_out = f"no old container runs, so restart the kubelet: `{shlex.join(command)}`"
        name = self.observer.change.name
        hint = f"{way_out}, or have that done and verified: manifestctl restart {name} --restart-kubelet"
        verdict = Verdict(Outcome.FAILED, evidence, hint=hint, stalled=True)
        consent = self._has_consent(shlex.join(command))
        if consent is False and evidence is Evidence.CERTAIN:
            return verdict._replace(final=True)
        if consent is False:
            self.pipe.tell(f"{way_out}; still watching")
        elif consent and (fault := self._restart(command)):
            return verdict._replace(detail=f"{evidence}; {fault}", final=True, hint="see --kubelet-restart-command")
        return verdict

    def _look_for_evidence(self, kubelet: Kubelet) -> Evidence | None:
        if self.clock.monotonic() - self._checked > RECHECK_SECONDS:
            self._evidence = _evidence(kubelet)
            self._checked = self.clock.monotonic()
        return self._evidence

    def _has_consent(self, command: str) -> bool | None:
        if self._consent is None and not self._has_asked:
            self._has_asked = True
            self.pipe.ask(f"No old container runs. Restart the kubelet with `{command}`?")
        elif self._consent is None:
            # The answer is acted on at the next look, which shows whether an old container has started meanwhile.
            self._consent = self.pipe.answer()
            return None
        return self._consent

    def _restart(self, command: tuple[str, ...]) -> str | None:
        """Restarts the kubelet, and returns what went wrong, if anything."""
        self._has_acted = True
        self.pipe.tell(f"restarting the kubelet: {shlex.join(command)}")
        try:
            # No pipe is given to it, since a kubelet started by a plain script would hold that open for good.
            code = subprocess.run(command, stdin=subprocess.DEVNULL, timeout=RESTART_SECONDS).returncode
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"`{shlex.join(command)}` failed: {error}"
        return f"`{shlex.join(command)}` exited with code {code}" if code else None


def _evidence(kubelet: Kubelet) -> Evidence | None:
    from manifestctl.status.certificates import has_expired

    is_ready = apiserver_source_ready(kubelet)
    if is_ready is False and has_expired(kubelet.kubeconfig, time.time()):
        return Evidence.CERTAIN
    if is_ready or ((server := server_version(kubelet)) and not server.trouble):
        return None
    return Evidence.CERTAIN if is_ready is False else Evidence.LIKELY
