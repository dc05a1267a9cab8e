"""A client for etcd's v3 API. On a live cluster it writes only below /manifestctl/."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple, TypeVar
from urllib.parse import urlsplit

from manifestctl.components.api_server import ApiServer
from manifestctl.components.component import Component
from manifestctl.components.etcd import Etcd
from manifestctl.errors import ManifestctlError
from manifestctl.node.kube_api.client import ApiUnreachable, api_get, connection_to
from manifestctl.node.rpc import CallFailed, Channel, Tls

Answer = TypeVar("Answer")
CALL_SECONDS = 3.0
WRITE_SECONDS = 8.0
PAGE_SECONDS = 30.0
# A slow disk is no reason to give up.
SNAPSHOT_SECONDS, SLOWEST_BYTES_PER_SECOND = 120.0, 2 << 20
PAGE_KEYS, PAGE_VALUES, PAGE_BYTES = 1000, 16, 1 << 20
# etcd's own authentication answers so to a certificate that is no user's, or one without the right.
REFUSED_IDENTITY = ("PERMISSION_DENIED", "UNAUTHENTICATED", "INVALID_ARGUMENT", "FAILED_PRECONDITION")
NO_ANSWER = ("UNAVAILABLE", "DEADLINE_EXCEEDED")
ALARMS = {1: "NOSPACE", 2: "CORRUPT"}
DISARM = 2


class EtcdUnavailable(ManifestctlError):
    """etcd did not answer, or refused. `code` is the gRPC status."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code

    @property
    def is_full(self) -> bool:
        """Whether an alarm keeps everyone from writing."""
        return self.code in ("RESOURCE_EXHAUSTED", "DATA_LOSS")


class Member(NamedTuple):
    """A member that has never started has no name and no client URLs."""

    id: int
    name: str
    urls: tuple[str, ...]
    is_learner: bool = False

    def __str__(self) -> str:
        return self.name or f"{self.id:x}"


class MemberStatus(NamedTuple):
    """`leader` is 0 where the member knows none. `committed` and `applied` are positions in the raft log."""

    id: int
    leader: int
    committed: int
    applied: int
    size: int
    is_learner: bool = False
    version: str = ""


class Alarm(NamedTuple):
    member: int
    kind: int

    @property
    def name(self) -> str:
        return ALARMS.get(self.kind, f"alarm {self.kind}")


class Voter(NamedTuple):
    """`trouble` says why the member cannot be counted on. It has a `status` if it answers."""

    member: Member
    trouble: str | None = None
    status: MemberStatus | None = None

    @property
    def applied(self) -> int:
        return self.status.applied if self.status else 0


class EtcdCluster(NamedTuple):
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


class PeerPort(NamedTuple):
    """Where a member listens to the others, and an identity that it accepts there."""

    urls: Sequence[str]
    identity: Tls


class EtcdClient:
    """Talks to the first of `urls` that answers, as the first of `identities` that it accepts.

    Every method raises EtcdUnavailable where there is no answer.
    """

    def __init__(self, urls: Sequence[str], identities: Sequence[Tls] = (), peer: PeerPort | None = None) -> None:
        self.urls, self.identities, self._peer = tuple(urls), tuple(identities), peer
        self._channels = [(url, channel) for url in urls for channel in _channels(url, identities)]

    def __enter__(self) -> "EtcdClient":
        return self

    def __exit__(self, *_: object) -> None:
        for _url, channel in self._channels:
            channel.close()

    def at(self, member: Member) -> "EtcdClient":
        """Returns a client for another member of the same cluster."""
        return EtcdClient(member.urls, self.identities)

    def members(self) -> list[Member]:
        """Lists the members as this one knows them, which needs no quorum."""
        try:
            answer = self._call("Cluster/MemberList", "Empty", "EtcdMembers")
        except EtcdUnavailable as error:
            # A learner refuses this call, but gives the same list to its peers.
            if error.code == "DEADLINE_EXCEEDED" or not (self._peer and (members := _members_at(self._peer))):
                raise
            return members
        return [Member(one.id, one.name, tuple(one.urls), one.is_learner) for one in answer.members]

    def status(self) -> MemberStatus:
        answer = self._call("Maintenance/Status", "Empty", "EtcdStatus")
        return MemberStatus(answer.header.member_id, *(getattr(answer, field) for field in MemberStatus._fields[1:]))

    @property
    def url(self) -> str:
        """The one that answered last."""
        return self._channels[0][0]

    def revision(self) -> int:
        return int(self._call("Maintenance/Status", "Empty", "EtcdStatus").header.revision)

    def cluster(self) -> EtcdCluster:
        """Asks every member that votes. Only this one has to answer."""
        own, voters = self.status(), [member for member in self.members() if not member.is_learner]
        with ThreadPoolExecutor() as pool:
            others = pool.map(self.ask, (member for member in voters if member.id != own.id))
            is_voting = any(member.id == own.id for member in voters) and self.read_fault() is None
            return EtcdCluster(own, is_voting, list(others))

    def lag(self) -> str | None:
        """Says why the member has not caught up. Returns None once it has."""
        own, members = self.status(), self.members()
        if not own.leader:
            return "it knows no leader"
        if not own.is_learner:
            return self.read_fault()
        # A learner answers no linearizable read.
        for leader in (member for member in members if member.id == own.leader):
            with self.at(leader) as other, suppress(EtcdUnavailable):
                behind = other.status().committed - self.status().applied
                return f"it is {behind} entries behind the leader" if behind > 0 else None
        return "its leader does not answer"

    def read_fault(self) -> str | None:
        """Says why a linearizable read fails, which a member answers only with a quorum and once it has caught up."""
        try:
            self._call("KV/Range", "EtcdRange", "EtcdPage", key=b"health")
        except EtcdUnavailable as error:
            # With etcd's own authentication on, even the refusal has gone through the quorum.
            return None if error.code == "PERMISSION_DENIED" else str(error)
        return None

    def ask(self, member: Member) -> Voter:
        if not member.urls:
            return Voter(member, "it has never started")
        with self.at(member) as other:
            try:
                status = other.status()
            except EtcdUnavailable as error:
                return Voter(member, str(error))
            if status.id != member.id:
                return Voter(member, f"another member answers at {member.urls[0]}")
            return Voter(member, None if member.is_learner else other.read_fault(), status)

    def alarms(self) -> list[Alarm]:
        """Lists those of all members. Any one stops the writes of the whole cluster."""
        answer = self._call("Maintenance/Alarm", "EtcdAlarmQuery", "EtcdAlarms")
        return [Alarm(one.member_id, one.alarm) for one in answer.alarms]

    def disarm(self, alarm: Alarm) -> None:
        fields = {"action": DISARM, "member_id": alarm.member, "alarm": alarm.kind}
        self._call("Maintenance/Alarm", "EtcdAlarmQuery", "EtcdAlarms", **fields)

    def page(self, key: bytes, most: int = 0, is_local: bool = False) -> Any:
        """Reads one key, or the first `most` that begin with it. What `is_local` needs no quorum, and may be behind."""
        query = {"key": key, "end": _end_of(key) if most else b"", "limit": most, "is_local": is_local}
        return self._call("KV/Range", "EtcdRange", "EtcdPage", **query)

    def values(self, key: bytes, most: int = 0, is_local: bool = False) -> dict[bytes, bytes]:
        return {entry.key: entry.value for entry in self.page(key, most, is_local).entries}

    def put(self, key: bytes, value: bytes, lease: int = 0) -> None:
        self._call("KV/Put", "EtcdPut", "Empty", WRITE_SECONDS, key=key, value=value, lease=lease)

    def grant_lease(self, seconds: int) -> int:
        return int(self._call("Lease/LeaseGrant", "EtcdGrant", "EtcdLease", WRITE_SECONDS, seconds=seconds).id)

    def renew_lease(self, lease: int) -> None:
        self._call("Lease/LeaseKeepAlive", "EtcdLeaseName", "Empty", id=lease)

    def revoke_lease(self, lease: int) -> None:
        self._call("Lease/LeaseRevoke", "EtcdLeaseName", "Empty", id=lease)

    def move_leader(self, successor: int) -> None:
        """Returns once `successor` leads. Only the leader takes this request."""
        self._call("Maintenance/MoveLeader", "EtcdSuccessor", "Empty", id=successor)

    def snapshot(self, file: BinaryIO, size: int, progress: Callable[[int, int], None]) -> None:
        """Streams a snapshot into the file. `size` is from `status`, which has also found a member that answers."""

        def save(channel: Channel) -> None:
            file.seek(0)
            file.truncate()
            seconds = SNAPSHOT_SECONDS + size / SLOWEST_BYTES_PER_SECOND
            for chunk in channel.stream("/etcdserverpb.Maintenance/Snapshot", "EtcdChunk", seconds):
                file.write(chunk.blob)
                progress(file.tell(), size)

        self._try_each(save)

    def heads(self, prefix: bytes, size: int = 256) -> Iterator[tuple[bytes, bytes]]:
        """Yields each key under `prefix` with the first `size` bytes of its value.

        Each page is as of its own moment, since an earlier revision may be compacted away meanwhile. etcd cannot
        limit a page's bytes, and counts all keys to the end of a range. So the keys come first, then a few values.
        """

        def entries(**query: object) -> Any:
            return self._call("KV/Range", "EtcdRange", "EtcdPage", PAGE_SECONDS, **query).entries

        start, end, count = prefix or b"\0", _end_of(prefix), 1
        while keys := [entry.key for entry in entries(key=start, end=end, limit=PAGE_KEYS, keys_only=True)]:
            while keys:
                after, keys = keys[:count][-1] + b"\0", keys[count:]
                heads = [(one.key, one.value[:size], one.ByteSize()) for one in entries(key=start, end=after)]
                yield from (head[:2] for head in heads)
                largest = max((head[2] for head in heads), default=1)
                start, count = after, min(PAGE_BYTES // largest + 1, 2 * count, PAGE_VALUES)

    def _call(self, method: str, request: str, answer: str, timeout: float = CALL_SECONDS, /, **fields: object) -> Any:
        return self._try_each(
            lambda channel: channel.call(f"/etcdserverpb.{method}", request, answer, timeout, **fields)
        )

    def _try_each(self, attempt: Callable[[Channel], Answer]) -> Answer:
        """Goes through the URLs and identities, and tries the one that works first from then on."""
        failures, silent, channels = [], set[str](), self._channels
        for index, (url, channel) in enumerate(channels):
            if url in silent:
                continue
            try:
                result = attempt(channel)
            except CallFailed as error:
                if error.code not in (*NO_ANSWER, *REFUSED_IDENTITY):
                    raise _explained(error, url) from None
                failures.append(_explained(error, url))
                if error.code == "DEADLINE_EXCEEDED":
                    silent.add(url)
                continue
            self._channels = [channels[index], *channels[:index], *channels[index + 1 :]]
            return result
        # A refusal says more than a silence.
        failures.sort(key=lambda failure: (failure.code != "PERMISSION_DENIED", failure.code in NO_ANSWER))
        raise failures[0] if failures else EtcdUnavailable("no client URL of etcd is known")


def _end_of(prefix: bytes) -> bytes:
    """Returns the first key after all that begin with `prefix`."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1]) if stem else b"\0"


def etcd_of_api_server(server: ApiServer, urls: Sequence[str] = ()) -> EtcdClient:
    """Returns a client that reaches its main etcd, or the one at `urls`, as the server does."""
    return EtcdClient(urls or server.etcd_servers, list(filter(any, [_api_server_identity(server)])))


def etcd_of_member(member: Etcd, server: ApiServer | None = None) -> EtcdClient:
    """Returns a client for one member. Its own certificates are not always good for that, so the server's are tried."""
    identities = [_identity(member, "trusted-ca-file", f"{side}key-file", f"{side}cert-file") for side in ("", "peer-")]
    identities += [_api_server_identity(server)] if server else []
    # kubeadm leaves a client's certificate beside the member's own.
    beside = os.path.join(os.path.dirname(member.host_path("cert-file")), "healthcheck-client")
    if (key := member.read(f"{beside}.key")) and (certificate := member.read(f"{beside}.crt")):
        identities.append(identities[0]._replace(key=key, certificate=certificate))
    peer = PeerPort(member.peer_urls, _identity(member, "peer-trusted-ca-file", "peer-key-file", "peer-cert-file"))
    return EtcdClient(member.client_urls, list(dict.fromkeys(filter(any, identities))), peer)


def _api_server_identity(server: ApiServer) -> Tls:
    return _identity(server, "etcd-cafile", "etcd-keyfile", "etcd-certfile")


def _identity(component: Component, *settings: str) -> Tls:
    authority, key, certificate = (component.file(name) or None for name in settings)
    # gRPC takes a key and a certificate only together.
    return Tls(authority, key, certificate) if key and certificate else Tls(authority)


def _members_at(peer: PeerPort) -> list[Member] | None:
    for url in peer.urls:
        with suppress(ApiUnreachable, ValueError, KeyError, TypeError, OSError):
            listed = json.loads(api_get(connection_to(url, *peer.identity), "/members", CALL_SECONDS).body)
            return [
                Member(one["id"], one.get("name", ""), tuple(one.get("clientURLs") or ()), one.get("isLearner", False))
                for one in listed
            ]
    return None


def _channels(url: str, identities: Sequence[Tls]) -> list[Channel]:
    try:
        parts = urlsplit(url if "://" in url else f"//{url}")
    except ValueError:
        return []
    target = f"unix:{parts.netloc}{parts.path}" if parts.scheme.startswith("unix") else parts.netloc
    if parts.scheme in ("https", "unixs") or (not parts.scheme and identities):
        return [Channel(target, identity) for identity in identities or [Tls()]]
    return [Channel(target)]


def _explained(error: CallFailed, url: str) -> EtcdUnavailable:
    reason = str(error)
    if error.code == "DEADLINE_EXCEEDED":
        reason = "it does not answer in time"
    elif "Connection refused" in reason:
        reason = "nothing listens there"
    elif error.code == "UNAVAILABLE":
        reason = reason.rpartition("last error: ")[2].removeprefix("UNKNOWN: ").removeprefix("UNAVAILABLE: ")
    return EtcdUnavailable(f"etcd at {url}: {reason}", error.code)
