"""A client for etcd's v3 API. It writes no key."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import urlsplit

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


class Etcd:
    """Talks to the first of `urls` that answers, as the first of `identities` that it accepts.

    Every method raises EtcdUnavailable where there is no answer.
    """

    def __init__(self, urls: Sequence[str], identities: Sequence[Tls] = ()) -> None:
        self.urls, self.identities = tuple(urls), tuple(identities)
        self._channels = [(url, channel) for url in urls for channel in _channels(url, identities)]

    def __enter__(self) -> "Etcd":
        return self

    def __exit__(self, *_: object) -> None:
        for _url, channel in self._channels:
            channel.close()

    def at(self, member: Member) -> "Etcd":
        """Returns a client for another member of the same cluster."""
        return Etcd(member.urls, self.identities)

    def members(self) -> list[Member]:
        """Lists the members as this one knows them, which needs no quorum."""
        answer = self._call("Cluster/MemberList", "Empty", "EtcdMembers")
        return [Member(one.id, one.name, tuple(one.urls), one.is_learner) for one in answer.members]

    def status(self) -> MemberStatus:
        answer = self._call("Maintenance/Status", "Empty", "EtcdStatus")
        return MemberStatus(answer.header.member_id, answer.leader, answer.committed, answer.applied, answer.size)

    def require_current(self) -> None:
        """Makes a linearizable read, which a member answers only with a quorum and once it has caught up."""
        try:
            self._call("KV/Range", "EtcdRange", "EtcdPage", key=b"health")
        except EtcdUnavailable as error:
            # With etcd's own authentication on, even the refusal has gone through the quorum.
            if error.code != "PERMISSION_DENIED":
                raise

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
