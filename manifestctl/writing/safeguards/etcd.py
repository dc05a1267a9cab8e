"""What happens when etcd changes.

1. The plan is refused if it starts the member without its data, if its quota is below that data's size, or if the
   members that are left would have no quorum, or cannot be asked while this one works.
2. The rehearsal runs the new member alone (`Etcd.isolated`), with a sample of its data and a scratch API server.
3. Another minor release or data directory cannot be undone by restoring files, so a snapshot is saved first.
4. A leader hands over to the member that is furthest ahead.
5. An API server that has no other etcd stops first and starts last. Without etcd it hangs instead of refusing, and the
   kubelet waits for it twice, 34 s each time, before it starts the new member.
6. The new member has to catch up with the others. If its quota has grown, its NOSPACE alarm is disarmed.
7. If it fails, it is rolled back, unless step 3 applied.
"""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from manifestctl.components.api_server import ApiServer
from manifestctl.components.etcd import DATA_FLAGS, Etcd, size_text
from manifestctl.findings import Finding
from manifestctl.node.cri import RuntimeUnavailable
from manifestctl.node.etcd import EtcdClient, EtcdCluster, EtcdUnavailable, etcd_of_member
from manifestctl.status.checks.catalog import QUOTA_RULE
from manifestctl.status.etcd_data import WAY_OUT, damage_in, starts_empty
from manifestctl.store.outcomes import Outcome
from manifestctl.store.revisions import History
from manifestctl.writing.model import Effect, FileChange, Verdict
from manifestctl.writing.safeguards.api_server import ApiServerSafeguard
from manifestctl.writing.safeguards.base import Assessment, GuardContext, Safeguard, Tell, restart_of, version_hazards
from manifestctl.writing.safeguards.snapshots import EtcdSnapshot
from manifestctl.writing.timing import PROBE_SECONDS, UNPROVEN_SECONDS

DATA_MOVED = "etcd-data-moved"
ONE_AT_A_TIME = "check that the others are healthy, and change one node at a time"
ONLY_MEMBER = "this stops etcd: as the only member it takes quorum and the API with it"


class EtcdSafeguard(Safeguard[Etcd]):
    kind, title = Etcd, "etcd"
    delays_kubelet = True
    _has_disarmed = False

    def findings(self) -> list[Finding]:
        return [*self._data_in_pod(), *self._data_gone(), *self._quota_below_size()]

    def _quota_below_size(self) -> list[Finding]:
        """Its alarm would stop the writes of every member, and outlast a rollback."""
        old, new, site = self.old, self.new, self.workspace.site
        if not (old and new and new.quota and site.is_live) or QUOTA_RULE in self.workspace.policy.ignore:
            return []
        if old.quota and new.quota >= old.quota:
            return []
        try:
            with self._client(old) as etcd:
                size = etcd.status().size
        except EtcdUnavailable:
            size = _size_on_disk(old)
        if size < new.quota:
            return []
        message = f"the quota of {size_text(new.quota)} is below the database's size, {size_text(size)}"
        fix = "choose a larger one, or compact and defragment first"
        effect = "etcd raises NOSPACE, and refuses every write until that is disarmed"
        return [Finding(QUOTA_RULE, "error", message, new.field_of("quota-backend-bytes"), fix, effect)]

    def _data_in_pod(self) -> list[Finding]:
        """The rule `etcd-data-moved` covers data that is on the host. Any other goes with its pod."""
        folder = self.old and self.old.folder("data-dir")
        if not (self.old and folder and self.workspace.site.is_live) or DATA_MOVED in self.workspace.policy.ignore:
            return []
        mount = self.old.mounts.covering(folder)
        if (mount and "emptyDir" not in mount.volume) or not self._is_running():
            return []
        message = f"etcd keeps its data in {folder} inside the pod, which this replaces"
        fix = "save a snapshot, restore it to a folder of the host, and mount that"
        return [Finding(DATA_MOVED, "error", message, fix=fix, effect="etcd starts without its data")]

    def _data_gone(self) -> list[Finding]:
        """It takes a member that has had data: a first start has none either, and a crash loop gets no worse."""
        old, new, workspace = self.old, self.new, self.workspace
        if not (new and workspace.site.is_live and starts_empty(new)) or DATA_MOVED in workspace.policy.ignore:
            return []
        if old:
            had_data = old.host_folder("data-dir") == new.host_folder("data-dir") and self._is_running()
        else:
            revisions = History(workspace.store, self.change.name).revisions()
            had_data = any(one.sha256 and one.outcome not in (Outcome.FAILED, Outcome.ROLLED_BACK) for one in revisions)
        message = f"etcd's data is gone from {new.host_folder('data-dir')}"
        effect = "it founds an empty cluster, and the kubelets that see that delete their pods"
        return [Finding(DATA_MOVED, "error", message, new.field_of("data-dir"), WAY_OUT, effect)] if had_data else []

    def assess_stop(self) -> Assessment:
        if not self.old:
            return Assessment([])
        if not self.workspace.site.is_live:
            return Assessment([_by_manifest(self.old)])
        try:
            with self._client(self.old) as etcd:
                cluster = etcd.cluster()
        except EtcdUnavailable as error:
            if not self._is_running():
                return Assessment(["this etcd member is not running, so stopping it costs no quorum"])
            return Assessment([f"the cluster could not be asked ({error})", _by_manifest(self.old)], not self.is_down)
        # The API server goes down with the only member that it knows.
        server, restart = self._api_server(), self._api_restart
        is_needed = (
            restart and server and server.uses_only(self.old) and cluster.others and not cluster.would_lose_quorum
        )
        api = ApiServerSafeguard(self.workspace, restart).assess_stop() if restart and is_needed else Assessment([])
        return Assessment([_describe(cluster), *api.notices], cluster.would_lose_quorum or api.is_harmful)

    def hazards(self, has_run: bool = True, places: Sequence[str] = DATA_FLAGS) -> Iterator[str]:
        yield from version_hazards(self.old, self.new, has_run)
        if self.old and self.new and any(_place(self.old, name) != _place(self.new, name) for name in places):
            yield "etcd's data directory has changed, and the two may hold different data"

    def rollback_objections(self, has_run: bool, has_served: bool) -> Iterator[str]:
        """A log in a new place holds nobody's writes before the member has served, and the old one is still there."""
        return self.hazards(has_run, DATA_FLAGS if has_served else ["data-dir"])

    def snapshot(self) -> EtcdSnapshot | None:
        return EtcdSnapshot(self.workspace, self._client(self.old), lambda: self.is_down) if self.old else None

    def before_stop(self, tell: Tell) -> bool:
        if not (self.old and self.workspace.site.is_live):
            return False
        with self._client(self.old) as etcd:
            try:
                cluster = etcd.cluster()
            except EtcdUnavailable:
                return False
            if cluster.own.leader == cluster.own.id and cluster.healthy:
                successor = max(cluster.healthy, key=lambda voter: voter.applied).member
                try:
                    etcd.move_leader(successor.id)
                    tell(f"the etcd member {successor} leads now")
                except EtcdUnavailable as error:
                    tell(f"leadership could not be handed to {successor}, so there will be an election ({error})")
        return cluster.is_voting

    def dependent(self) -> FileChange | None:
        server = self._api_server()
        is_useless = server and self.old and self.new and (server.uses_only(self.old) or server.uses_only(self.new))
        return self._api_restart if is_useless else None

    def clients(self) -> list[FileChange]:
        restart = self._api_restart
        return ApiServerSafeguard(self.workspace, restart).clients() if restart and self.new else []

    def is_only_source_for(self, dependent: FileChange) -> bool:
        server = ApiServer.of(dependent.effects[0].old)
        return bool(server and self.old and server.uses_only(self.old))

    def cost(self) -> Iterator[str]:
        if self._lifts_quota:
            yield "if this member has raised NOSPACE, that alarm is disarmed"
        if self.change.pauses:
            server = ApiServerSafeguard(self.workspace, self.change.pauses)
            yield server.expected_outage("it has no other etcd, so it is stopped first and started last; ")
            yield from server.cost_to_clients()
            return
        yield from super().cost()
        # An API server that knows several members turns to the others.
        used = self._api_server()
        if not (used and self.old) or used.uses_only(self.old) or len(used.etcd_servers) < 2:
            yield "where the API goes down with etcd, the kubelet can take over 2 minutes to start the new pod"

    def measured(self) -> Effect | None:
        return self._api_restart.effects[0] if self._api_restart else None

    def assist_start(self, context: GuardContext) -> None:
        """The alarm is kept in the data. etcd raises it again at the next write if there is still no room."""
        if not (self.new and self._lifts_quota) or self._has_disarmed:
            return
        with suppress(EtcdUnavailable), self._client(self.new) as etcd:
            status = etcd.status()
            for alarm in etcd.alarms() if status.size < (self.new.quota or math.inf) else ():
                if (alarm.member, alarm.name) == (status.id, "NOSPACE"):
                    etcd.disarm(alarm)
                    context.tell("its NOSPACE alarm is disarmed")
            self._has_disarmed = True

    @property
    def _lifts_quota(self) -> bool:
        return bool(self.old and self.new and self.old.quota and (self.new.quota or math.inf) > self.old.quota)

    def confirm(self, context: GuardContext, verdict: Verdict, had_quorum: bool) -> Verdict:
        if not self.new:
            return verdict
        timeout, clock = self.workspace.options.timeout, context.observer.node.clock
        deadline = clock.monotonic() + (timeout if had_quorum else min(timeout, UNPROVEN_SECONDS))
        with self._client(self.new) as etcd:
            while True:
                try:
                    lag = etcd.lag()
                except EtcdUnavailable as error:
                    # One that could be asked before has to answer again.
                    if not had_quorum:
                        unseen = f"{verdict.detail}, but whether it has caught up could not be asked ({error})"
                        return verdict._replace(detail=unseen)
                    lag = str(error)
                if lag is None or clock.monotonic() >= deadline:
                    break
                context.tell("waiting for the etcd member to catch up")
                context.require_ownership()
                clock.sleep(PROBE_SECONDS)
        if lag is None:
            return verdict._replace(detail=f"{verdict.detail}, and the member has caught up")
        return Verdict(Outcome.FAILED if had_quorum else Outcome.UNKNOWN, f"the etcd member has not caught up: {lag}")

    def explain(self, failure: Verdict) -> Verdict:
        if not damage_in(failure.log):
            return failure
        detail = f"{failure.detail}. Its data is damaged, which no change to its manifest mends"
        return failure._replace(detail=detail, hint="manifestctl doctor gives the way back")

    @cached_property
    def _api_restart(self) -> FileChange | None:
        return restart_of(self.workspace, ApiServer)

    def _api_server(self) -> ApiServer | None:
        restart = self._api_restart
        return ApiServer.of(restart.effects[0].old, self.workspace.policy.host.read) if restart else None

    def _client(self, member: Etcd) -> EtcdClient:
        return etcd_of_member(member, self._api_server())

    def _is_running(self) -> bool:
        """A member that does not answer us may still vote, so only the runtime can tell."""
        if node := self.workspace.node:
            with suppress(RuntimeUnavailable):
                pods = (effect.pod for effect in self.change.effects if Etcd.of(effect.old))
                return any(instance.is_running for instance in node.instances(*pods))
        return True


def _size_on_disk(member: Etcd) -> int:
    with suppress(OSError):
        return os.path.getsize(f"{member.host_path('data-dir')}/member/snap/db")
    return 0


def _place(member: Etcd, name: str) -> object:
    """Identifies where the data or the log lies. A folder that is unknown goes by all that could decide it."""
    if folder := member.folder(name):
        return member.mounts.host_path(folder) or f"container:{folder}"
    written = member.line_with_variables.flag("config-file" if member.has_config else name)
    return written and written.value, [mount.source for mount in member.mounts.all()]


def _describe(cluster: EtcdCluster) -> str:
    if not cluster.others:
        return ONLY_MEMBER
    if not cluster.is_voting:
        return "this etcd member is part of no quorum now, so stopping it costs none"
    count, healthy = len(cluster.others) + 1, len(cluster.healthy)
    down = "".join(f"; {voter.member} is down ({voter.trouble})" for voter in cluster.others if voter.trouble)
    if cluster.would_lose_quorum:
        left = f"it needs {cluster.majority} of its {count} members, and {healthy} would be left"
        return f"etcd would lose quorum: {left}{down}"
    leads = "; it hands over leadership first" if cluster.own.leader == cluster.own.id else ""
    return f"this stops one of {count} etcd members, and {healthy} healthy ones keep quorum{down}{leads}"


def _by_manifest(member: Etcd) -> str:
    if (count := len(member.initial_members)) > 1:
        return f"this stops one of at least {count} etcd members, and quorum needs a majority: {ONE_AT_A_TIME}"
    return f"{ONLY_MEMBER}; with more, {ONE_AT_A_TIME}"
