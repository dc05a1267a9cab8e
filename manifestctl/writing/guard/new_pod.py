"""Explains why the new pod has no sandbox or no container yet, and tells whether waiting can still help."""

from collections.abc import Callable, Sequence

from manifestctl.checking.hosts import NodeHost
from manifestctl.findings import Json
from manifestctl.node.cri import Generation, absent_images
from manifestctl.node.health.admission import admission_refusal
from manifestctl.node.health.judge import restart_policy
from manifestctl.node.logs.journal import kubelet_complaint
from manifestctl.rules.against_node import host_paths
from manifestctl.store.outcomes import Outcome
from manifestctl.writing.guard.verdict import Verdict
from manifestctl.writing.model import Effect
from manifestctl.writing.observer import PodObserver

# What the kubelet may need to notice that something has happened.
SLACK_SECONDS = 5.0
# Most pods have started by then, and are spared the reading of the kubelet's log.
QUIET_SECONDS = 2.0
# The kubelet lists the containers every second, and a busy one less often.
RELIST_SECONDS = 2.5
PULL_FAILURES = ("ErrImageNeverPull", "ImagePullBackOff", "InvalidImageName")


class NewPod:
    """In each method, `since` is when the kubelet was last told of the pod."""

    def __init__(self, observer: PodObserver, tell: Callable[[str], None]) -> None:
        self.observer, self.tell = observer, tell
        self._cleared_at = float("inf")

    def refusal(self, effect: Effect, since: float) -> str:
        return admission_refusal(self.observer.kubelet, effect.pod, since)

    def clear_ended_runs(self, pod: Json, old: Sequence[Generation]) -> bool:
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

    def without_container(self, effect: Effect, since: float, old: Sequence[Generation]) -> Verdict:
        complaint = self._complaint(effect, since)
        if "CrashLoopBackOff" in complaint:
            # The kubelet delays a container by up to 5 minutes, but only while an ended one with its uid is listed.
            self.tell("the kubelet holds earlier exits against the new pod; clearing their containers away")
            self._remove_ended(old)
        if absent := absent_images(effect.new, self.observer.runtime):
            self.tell(f"waiting for the image {absent[0]}")
            is_hopeless = any(failure in complaint for failure in PULL_FAILURES)
            return Verdict(Outcome.FAILED, f"the image {absent[0]} is not on the node{complaint}", is_hopeless)
        return Verdict(Outcome.FAILED, f"a container has not started{complaint}")

    def _remove_ended(self, old: Sequence[Generation]) -> None:
        for generation in old:
            if not generation.is_running and not generation.sandbox.ready:
                self.observer.runtime.remove_sandbox(generation.sandbox.id)
                self._cleared_at = self.observer.clock.monotonic()

    def _complaint(self, effect: Effect, since: float) -> str:
        complaint = kubelet_complaint(self.observer.kubelet, effect.pod, since)
        return complaint and f"; the kubelet says: {complaint}"
