"""What happens when the API server changes.

1. A config that it reloads is only written (`reload.py`).
2. The plan is refused if the server would not find the cluster's data, if it drops a key that the data needs, if its
   keys do not fit the other servers', or if it is the last of several that serves. No rollback drops such a key.
3. Another minor release cannot be undone by restoring files, so a snapshot of etcd is saved first.
4. On SIGTERM the old server closes its listener and finishes its requests. It then waits for watches, which never
   end, and no new server starts in that time. So it is killed once it is quiet, or soon in any case. Where others
   serve, nobody waits for it, and its requests get longer.
5. The new server has to serve each of the node's kubeconfigs that the old one served.
6. The controller-manager and the scheduler end if they lose their leases meanwhile, and are brought back.
"""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from manifestctl.components.api_server import ApiServer
from manifestctl.components.controllers import ControllerManager, Scheduler
from manifestctl.findings import Finding
from manifestctl.kubelet.manifest_set import PodAction
from manifestctl.node import proc
from manifestctl.node.cri import Container, PodInstance
from manifestctl.node.discovery.address import is_this_node
from manifestctl.node.etcd import EtcdUnavailable, etcd_of_api_server
from manifestctl.node.health.activity import api_activity
from manifestctl.node.kube_api.client import read_kubeconfig
from manifestctl.node.kube_api.users import ApiUser, api_users, try_users
from manifestctl.node.sockets import listeners, port_owner
from manifestctl.pod.command_line import read_command_line
from manifestctl.pod.containers import grace_seconds
from manifestctl.rules import kube_vip
from manifestctl.status.checks.catalog import CHECKS, IDENTITY_RULE
from manifestctl.status.checks.sample import SYSTEM_NAMESPACE
from manifestctl.writing.model import Effect, FileChange, Method, Verdict
from manifestctl.writing.observer import PodObserver
from manifestctl.writing.safeguards import shared_keys
from manifestctl.writing.safeguards.base import (
    Assessment,
    Clearance,
    GuardContext,
    Obstacle,
    judge_activity,
    restart_of,
    version_hazards,
)
from manifestctl.writing.safeguards.encryption import cut_off_data
from manifestctl.writing.safeguards.reload import ReloadSafeguard
from manifestctl.writing.safeguards.snapshots import EtcdSnapshot
from manifestctl.writing.timing import DRAIN_SECONDS, SHARED_DRAIN_SECONDS

GAP_SECONDS = {Method.EXCHANGE: 2, Method.RENAME: 13}
START_SECONDS = 5
# A server without requests still moves a few bytes for its timers and its log.
QUIET_BYTES, QUIET_SECONDS = 1024, 0.5
BALANCER_ADVICE = (
    "a load balancer that does not retry fails new connections until its health check notices; from the next change on,"
    " --shutdown-delay-duration=10s with --shutdown-watch-termination-grace-period=1s prevents that"
)


class ApiServerSafeguard(ReloadSafeguard):
    kind, title = ApiServer, "the API server"
    avoids_rescan = True
    # When the old server was last seen to move data, and how many bytes it had moved by then.
    _last_traffic = (0.0, -math.inf)

    def findings(self) -> list[Finding]:
        found, peers = [*self._data_left_behind(), *cut_off_data(self.workspace, self.change)], self.workspace.peers
        if self.old and self.new and peers and shared_keys.RULE not in self.workspace.policy.ignore:
            unshared = shared_keys.unshared_keys(self.old, self.new, peers)
            found += [one._replace(severity="warning") if self.is_down else one for one in unshared]
        return found

    def assess_stop(self) -> Assessment:
        others = self.workspace.peers.others if self.old and self.workspace.peers and not self.change.reloads else []
        if not others:
            return Assessment([])
        down = "".join(f"; {server} is down ({server.trouble})" for server in others if server.trouble)
        if serving := [str(server) for server in others if not server.trouble]:
            return Assessment(
                [f"this stops one of {len(others) + 1} API servers, and {', '.join(serving)} can serve{down}"]
            )
        return Assessment([f"no other of the {len(others) + 1} API servers can serve{down}"], not self.is_down)

    @property
    def _is_relieved(self) -> bool:
        """Whether other servers take the requests meanwhile. They do not if the cluster's address leads only here."""
        peers, node, old = self.workspace.peers, self.workspace.node, self.old
        if not (peers and node and old and old.address) or all(server.trouble for server in peers.others):
            return False
        admins = filter(None, map(read_kubeconfig, node.admin_kubeconfigs))
        is_only_way = any(one.host == old.setting("advertise-address") and one.port == old.port for one in admins)
        return not (is_only_way or self._held_addresses)

    @cached_property
    def _held_addresses(self) -> list[str]:
        """The virtual addresses that kube-vip has on this node."""
        pods = (file.pod for file in self.workspace.manifests().running.values())
        return [address for pod in pods for _, address in kube_vip.virtual_addresses(pod) if is_this_node(address)]

    def confirm(self, context: GuardContext, verdict: Verdict, had_quorum: bool) -> Verdict:
        if self.new and self.workspace.peers:
            shared_keys.publish_keys(self.new, self.workspace.peers)
        return verdict

    def _data_left_behind(self) -> Iterator[Finding]:
        """This must not go live even for a moment: a kubelet that sees an empty cluster deletes its pods."""
        old, new, policy = self.old, self.new, self.workspace.policy
        if not (old and new and self.workspace.site.is_live) or IDENTITY_RULE in policy.ignore:
            return
        # A rehearsal tries the way to this node's own etcd, which may be about to change too. It has none to another.
        is_external = bool(self.workspace.peers and not self.workspace.peers.own_member)
        if (old.etcd_prefix, old.etcd_servers) == (new.etcd_prefix, new.etcd_servers) and not is_external:
            return
        if (found := _holds_cluster(new)) or (held := _holds_cluster(old)) is False:
            return
        if found is None and (self.is_down or (old.etcd_prefix == new.etcd_prefix and not (is_external and held))):
            return
        state = "cannot be asked for a" if found is None else "has no"
        message = f"etcd at {', '.join(new.etcd_servers)} {state} cluster under {new.etcd_prefix}"
        field = new.field_of("etcd-servers" if old.etcd_prefix == new.etcd_prefix else "etcd-prefix")
        yield Finding(IDENTITY_RULE, "error", message, field, CHECKS[IDENTITY_RULE].fix, CHECKS[IDENTITY_RULE].loss)

    def clients(self) -> list[FileChange]:
        if not self.new or self.change.reloads:
            return []
        return list(filter(None, (restart_of(self.workspace, kind) for kind in (ControllerManager, Scheduler))))

    def hazards(self, has_run: bool = True) -> Iterator[str]:
        """A change of encryption is none, since its snapshot would keep secrets as they were before it."""
        return version_hazards(self.old, self.new, has_run)

    def rollback_objections(self, has_run: bool, has_served: bool) -> Iterator[str]:
        yield from self.hazards(has_run)
        for finding in cut_off_data(self.workspace, self.change.reversed(), has_served):
            yield f"going back would cut off stored data: {finding.message}"

    def snapshot(self) -> EtcdSnapshot | None:
        return EtcdSnapshot(self.workspace, etcd_of_api_server(self.old), lambda: self.is_down) if self.old else None

    def measured(self) -> Effect | None:
        restarts = (effect for effect in self.change.effects if effect.action is PodAction.RESTART)
        return next((effect for effect in restarts if ApiServer.of(effect.old)), None)

    def cost(self) -> Iterator[str]:
        yield self.expected_outage()
        yield from self.cost_to_clients()

    def cost_to_clients(self) -> Iterator[str]:
        if self._held_addresses and self.workspace.peers and self.workspace.peers.others:
            held = f"kube-vip holds {self._held_addresses[0]} on this node, so requests fail until it moves"
            yield f"{held}; `manifestctl restart kube-vip` hands it over first"
        elif self._is_relieved and self.old and self.old.setting("shutdown-delay-duration") in ("", "0", "0s"):
            yield BALANCER_ADVICE
        if self.clients() and self.workspace.options.wait:
            yield "a controller-manager or scheduler that loses its lease meanwhile is brought back, in about 15 s more"

    def expected_outage(self, reason: str = "") -> str:
        assert self.old
        seconds, grace, asked = self.linger_seconds, grace_seconds(self.old.pod), self.old.orderly_end
        if seconds < grace:
            when = "once it is quiet, at most " if self._is_hurried else ""
            reason += f"the old one is ended {when}{seconds:g} s after its listener has closed (--drain)"
            reason += f", although its manifest asks for an orderly end with {asked}" if asked else ""
        elif asked and self.workspace.options.drain is None:
            reason += f"the old one gets up to {grace} s to end, since its manifest has {asked}; --drain shortens that"
        else:
            reason += f"the old one is left to the kubelet, which ends it after up to {grace} s"
        total = min(seconds, grace) + GAP_SECONDS[self.change.method] + START_SECONDS
        return f"expected outage: about {total:.0f} s for this node's API server, more if it starts slowly; {reason}"

    @cached_property
    def linger_seconds(self) -> float:
        options = self.workspace.options
        if not (self.old and options.wait):
            return math.inf
        if options.drain is not None:
            return options.drain
        if self.old.orderly_end:
            return math.inf
        return SHARED_DRAIN_SECONDS if self._is_relieved else DRAIN_SECONDS

    def has_stopped_serving(self, container: Container, is_cut_off: bool) -> bool:
        if not self.old or container.name != self.old.line.container["name"]:
            return False
        # What runs may be older than the manifest.
        line = read_command_line((), {"command": container.argv}) if container.argv else None
        running = ApiServer(self.old.pod, line) if line else self.old
        if self.workspace.options.drain is None and any(running.orderly_flags()):
            return False
        # Without etcd it may never get as far as closing its listener.
        if is_cut_off or running.port is None:
            return is_cut_off
        # A load balancer may have the same port on another address.
        host = running.address[0] if running.address else ""
        if container.pid:
            return port_owner(container, running.port, host) == "nobody"
        return bool(self.old.pod["spec"].get("hostNetwork")) and not listeners(running.port, host)

    @property
    def _is_hurried(self) -> bool:
        return self.workspace.options.drain is None and self.linger_seconds == DRAIN_SECONDS

    def has_finished(self, container: Container) -> bool:
        if not self._is_hurried or (moved := proc.bytes_moved(container.pid)) is None:
            return False
        if moved - self._last_traffic[1] > QUIET_BYTES:
            self._last_traffic = time.monotonic(), moved
        return time.monotonic() - self._last_traffic[0] >= QUIET_SECONDS

    def working(self, observer: PodObserver) -> set[str]:
        if not (self.old and self.old.address):
            return set()
        return {access.user.kubeconfig for access in try_users(self._users, self.old.address) if not access.fault}

    def check(self, context: GuardContext, instance: PodInstance) -> Obstacle | Clearance:
        if not (self.new and self.new.address):
            return Clearance()
        accesses = try_users(self._users, self.new.address)
        required = [access for access in accesses if access.user.kubeconfig in context.worked]
        in_use = [access for access in accesses if not (access.user.is_admin or access.may_be_foreign)]
        if not required and all(access.fault for access in accesses):
            return judge_activity(api_activity(in_use), has_worked=False)
        verdict = judge_activity(api_activity(required), has_worked=True)
        if isinstance(verdict, Clearance) and (fault := api_activity(in_use).detail):
            return Clearance(f"as before the change, {fault}")
        return verdict

    @cached_property
    def _users(self) -> list[ApiUser]:
        node, pods = self.workspace.node, (file.pod for file in self.workspace.manifests().running.values())
        return api_users(node, pods) if node else []


def _holds_cluster(server: ApiServer) -> bool | None:
    """Returns None where etcd cannot be asked."""
    with suppress(EtcdUnavailable), etcd_of_api_server(server) as etcd:
        return bool(etcd.values(f"{server.etcd_prefix}{SYSTEM_NAMESPACE}".encode()))
    return None
