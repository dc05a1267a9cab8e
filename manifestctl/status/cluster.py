"""How the control plane stands on all nodes: etcd's members, the API servers, and who is changing one."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from manifestctl.findings import Finding
from manifestctl.node.etcd import Alarm, EtcdUnavailable, Voter
from manifestctl.node.peers import Peers, Server
from manifestctl.node.turns import Change
from manifestctl.status.checks.catalog import ETCD_RECIPES, PLACE

LOOK_THERE = "run manifestctl doctor there, and change nothing else until it is back"
REGAIN_QUORUM = f'bring the other members back. If they are lost, follow "Restore three nodes": see {ETCD_RECIPES}'


class MemberState(NamedTuple):
    """`size` and `quota` are in bytes, and None where they are unknown."""

    name: str
    trouble: str | None
    is_own: bool = False
    is_leader: bool = False
    is_learner: bool = False
    size: int | None = None
    quota: int | None = None
    alarms: tuple[str, ...] = ()
    version: str = ""
    knows_leader: bool = False

    @property
    def answers(self) -> bool:
        return self.size is not None


class ClusterState(NamedTuple):
    members: list[MemberState]
    servers: list[Server]
    change: Change | None = None

    @property
    def is_whole(self) -> bool:
        return not any(one.trouble for one in self._parts)

    @property
    def works_here(self) -> bool:
        return any(one.is_own and not one.trouble for one in self._parts)

    @property
    def lacks_quorum(self) -> bool:
        """Only a member that answers can tell. One that we do not reach may still vote."""
        answering = [one for one in self._voters if one.answers]
        return (
            len(self._voters) > 1 and bool(answering) and all(one.trouble and not one.knows_leader for one in answering)
        )

    @property
    def _voters(self) -> list[MemberState]:
        return [member for member in self.members if not member.is_learner]

    @property
    def _parts(self) -> list[MemberState | Server]:
        return [*self.members, *self.servers]

    def findings(self) -> Iterator[Finding]:
        """Warns of the other nodes' trouble. That of this node's own pods is reported with them."""
        voters = self._voters
        down = [member for member in voters if member.trouble]
        spare = len(voters) - len(down) - (len(voters) // 2 + 1)
        if self.lacks_quorum:
            gone = _listed((one.name, one.trouble) for one in down if not one.answers)
            message = f"etcd has no quorum of its {len(voters)} members{f'; down: {gone}' if gone else ''}"
            yield Finding("redundancy-lost", "error", message, fix=REGAIN_QUORUM, effect="the API is down", path=PLACE)
        elif any(not member.is_own for member in down):
            names = _listed((one.name, one.trouble) for one in down)
            message = f"{len(down)} of {len(voters)} etcd members are down: {names}"
            effect = f"etcd can lose {spare or 'no'} more" if spare >= 0 else ""
            yield Finding("redundancy-lost", "warning", message, fix=LOOK_THERE, effect=effect, path=PLACE)
        silent = [server for server in self.servers if server.trouble]
        if any(not server.is_own for server in silent):
            names = _listed((one, one.trouble) for one in silent)
            message = f"{len(silent)} of {len(self.servers)} API servers are down: {names}"
            yield Finding("redundancy-lost", "warning", message, fix=LOOK_THERE, path=PLACE)
        for what, versions in (
            ("API servers", [(one, one.version) for one in self.servers if one.version]),
            ("etcd members", [(one.name, one.version) for one in self.members if one.version]),
        ):
            if len({tuple(version.split(".")[:2]) for _, version in versions}) > 1:
                message = f"the {what} are of different minor releases: {_listed(versions)}"
                yield Finding("version-skew", "warning", message, fix="finish the upgrade on every node", path=PLACE)


def _listed(pairs: Iterable[tuple[object, object]]) -> str:
    return ", ".join(f"{name} ({fact})" for name, fact in pairs)


def cluster_state(peers: Peers) -> ClusterState:
    """It only reads."""
    with peers.etcd() as etcd, ThreadPoolExecutor() as pool:
        servers = pool.submit(lambda: peers.servers)
        answers = list(pool.map(etcd.ask, sorted(peers.members, key=str)))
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
        is_own=own is not None and member.name == own.setting("name"),
        is_learner=member.is_learner,
        quota=settings[member.name].quota if member.name in settings else None,
        alarms=tuple(alarm.name for alarm in alarms if alarm.member == member.id),
    )
    if not status:
        return state
    return state._replace(
        is_leader=status.leader == member.id, size=status.size, version=status.version, knows_leader=bool(status.leader)
    )
