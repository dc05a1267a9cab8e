"""Holds a new control-plane pod to what worked before the change, once its probes pass."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from manifestctl.checking.file import read_manifest
from manifestctl.checking.names import contents
from manifestctl.findings import Json
from manifestctl.node.components import api_server_address, elected_program
from manifestctl.node.cri import Generation, Runtime
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.health.services import Service, ServiceState, api_service, elected_service
from manifestctl.node.kube_api.users import ApiUser, api_users, try_users
from manifestctl.store.outcomes import Outcome
from manifestctl.writing.commit import observer_of
from manifestctl.writing.model import FileChange, Workspace
from manifestctl.writing.observer import PodObserver


class Obstacle(NamedTuple):
    """Why the pod does not count as working yet. `outcome` applies if it lasts, and soon if it `is_refusal`."""

    detail: str
    outcome: Outcome
    is_refusal: bool = False


class Clearance(NamedTuple):
    """Nothing speaks against the pod. `remark` goes into the verdict, and `is_proven` allows it to be `healthy`."""

    remark: str = ""
    is_proven: bool = True
    has_lease: bool = False


def working_before(workspace: Workspace, changes: Iterable[FileChange], runtime: Runtime) -> frozenset[str]:
    """Returns the kubeconfigs that work against the old API server, and the old pods' programs that work."""
    worked: set[str] = set()
    for change in changes:
        old = next((effect.old for effect in change.effects if effect.old), {})
        if not (old and change.starting):
            continue
        observer = observer_of(workspace, change, runtime, frozenset())
        if address := api_server_address(old):
            accesses = try_users(_users(workspace, observer.kubelet), address)
            worked.update(access.user.kubeconfig for access in accesses if not access.fault)
        if (program := elected_program(old)) and (generation := observer.old_generation()):
            service = elected_service(program, generation, observer.kubelet, observer.clock.time())
            if service.state in (ServiceState.WORKING, ServiceState.STANDBY):
                worked.add(program.name)
    return frozenset(worked)


class ServiceCheck:
    """`worked` comes from `working_before`. What did not work before is never a reason to roll back."""

    def __init__(self, workspace: Workspace, observer: PodObserver, pod: Json, worked: Collection[str]) -> None:
        self.observer, self.worked = observer, worked
        self._address, self._program = api_server_address(pod), elected_program(pod)
        self._users = _users(workspace, observer.kubelet) if self._address else []
        self._first_renewal: float | None = None

    def __call__(self, generation: Generation) -> Obstacle | Clearance:
        if self._address:
            return self._check_api_server()
        if self._program:
            service = elected_service(self._program, generation, self.observer.kubelet, self.observer.clock.time())
            return _judge(self._with_renewal_seen(service, generation), self._program.name in self.worked)
        return Clearance()

    def _check_api_server(self) -> Obstacle | Clearance:
        accesses = try_users(self._users, self._address)
        required = [access for access in accesses if access.user.kubeconfig in self.worked]
        in_use = [access for access in accesses if not (access.user.is_admin or access.may_be_foreign)]
        if not required and all(access.fault for access in accesses):
            return _judge(api_service(in_use), has_worked=False)
        verdict = _judge(api_service(required), has_worked=True)
        if isinstance(verdict, Clearance) and (fault := api_service(in_use).detail):
            return Clearance(f"as before the change, {fault}")
        return verdict

    def _with_renewal_seen(self, service: Service, generation: Generation) -> Service:
        """Believes in another leader only once it has renewed its lease, whatever its clock says."""
        lease = service.lease
        if lease is None or not lease.host or lease.is_of(generation.sandbox):
            return service
        if self._first_renewal is None:
            self._first_renewal = lease.renewed
        if lease.renewed == self._first_renewal:
            return Service(ServiceState.AWAITING_LEASE, f"it has not taken the lease that {lease.host} held")
        return Service(ServiceState.STANDBY, lease.host)


def _judge(service: Service, has_worked: bool) -> Obstacle | Clearance:
    blame = Outcome.FAILED if has_worked else Outcome.UNKNOWN
    match service.state:
        case ServiceState.WORKING:
            return Clearance("it leads", has_lease=True) if service.lease else Clearance()
        case ServiceState.STANDBY:
            return Clearance(f"it was seen only on standby, as {service.detail} leads")
        case ServiceState.REFUSED:
            return Obstacle(service.detail, blame, is_refusal=True)
        case ServiceState.AWAITING_LEASE | ServiceState.UNANSWERED:
            return Obstacle(service.detail, blame)
        case ServiceState.NO_API_SERVER:
            if has_worked:
                return Obstacle(service.detail, Outcome.UNKNOWN)
            return Clearance(f"it was not seen to work, since {service.detail}", is_proven=False)
        case ServiceState.UNSEEN:
            return Clearance(f"it was not seen to lead, since {service.detail}", is_proven=False)


def _users(workspace: Workspace, kubelet: Kubelet) -> list[ApiUser]:
    manifests = (read_manifest(content, workspace.policy) for _, content in contents(workspace.site.directory))
    return api_users(kubelet, [manifest.pod for manifest in manifests if manifest.verdict == "accepted"])
