"""Holds an API server's keys against the other servers': what one writes or issues, the others must read or accept.

A server shows its keys for tokens to whoever asks. It shows nothing of its keys for encryption, so after a change each
node puts digests of them into etcd. They count for as long as that server has neither restarted nor reloaded.
"""

import base64
import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress

from manifestctl.components.api_server import ENCRYPTION, ApiServer
from manifestctl.errors import ManifestctlError
from manifestctl.findings import Finding
from manifestctl.node.kube_api.client import ApiRequest
from manifestctl.node.kube_api.queries import METRICS_SECONDS
from manifestctl.node.peers import Peers, Server
from manifestctl.rules.encryption_keys import KeyRing, read_key_ring, unreadable

RULE = "key-not-shared"
RECORDS = "/manifestctl/keys/"
# When the process started, and when it last took up a new encryption config.
STAMPS = re.compile(
    rb'^(?:process_start_time_seconds|apiserver_encryption_config_controller_automatic_reload_last\w+\{.*"success".*\})'
    rb" (\S+)$",
    re.MULTILINE,
)
SIGNING_KEY, ISSUER, PUBLIC_KEYS = (f"service-account-{name}" for name in ("signing-key-file", "issuer", "key-file"))
UNREADABLE = "that server can no longer list what the other has written"
REFUSED = "a pod's requests get 401 whenever they reach the other server"


def unshared_keys(old: ApiServer, new: ApiServer, peers: Peers) -> Iterator[Finding]:
    for find, flag, effect in ((_encryption_faults, ENCRYPTION, UNREADABLE), (_token_faults, SIGNING_KEY, REFUSED)):
        for message, fix in find(old, new, peers):
            yield Finding(RULE, "error", message, new.field_of(flag), fix, effect)


def publish_keys(server: ApiServer, peers: Peers) -> None:
    """Records what the running server has been seen to load. Without a record, the others only refuse more."""
    own = next((one for one in peers.servers if one.is_own), None)
    if own and peers.others and (ring := read_key_ring(server.file(ENCRYPTION))):
        with suppress(ManifestctlError), peers.etcd() as etcd:
            record = {"stamp": _stamp(own, peers), "keys": ring.digests()}
            etcd.put(f"{RECORDS}{own.node}".encode(), json.dumps(record).encode())


def _ring_of(server: ApiServer) -> KeyRing | None:
    """Has digests in place of its secrets, as the other nodes' rings do."""
    ring = read_key_ring(server.file(ENCRYPTION)) if server.line.flag(ENCRYPTION) else KeyRing()
    return ring and KeyRing.of_digests(ring.digests())


def _stamp(server: Server, peers: Peers) -> list[str]:
    answer = peers.ask(server, ApiRequest("/metrics"), METRICS_SECONDS)
    if not (found := STAMPS.findall(answer.body)):
        raise ManifestctlError(f"its metrics answer {answer.status}")
    return sorted(map(bytes.decode, found))


def _held_by(server: Server, peers: Peers) -> KeyRing:
    """Raises ManifestctlError where that is not known."""
    if server.trouble:
        raise ManifestctlError(f"it is down ({server.trouble})", "bring it back first")
    with peers.etcd() as etcd, suppress(ValueError, KeyError, TypeError):
        for stored in etcd.values(f"{RECORDS}{server.node}".encode()).values():
            if (record := json.loads(stored))["stamp"] == _stamp(server, peers):
                return KeyRing.of_digests(record["keys"])
    if server.settings and not server.settings.line.flag(ENCRYPTION):
        return KeyRing()
    hint = f"run `manifestctl restart kube-apiserver` on {server}, which records them"
    raise ManifestctlError("it was last started or reloaded without manifestctl", hint)


def _encryption_faults(old: ApiServer, new: ApiServer, peers: Peers) -> Iterator[tuple[str, str]]:
    before, after = _ring_of(old), _ring_of(new)
    if not (before and after) or (before.writes_like(after) and not before.has_more_than(after)):
        return
    for server in peers.others:
        try:
            theirs = _held_by(server, peers)
        except ManifestctlError as error:
            yield f"the encryption keys of the API server on {server} are not known: {error}", error.hint
            continue
        # What does not fit already is not this change's doing, and the change may be a step of its repair.
        for resource, key in sorted(unreadable(after, theirs) - unreadable(before, theirs)):
            fix = "first add it below the one that writes, on every node"
            yield f"{resource} would be written with {key}, which the API server on {server} lacks", fix
        for resource, key in sorted(unreadable(theirs, after) - unreadable(theirs, before)):
            fix = "first make another one the first on every node, and store the objects anew"
            yield f"this drops {key}, with which the API server on {server} still writes {resource}", fix


def _token_faults(old: ApiServer, new: ApiServer, peers: Peers) -> Iterator[tuple[str, str]]:
    """That this server accepts the tokens of the others is a cluster check, for which they have to be up."""
    from manifestctl.components.pem import public_half

    key, issuer = public_half(new.file(SIGNING_KEY) or b""), (new.items(ISSUER) or [])[:1]
    is_new_key = key is not None and key != public_half(old.file(SIGNING_KEY) or b"")
    is_new_issuer = issuer != (old.items(ISSUER) or [])[:1]
    drops = not _accepted(old) <= _accepted(new)
    for server in peers.others if is_new_key or is_new_issuer or drops else ():
        if server.trouble:
            yield f"the token keys of the API server on {server} are not known: it is down", "bring it back first"
            continue
        if key and is_new_key and (lack := _lack_of_key(server, key, peers)):
            yield f"the API server on {server} {lack}", f"first add it as a further --{PUBLIC_KEYS} on every node"
        theirs = server.settings and server.settings.items(ISSUER)
        if is_new_issuer and theirs and not {*issuer} <= {*theirs}:
            yield (
                f"the API server on {server} lacks the issuer {issuer[0]}",
                f"first add it as a second --{ISSUER} on every node",
            )


def _accepted(server: ApiServer) -> set[object]:
    from manifestctl.components.pem import public_keys

    files = (server.read(server.mounts.host_path(path)) for path in server.items(PUBLIC_KEYS) or ())
    return {*(key for file in files for key in public_keys(file or b"")), *(server.items(ISSUER) or ())}


def _lack_of_key(server: Server, key: bytes, peers: Peers) -> str | None:
    """Kubernetes names a key by the digest of its public half."""
    try:
        listed = peers.ask(server, ApiRequest("/openid/v1/jwks", accept="*/*")).json().get("keys")
    except ManifestctlError:
        listed = None
    if listed is None:
        return "does not show its token keys, and may lack the new signing key"
    name = base64.urlsafe_b64encode(hashlib.sha256(key).digest()).rstrip(b"=").decode()
    return None if any(one.get("kid") == name for one in listed) else "lacks the new signing key"
