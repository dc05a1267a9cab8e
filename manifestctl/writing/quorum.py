"""Keeps an etcd cluster's quorum while one of its members is stopped."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from manifestctl.findings import Json
from manifestctl.node.cri import Generation, Runtime, RuntimeUnavailable
from manifestctl.node.etcd import Etcd, EtcdUnavailable, Member, MemberStatus
from manifestctl.node.etcd_access import etcd_of_member
from manifestctl.pod.command_line import programs_of
from manifestctl.writing.effects import api_server_restart
from manifestctl.writing.model import Effect, FileChange, Transaction, Workspace

ONE_AT_A_TIME = "check that the others are healthy, and change one node at a time"


class Voter(NamedTuple):
    """`trouble` says why the member cannot be counted on, and `applied` is how far it has come in the raft log."""

    member: Member
    trouble: str = ""
    applied: int = 0


class Cluster(NamedTuple):
    """A cluster as one of its members sees it. `is_voting` tells whether that one is part of a quorum now."""

    own: MemberStatus
    is_voting: bool
    others: Sequence[Voter]

    @property
    def healthy(self) -> list[Voter]:
        return [voter for voter in self.others if not voter.trouble]

    @property
    def majority(self) -> int:
        return (len(self.others) + 1) // 2 + 1

    @property
    def would_lose_quorum(self) -> bool:
        """A lone member is left out, since there is no other way to change it."""
        return self.is_voting and bool(self.others) and len(self.healthy) < self.majority


def member_client(workspace: Workspace, pod: Json) -> Etcd:
    """Returns a client for the etcd member that the pod runs."""
    api_server = api_server_restart(workspace)
    return etcd_of_member(pod, api_server.effects[0].old if api_server else None)


def ask_cluster(etcd: Etcd) -> Cluster:
    """Asks every member. Raises EtcdUnavailable where the first does not answer."""
    own, members = etcd.status(), etcd.members()
    voters = [member for member in members if not member.is_learner]
    with ThreadPoolExecutor() as pool:
        others = pool.map(lambda member: _ask_voter(etcd, member), (one for one in voters if one.id != own.id))
        is_voting = any(member.id == own.id for member in voters) and not _trouble(etcd)
        return Cluster(own, is_voting, list(others))


def review_quorum(workspace: Workspace, transaction: Transaction) -> tuple[str, list[str]]:
    """Returns why the transaction must not stop its etcd members, or an empty string, and the notices about them."""
    notices = []
    for effect in (effect for effect in transaction.effects if "etcd" in programs_of(effect.old)):
        if not workspace.site.is_live:
            notices.append(_by_manifest(effect.old))
            continue
        try:
            with member_client(workspace, effect.old) as etcd:
                cluster = ask_cluster(etcd)
        except EtcdUnavailable as error:
            if _is_down(workspace, effect):
                notices.append("this etcd member is not running, so stopping it costs no quorum")
            else:
                notices += [f"the cluster could not be asked ({error})", _by_manifest(effect.old)]
            continue
        if cluster.would_lose_quorum and not workspace.options.force:
            return f"{_describe(cluster)}; only --force overrides that", []
        notices.append(_describe(cluster))
    return "", notices


def hand_over_leadership(workspace: Workspace, change: FileChange, tell: Callable[[str], None]) -> bool:
    """Has another member lead, if the change stops the leader. Returns whether it stops a member of a quorum."""
    pod = next((effect.old for effect in change.effects if "etcd" in programs_of(effect.old)), None)
    if pod is None or not workspace.site.is_live:
        return False
    with member_client(workspace, pod) as etcd:
        try:
            cluster = ask_cluster(etcd)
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


def lag(etcd: Etcd) -> str:
    """Says why a member has not caught up, or returns an empty string. Raises EtcdUnavailable if it does not answer."""
    own, members = etcd.status(), etcd.members()
    if not own.leader:
        return "it knows no leader"
    if not any(member.id == own.id and member.is_learner for member in members):
        return _trouble(etcd)
    # A learner answers no linearizable read.
    for leader in (member for member in members if member.id == own.leader):
        with etcd.at(leader) as other, suppress(EtcdUnavailable):
            behind = other.status().committed - etcd.status().applied
            return f"it is {behind} entries behind the leader" if behind > 0 else ""
    return "its leader does not answer"


def _is_down(workspace: Workspace, effect: Effect) -> bool:
    """A member that does not answer us may still vote, so only the runtime can tell."""
    if kubelet := workspace.site.owner:
        with Runtime.of(kubelet) as runtime, suppress(RuntimeUnavailable):
            sandboxes = runtime.sandboxes_of(effect.pod, kubelet.node_name)
            return not any(Generation(sandbox, runtime.containers(sandbox.id)).is_running for sandbox in sandboxes)
    return False


def _ask_voter(etcd: Etcd, member: Member) -> Voter:
    if not member.urls:
        return Voter(member, "it has never started")
    with etcd.at(member) as other:
        try:
            status = other.status()
        except EtcdUnavailable as error:
            return Voter(member, str(error))
        if status.id != member.id:
            return Voter(member, f"another member answers at {member.urls[0]}")
        return Voter(member, _trouble(other), status.applied)


def _trouble(etcd: Etcd) -> str:
    try:
        etcd.require_current()
    except EtcdUnavailable as error:
        return str(error)
    return ""


def _describe(cluster: Cluster) -> str:
    if not cluster.others:
        return "this stops etcd: as the only member it takes quorum and the API with it"
    if not cluster.is_voting:
        return "this etcd member is part of no quorum now, so stopping it costs none"
    count, healthy = len(cluster.others) + 1, len(cluster.healthy)
    down = "".join(f"; {voter.member} is down ({voter.trouble})" for voter in cluster.others if voter.trouble)
    if cluster.would_lose_quorum:
        left = f"it needs {cluster.majority} of its {count} members, and {healthy} would be left"
        return f"etcd would lose quorum: {left}{down}"
    leads = "; it hands over leadership first" if cluster.own.leader == cluster.own.id else ""
    return f"this stops one of {count} etcd members, and {healthy} healthy ones keep quorum{down}{leads}"


def _by_manifest(pod: Json) -> str:
    """The flag lists only the members that there were when this one joined, so one name proves no lone member."""
    peers = programs_of(pod)["etcd"].value("initial-cluster") or ""
    count = len({peer.partition("=")[0] for peer in peers.split(",")})
    if count > 1:
        return f"this stops one of at least {count} etcd members, and quorum needs a majority: {ONE_AT_A_TIME}"
    return f"this stops etcd: as the only member it takes quorum and the API with it; with more, {ONE_AT_A_TIME}"
