"""What happens when the controller-manager or the scheduler changes: it has to lead, or be seen on standby.

Either passes its probes whether or not it can reach the API server or take its lease.
"""

from collections.abc import Iterator

from manifestctl.components.controllers import ControllerManager, Elected, Scheduler
from manifestctl.node.cri import PodInstance
from manifestctl.node.health.activity import Activity, ActivityState, elected_activity
from manifestctl.writing.observer import PodObserver
from manifestctl.writing.safeguards.base import Clearance, GuardContext, Obstacle, Safeguard, judge_activity


class ElectedSafeguard(Safeguard[Elected]):
    _first_renewal: float | None = None

    def cost(self) -> Iterator[str]:
        yield from super().cost()
        peers = self.workspace.peers
        is_up = peers is not None and any(not server.trouble for server in peers.servers)
        waits = "if this one leads, its work waits until a lease is taken again, about 15 s by default"
        yield f"the API stays up; {waits}" if is_up else waits

    def working(self, observer: PodObserver) -> set[str]:
        if not (self.old and (instance := observer.old_instance())):
            return set()
        state = elected_activity(self.old, instance, observer.node).state
        return {self.old.program} if state in (ActivityState.WORKING, ActivityState.STANDBY) else set()

    def check(self, context: GuardContext, instance: PodInstance) -> Obstacle | Clearance:
        if not self.new:
            return Clearance()
        activity = self._with_renewal_seen(elected_activity(self.new, instance, context.observer.node), instance)
        return judge_activity(activity, self.new.program in context.worked)

    def _with_renewal_seen(self, activity: Activity, instance: PodInstance) -> Activity:
        """Believes in another leader only once it has renewed its lease, whatever its clock says."""
        lease = activity.lease
        if lease is None or not lease.host or lease.is_of(instance.sandbox):
            return activity
        if self._first_renewal is None:
            self._first_renewal = lease.renewed
        if lease.renewed == self._first_renewal:
            return Activity(ActivityState.AWAITING_LEASE, f"it has not taken the lease that {lease.host} held")
        return Activity(ActivityState.STANDBY, lease.host)


class ControllerManagerSafeguard(ElectedSafeguard):
    kind, title = ControllerManager, "the controller-manager"


class SchedulerSafeguard(ElectedSafeguard):
    kind, title = Scheduler, "the scheduler"
