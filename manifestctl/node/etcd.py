"""A client for etcd's v3 API. It writes no key."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import urlsplit

from manifestctl.components.api_server import ApiServer
from manifestctl.components.component import Component
from manifestctl.components.etcd import Etcd
from manifestctl.errors import ManifestctlError
from manifestctl.node.rpc import CallFailed, Channel, Tls

CALL_SECONDS = 3.0
PAGE_SECONDS = 30.0
SNAPSHOT_SECONDS = 600.0
PAGE_KEYS = 500
DIGEST_BYTES = hashlib.sha256().digest_size


class EtcdUnavailable(ManifestctlError):
    """etcd did not answer, or refused. `code` is the gRPC status."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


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


class Voter(NamedTuple):
    """`trouble` says why the member cannot be counted on, and `applied` is how far it has come in the raft log."""

    member: Member
    trouble: str | None = None
    applied: int = 0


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


class EtcdClient:
    """Talks to the first of `urls` that answers, as the first of `identities` that it accepts.

    Every method raises EtcdUnavailable where there is no answer.
    """

    def __init__(self, urls: Sequence[str], identities: Sequence[Tls] = ()) -> None:
        self.urls, self.identities = tuple(urls), tuple(identities)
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
        answer = self._call("Cluster/MemberList", "Empty", "EtcdMembers")
        return [Member(one.id, one.name, tuple(one.urls), one.is_learner) for one in answer.members]

    def status(self) -> MemberStatus:
        answer = self._call("Maintenance/Status", "Empty", "EtcdStatus")
        return MemberStatus(answer.header.member_id, answer.leader, answer.committed, answer.applied, answer.size)

    def cluster(self) -> EtcdCluster:
        """Asks every member that votes. Only this one has to answer."""
        own, voters = self.status(), [member for member in self.members() if not member.is_learner]
        with ThreadPoolExecutor() as pool:
            others = pool.map(self._ask_voter, (member for member in voters if member.id != own.id))
            is_voting = any(member.id == own.id for member in voters) and self.read_fault() is None
            return EtcdCluster(own, is_voting, list(others))

    def lag(self) -> str | None:
        """Says why the member has not caught up. Returns None once it has."""
        own, members = self.status(), self.members()
        if not own.leader:
            return "it knows no leader"
        if not any(member.id == own.id and member.is_learner for member in members):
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

    def _ask_voter(self, member: Member) -> Voter:
        if not member.urls:
            return Voter(member, "it has never started")
        with self.at(member) as other:
            try:
                status = other.status()
            except EtcdUnavailable as error:
                return Voter(member, str(error))
            if status.id != member.id:
                return Voter(member, f"another member answers at {member.urls[0]}")
            return Voter(member, other.read_fault(), status.applied)

    def move_leader(self, successor: int) -> None:
        """Returns once `successor` leads. Only the leader takes this request."""
        self._call("Maintenance/MoveLeader", "EtcdSuccessor", "Empty", id=successor)

    def snapshot(self, file: BinaryIO) -> None:
        """Writes what `etcdutl snapshot restore` reads: the database, then its SHA-256, which is checked here."""
        self.status()
        url, channel = self._channels[0]
        digest, tail = hashlib.sha256(), b""
        try:
            for chunk in channel.stream("/etcdserverpb.Maintenance/Snapshot", "EtcdChunk", SNAPSHOT_SECONDS):
                file.write(chunk.blob)
                tail += chunk.blob
                digest.update(tail[:-DIGEST_BYTES])
                tail = tail[-DIGEST_BYTES:]
        except CallFailed as error:
            raise _explained(error, url) from None
        if digest.digest() != tail:
            raise EtcdUnavailable(f"the snapshot from etcd at {url} does not match its checksum")

    def heads(self, prefix: bytes, size: int = 256) -> Iterator[tuple[bytes, bytes]]:
        """Yields each key under `prefix` with the first `size` bytes of its value, all as of one revision."""
        stem = prefix.rstrip(b"\xff")
        end = stem[:-1] + bytes([stem[-1] + 1]) if stem else b"\0"
        key, revision, limit = prefix or b"\0", 0, PAGE_KEYS
        while True:
            query = {"key": key, "end": end, "limit": limit, "revision": revision}
            try:
                page = self._call("KV/Range", "EtcdRange", "EtcdPage", PAGE_SECONDS, **query)
            except EtcdUnavailable as error:
                if error.code != "RESOURCE_EXHAUSTED" or limit == 1:
                    raise
                # The values are too large for so many in one message.
                limit = max(limit // 8, 1)
                continue
            yield from ((entry.key, entry.value[:size]) for entry in page.entries)
            if not page.more:
                return
            key, revision = page.entries[-1].key + b"\0", revision or page.header.revision

    def _call(self, method: str, request: str, answer: str, timeout: float = CALL_SECONDS, /, **fields: object) -> Any:
        failures = []
        for index, (url, channel) in enumerate(self._channels):
            try:
                result = channel.call(f"/etcdserverpb.{method}", request, answer, timeout, **fields)
            except CallFailed as error:
                if error.code not in ("UNAVAILABLE", "DEADLINE_EXCEEDED"):
                    raise _explained(error, url) from None
                failures.append(_explained(error, url))
                continue
            self._channels.insert(0, self._channels.pop(index))
            return result
        raise failures[0] if failures else EtcdUnavailable("no client URL of etcd is known")


def etcd_of_api_server(server: ApiServer) -> EtcdClient:
    """Returns a client that reaches etcd as the server does."""
    return EtcdClient(server.etcd_servers, list(filter(any, [_api_server_identity(server)])))


def etcd_of_member(member: Etcd, server: ApiServer | None = None) -> EtcdClient:
    """Returns a client for one member. Its own certificates are not always good for that, so the server's are tried."""
    identities = [_identity(member, "trusted-ca-file", f"{side}key-file", f"{side}cert-file") for side in ("", "peer-")]
    identities += [_api_server_identity(server)] if server else []
    return EtcdClient(member.client_urls, list(dict.fromkeys(filter(any, identities))))


def _api_server_identity(server: ApiServer) -> Tls:
    return _identity(server, "etcd-cafile", "etcd-keyfile", "etcd-certfile")


def _identity(component: Component, *settings: str) -> Tls:
    authority, key, certificate = (component.file(name) or None for name in settings)
    # gRPC takes a key and a certificate only together.
    return Tls(authority, key, certificate) if key and certificate else Tls(authority)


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
