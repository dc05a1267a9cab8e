"""Asks an etcd what cluster it holds, without an API server."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from manifestctl.components.api_server import ENCRYPTION, ApiServer
from manifestctl.node.etcd import EtcdClient
from manifestctl.rules import encryption_keys
from manifestctl.rules.encryption_keys import CutOff, KeyRing
from manifestctl.status.checks.model import Identity
from manifestctl.status.checks.sample import SYSTEM_NAMESPACE

COUNTED = {"node": "minions", "namespace": "namespaces", "pod": "pods", "secret": "secrets"}
# The API server publishes its client CA here.
AUTHORITIES = "configmaps/kube-system/extension-apiserver-authentication"
# Controllers and kubelets renew these every few seconds.
LEASES = ("leases/kube-system/", "leases/kube-node-lease/")
MEMBER_URLS = re.compile(rb"--advertise-client-urls=([\w:/.,\[\]-]+)")
PROTOBUF = b"k8s\0"
MOST_LISTED = 50


class Contents(NamedTuple):
    """`identity` is None, and `last_write` 0, where the objects that tell are absent or encrypted.

    `members` has the client URLs of each etcd that ran as a static pod. `unreadable` is the data that this node's API
    server has no key for, and `secrets` has one stored secret for each key in use.
    """

    keys: int
    counts: Mapping[str, int]
    identity: Identity | None
    last_write: float
    authorities: bytes
    members: tuple[tuple[str, ...], ...]
    unreadable: tuple[CutOff, ...]
    secrets: Mapping[bytes, bytes]

    def __repr__(self) -> str:
        return "Contents()"


def prefix_of(server: ApiServer | None) -> str:
    return server.etcd_prefix if server else f"{ApiServer.defaults['etcd-prefix']}/"


def read_contents(etcd: EtcdClient, server: ApiServer | None, pod_name: str) -> Contents:
    """`pod_name` is the name of etcd's static pod."""
    prefix = prefix_of(server)

    def values(key: str, most: int = 0) -> list[bytes]:
        return list(etcd.values(f"{prefix}{key}".encode(), most).values())

    leases = filter(None, (_decoded(value) for folder in LEASES for value in values(folder, MOST_LISTED)))
    members = filter(None, map(MEMBER_URLS.search, values(f"pods/kube-system/{pod_name}-", MOST_LISTED)))
    unreadable, secrets = _encrypted(etcd, server) if server else ((), {})
    return Contents(
        etcd.page(prefix.encode(), 1).count,
        {noun: etcd.page(f"{prefix}{folder}/".encode(), 1).count for noun, folder in COUNTED.items()},
        identity_in(etcd, server),
        max((lease.spec.renewed.value for lease in leases), default=0),
        b"".join(values(AUTHORITIES)).replace(b"-----BEGIN", b"\n-----BEGIN"),
        tuple(tuple(urls[1].decode().split(",")) for urls in members),
        unreadable,
        secrets,
    )


def identity_in(etcd: EtcdClient, server: ApiServer | None) -> Identity | None:
    stored = etcd.values(f"{prefix_of(server)}{SYSTEM_NAMESPACE}".encode(), is_local=True).values()
    namespace = next(filter(None, (_decoded(value, "StoredNamespace") for value in stored)), None)
    return namespace and Identity(namespace.metadata.uid, namespace.metadata.created.value)


def _decoded(value: bytes, kind: str = "StoredLease") -> Any:
    from manifestctl.node.messages import DecodeError, message

    with suppress(DecodeError):
        if value.startswith(PROTOBUF):
            return message(kind).FromString(message("StoredObject").FromString(value[len(PROTOBUF) :]).content)
    return None


def _encrypted(etcd: EtcdClient, server: ApiServer) -> tuple[tuple[CutOff, ...], dict[bytes, bytes]]:
    """A key's name does not prove that it is the same key, so the rehearsal gets a secret for each."""
    ring = encryption_keys.read_key_ring(server.file(ENCRYPTION)) if server.setting(ENCRYPTION) else KeyRing()
    examples: dict[bytes, bytes] = {}

    def stored() -> Iterator[tuple[str, bytes]]:
        for path, head in etcd.heads(server.etcd_prefix.encode(), encryption_keys.head_bytes(ring)):
            key, marker = (
                path.decode(errors="replace").removeprefix(server.etcd_prefix),
                encryption_keys.ENCRYPTED.match(head),
            )
            if marker and key.startswith("secrets/") and not marker[1].startswith(b"kms:"):
                examples.setdefault(marker[1], path)
            yield key, head

    # A config that cannot be read fails the rehearsal.
    unreadable = encryption_keys.cut_off(None, ring, stored()) if ring else []
    return tuple(unreadable), {key: value for path in examples.values() for key, value in etcd.values(path).items()}
