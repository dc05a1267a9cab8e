"""How the control plane stands on all nodes: etcd's members, the API servers, and who is changing one."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from manifestctl.node.etcd import Alarm, EtcdUnavailable, Voter
from manifestctl.node.peers import Peers, Server
from manifestctl.node.turns import Change


class MemberState(NamedTuple):
    """`size` and `quota` are in bytes, and None where they are unknown."""

    name: str
    trouble: str | None
    is_leader: bool = False
    is_learner: bool = False
    size: int | None = None
    quota: int | None = None
    alarms: tuple[str, ...] = ()
    version: str = ""


class ClusterState(NamedTuple):
    members: list[MemberState]
    servers: list[Server]
    change: Change | None = None

    @property
    def troubles(self) -> list[str]:
        members = (f"the etcd member {one.name} is down ({one.trouble})" for one in self.members if one.trouble)
        return [*members, *(f"the API server on {one} is down ({one.trouble})" for one in self.servers if one.trouble)]


def cluster_state(peers: Peers) -> ClusterState:
    """It only reads."""
    with peers.etcd() as etcd, ThreadPoolExecutor() as pool:
        servers = pool.submit(lambda: peers.servers)
        answers = list(pool.map(etcd.ask, peers.members))
        alarms, change = list[Alarm](), None
        # Both need a quorum, and would wait for one.
        with suppress(EtcdUnavailable):
            if not all(answer.trouble for answer in answers):
                alarms, change = etcd.alarms(), next((one.change for one in peers.turns().read().queue), None)
        return ClusterState([_member(answer, alarms, peers) for answer in answers], servers.result(), change)


def _member(answer: Voter, alarms: list[Alarm], peers: Peers) -> MemberState:
    member, status, own = answer.member, answer.status, peers.own_member
    settings = dict(peers.mirror_members) | ({own.setting("name") or "": own} if own else {})
    state = MemberState(
        str(member),
        answer.trouble,
        is_learner=member.is_learner,
        quota=settings[member.name].quota if member.name in settings else None,
        alarms=tuple(alarm.name for alarm in alarms if alarm.member == member.id),
    )
    return (
        state._replace(is_leader=status.leader == member.id, size=status.size, version=status.version)
        if status
        else state
    )
