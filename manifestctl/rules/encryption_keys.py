"""Finds stored data that a new encryption config could no longer read.

The API server begins each value that it encrypts with the provider and the key's name, so the first bytes of a value
tell which key it needs.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from manifestctl.document.document import Document
from manifestctl.document.source import Refused

PLAIN = ""
ENCRYPTED = re.compile(rb"k8s:enc:(\w+:v\d+:[^:]{1,200}):")
# Built-in resources are stored without their group. One that is not listed here is still checked.
GROUPS = {
    "": "configmaps endpoints events limitranges namespaces nodes persistentvolumeclaims persistentvolumes pods "
    "podtemplates replicationcontrollers resourcequotas secrets serviceaccounts services",
    "admissionregistration.k8s.io": "mutatingwebhookconfigurations validatingwebhookconfigurations "
    "mutatingadmissionpolicies mutatingadmissionpolicybindings validatingadmissionpolicies "
    "validatingadmissionpolicybindings",
    "apps": "controllerrevisions daemonsets deployments replicasets statefulsets",
    "autoscaling": "horizontalpodautoscalers",
    "batch": "cronjobs jobs",
    "certificates.k8s.io": "certificatesigningrequests clustertrustbundles podcertificaterequests",
    "coordination.k8s.io": "leasecandidates leases",
    "discovery.k8s.io": "endpointslices",
    "flowcontrol.apiserver.k8s.io": "flowschemas prioritylevelconfigurations",
    "internal.apiserver.k8s.io": "storageversions",
    "networking.k8s.io": "ingressclasses ingresses ipaddresses networkpolicies servicecidrs",
    "node.k8s.io": "runtimeclasses",
    "policy": "poddisruptionbudgets",
    "rbac.authorization.k8s.io": "clusterrolebindings clusterroles rolebindings roles",
    "resource.k8s.io": "deviceclasses devicetaintrules resourceclaims resourceclaimtemplates resourceslices",
    "scheduling.k8s.io": "priorityclasses",
    "storage.k8s.io": "csidrivers csinodes csistoragecapacities storageclasses volumeattachments "
    "volumeattributesclasses",
    "storagemigration.k8s.io": "storageversionmigrations",
}
GROUP_OF = {name: group for group, names in GROUPS.items() for name in names.split()}
FOLDERS = {
    "nodes": "minions",
    "replicationcontrollers": "controllers",
    "ingresses": "ingress",
    "services": "services/specs",
    "endpoints": "services/endpoints",
}
# The servers write these anew every few seconds, and they expire.
EXPIRING = ("masterleases", "peerserverleases")
# The group of a built-in resource that we do not know, and that no config names.
UNKNOWN_GROUP = "?"
RESOURCES = {folder: name for name, folder in FOLDERS.items()}

# For each marker that a value may begin with, the secrets that are tried on it. Keys may share a name.
Keys = dict[str, set[object]]


class Resource(NamedTuple):
    name: str
    group: str

    def __str__(self) -> str:
        return self.name if self.group in ("", UNKNOWN_GROUP) else f"{self.name}.{self.group}"


class CutOff(NamedTuple):
    """So many stored `objects` need the key `marker`, or are not encrypted where that is empty."""

    resource: Resource
    marker: str
    objects: int


class KeyRing:
    """The keys that one config offers for each resource. With no config, every resource is stored plain."""

    def __init__(self, config: Any = None) -> None:
        self.keys: dict[Resource, Keys] = {}
        for entry in config["resources"] if config else ():
            for name in entry["resources"]:
                keys = self.keys.setdefault(Resource(*name.partition(".")[::2]), {})
                for marker, secret in (pair for provider in entry["providers"] for pair in _keys_of(provider)):
                    keys.setdefault(marker, set()).add(secret)

    def of(self, resource: Resource) -> Keys:
        covering = (resource, Resource("*", resource.group), Resource("*", "*"))
        return next((self.keys[one] for one in covering if one in self.keys), {PLAIN: {None}})

    def digests(self) -> list[Any]:
        """Returns it as JSON, with a digest in place of each secret."""
        return [
            [*resource, [[marker, sorted(map(_digest, secrets))] for marker, secrets in keys.items()]]
            for resource, keys in self.keys.items()
        ]

    @classmethod
    def of_digests(cls, digests: list[Any]) -> "KeyRing":
        ring = cls()
        for name, group, keys in digests:
            ring.keys[Resource(name, group)] = {marker: {one or None for one in secrets} for marker, secrets in keys}
        return ring

    def writing_key(self, resource: Resource) -> tuple[str, set[object]]:
        return next(iter((self.of(resource) or KeyRing().of(resource)).items()))

    def writes_like(self, other: "KeyRing") -> bool:
        return all(self.writing_key(one) == other.writing_key(one) for one in {**self.keys, **other.keys})

    def has_more_than(self, other: "KeyRing") -> bool:
        return bool(losing_resources(self, other))


def _digest(secret: object) -> str:
    return "" if secret is None else hashlib.sha256(f"manifestctl {secret}".encode()).hexdigest()[:32]


def unreadable(writer: KeyRing, reader: KeyRing) -> set[tuple[str, str]]:
    """Pairs each resource that `reader` could not read from `writer` with the words for its key."""
    written = ((one, *writer.writing_key(one)) for one in {**writer.keys, **reader.keys})
    return {
        (str(resource), key_text(marker))
        for resource, marker, secrets in written
        if not secrets <= reader.of(resource).get(marker, set())
    }


def key_text(marker: str) -> str:
    provider, _, name = marker.replace(":v1:", ":", 1).replace(":v2:", ":", 1).partition(":")
    return f"the {provider} key {name}" if marker else "the identity provider"


def read_key_ring(content: bytes | None) -> KeyRing | None:
    """Returns None for a config that is absent or malformed."""
    try:
        return KeyRing(config) if content and (config := Document(content).value) else None
    except (Refused, AttributeError, KeyError, TypeError):
        return None


def losing_resources(old: KeyRing | None, new: KeyRing) -> list[Resource]:
    """Returns the resources, or wildcards, for which `new` lacks a key of `old`. An unknown `old` may have had any."""
    if old is None:
        return [Resource("*", "*")]
    return [one for one in {**old.keys, **new.keys} if any(_is_lost(marker, one, old, new) for marker in old.of(one))]


def folders_of(resources: Iterable[Resource]) -> list[str]:
    """Returns where those resources are stored, below etcd's prefix."""
    folders = set()
    for name, group in resources:
        if name == "*":
            return [""]
        if GROUP_OF.get(name) == group or (name not in GROUP_OF and _may_be_built_in(group)):
            folders.add(f"{FOLDERS.get(name, name)}/")
        if GROUP_OF.get(name) != group:
            folders.add(f"{group}/{name}/")
    return sorted(folders)


def head_bytes(*rings: KeyRing | None) -> int:
    """Returns how much of a value it takes to tell which key it needs."""
    return max((len(marker.encode()) for marker in _markers(rings)), default=0) + 256


def cut_off(old: KeyRing | None, new: KeyRing, stored: Iterable[tuple[str, bytes]]) -> list[CutOff]:
    """`stored` pairs each key below etcd's prefix with the first bytes of its value."""
    # A key's name may have colons, so the longest that fits is the one.
    known = [(f"k8s:enc:{marker}:".encode(), marker) for marker in sorted(_markers((old, new)), key=len, reverse=True)]
    counts: Counter[tuple[Resource, str]] = Counter()
    for key, head in stored:
        if resource := resource_at(key):
            marker = next((marker for start, marker in known if head.startswith(start)), None)
            if marker is None:
                marker = other[1].decode(errors="replace") if (other := ENCRYPTED.match(head)) else PLAIN
            counts[resource, marker] += 1
    return [
        CutOff(resource, marker, count)
        for (resource, marker), count in counts.items()
        if any(_is_lost(marker, one, old, new) for one in _candidates(resource, marker, old, new))
    ]


def _markers(rings: Iterable[KeyRing | None]) -> set[str]:
    return {marker for ring in rings if ring for keys in ring.keys.values() for marker in keys} - {PLAIN}


def _may_be_built_in(group: str) -> bool:
    return "." not in group or group.endswith(".k8s.io")


def _candidates(resource: Resource, marker: str, old: KeyRing | None, new: KeyRing) -> list[Resource]:
    """Returns what a resource of an unknown group may be called in the configs."""
    if resource.group != UNKNOWN_GROUP:
        return [resource]
    listed = [one for ring in (old, new) if ring for one in ring.keys if _may_be_built_in(one.group)]
    if named := [one for one in listed if one.name == resource.name]:
        return named
    # Only an encrypted value shows that the wildcard of some group has covered it.
    groups = [one.group for one in listed if one.name == "*" and old and marker and marker in old.of(one)]
    return [Resource(resource.name, group) for group in groups] or [resource]


def _is_lost(marker: str, resource: Resource, old: KeyRing | None, new: KeyRing) -> bool:
    offered = new.of(resource)
    if old is None:
        return marker not in offered
    return not old.of(resource).get(marker, set()) <= offered.get(marker, set())


def resource_at(key: str) -> Resource | None:
    """Returns what is stored at a key below etcd's prefix, or None for what will not be read for long."""
    first, _, rest = key.partition("/")
    second = rest.partition("/")[0]
    if "." in first:
        return Resource(second, first)
    name = RESOURCES.get(f"{first}/{second}") or RESOURCES.get(first, first)
    return None if name in EXPIRING else Resource(name, GROUP_OF.get(name, UNKNOWN_GROUP))


def _keys_of(provider: Any) -> Iterator[tuple[str, object]]:
    for kind, settings in provider.items():
        if kind == "identity":
            yield PLAIN, None
        elif kind == "kms":
            yield f"kms:{settings.get('apiVersion') or 'v1'}:{settings['name']}", None
        else:
            yield from ((f"{kind}:v1:{key['name']}", "".join(key["secret"].split())) for key in settings["keys"])
