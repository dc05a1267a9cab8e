"""Brings back the pods that have ended while the pod that they need was away, so that the control plane works again."""

from collections.abc import Callable, Collection

from manifestctl.node.health.judge import PodObservation, pod_health
from manifestctl.node.node import Node
from manifestctl.store.outcomes import Outcome
from manifestctl.writing.model import FileChange, Verdict, Workspace
from manifestctl.writing.observer import PodObserver
from manifestctl.writing.safeguards import safeguards_of
from manifestctl.writing.safeguards.base import Clearance, GuardContext
from manifestctl.writing.timing import UNPROVEN_SECONDS

POLL_SECONDS = 0.5


class Client:
    """One such pod. `restart` is the change that would restart it."""

    def __init__(self, workspace: Workspace, node: Node, restart: FileChange, worked: Collection[str]) -> None:
        self.restart, self._observer, self._worked = restart, PodObserver(node, restart), worked
        self._safeguard = safeguards_of(workspace, restart)[0]
        self.title = self._safeguard.title
        self.has_worked = self._safeguard.kind.program in worked
        self._since = self._observer.clock.monotonic()

    @property
    def needs_restart(self) -> bool:
        """Whether it has ended for want of the other pod, and the kubelet has not started it again."""
        instance = self._observer.old_instance()
        if instance is None or instance.is_running:
            return False
        seen = PodObservation(instance, self._observer.clock.time())
        return self.has_worked or pod_health(self.restart.effects[0].old, seen).worst.has_lost_lease

    def wait(
        self, tell: Callable[[str], None], require_ownership: Callable[[], None], is_restarted: bool
    ) -> Verdict | None:
        """Returns a verdict if it worked before the change, and does not come back."""
        clock = self._observer.clock
        context = GuardContext(self._observer, self._worked, tell, require_ownership)
        # Those that may never work share one wait.
        deadline = (clock.monotonic() if self.has_worked or is_restarted else self._since) + UNPROVEN_SECONDS
        while clock.monotonic() < deadline:
            require_ownership()
            instance = self._observer.old_instance()
            if not (instance and instance.is_running):
                trouble, is_hopeless = "it does not run", not is_restarted
            elif isinstance(answer := self._safeguard.check(context, instance), Clearance):
                return None
            else:
                trouble, is_hopeless = answer.detail, answer.is_refusal
            if is_hopeless and not self.has_worked:
                return None
            tell(f"waiting for {self.title} to work again")
            clock.sleep(POLL_SECONDS)
        if not self.has_worked:
            return None
        hint = f"manifestctl restart {self.restart.name} tries again"
        return Verdict(Outcome.UNKNOWN, f"{self.title} has not come back: {trouble}", True, hint=hint)
