"""Finds stored data that a new encryption config could no longer read.

The API server begins each value that it encrypts with the provider and the key's name, so the first bytes of a value
tell which key it needs.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from manifestctl.document.document import Document
from manifestctl.document.source import Refused

PLAIN = ""
ENCRYPTED = re.compile(rb"k8s:enc:(\w+:v\d+:[^:]{1,200}):")
# Built-in resources are stored without their group.
GROUPS = {
    "": "configmaps endpoints events limitranges namespaces nodes persistentvolumeclaims persistentvolumes pods "
    "podtemplates replicationcontrollers resourcequotas secrets serviceaccounts services",
    "admissionregistration.k8s.io": "mutatingwebhookconfigurations validatingwebhookconfigurations "
    "validatingadmissionpolicies validatingadmissionpolicybindings",
    "apps": "controllerrevisions daemonsets deployments replicasets statefulsets",
    "autoscaling": "horizontalpodautoscalers",
    "batch": "cronjobs jobs",
    "certificates.k8s.io": "certificatesigningrequests",
    "coordination.k8s.io": "leases",
    "discovery.k8s.io": "endpointslices",
    "flowcontrol.apiserver.k8s.io": "flowschemas prioritylevelconfigurations",
    "networking.k8s.io": "ingressclasses ingresses ipaddresses networkpolicies servicecidrs",
    "node.k8s.io": "runtimeclasses",
    "policy": "poddisruptionbudgets",
    "rbac.authorization.k8s.io": "clusterrolebindings clusterroles rolebindings roles",
    "scheduling.k8s.io": "priorityclasses",
    "storage.k8s.io": "csidrivers csinodes csistoragecapacities storageclasses volumeattachments",
}
GROUP_OF = {name: group for group, names in GROUPS.items() for name in names.split()}
FOLDERS = {
    "nodes": "minions",
    "replicationcontrollers": "controllers",
    "ingresses": "ingress",
    "services": "services/specs",
    "endpoints": "services/endpoints",
}
RESOURCES = {folder: name for name, folder in FOLDERS.items()}

# For each marker that a value may begin with, the secrets that are tried on it. Keys may share a name.
Keys = dict[str, set[object]]


class Resource(NamedTuple):
    name: str
    group: str

    def __str__(self) -> str:
        return f"{self.name}.{self.group}".removesuffix(".")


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
        folders.add(f"{FOLDERS.get(name, name)}/" if GROUP_OF.get(name) == group else f"{group}/{name}/")
    return sorted(folders)


def cut_off(old: KeyRing | None, new: KeyRing, stored: Iterable[tuple[str, bytes]]) -> list[CutOff]:
    """Counts the stored objects that `new` cannot read.

    `stored` pairs each key below etcd's prefix with the first bytes of its value.
    """
    counts: Counter[tuple[Resource, str]] = Counter()
    for key, head in stored:
        if resource := _resource_at(key):
            marker = ENCRYPTED.match(head)
            counts[resource, marker[1].decode(errors="replace") if marker else PLAIN] += 1
    return [CutOff(one, marker, count) for (one, marker), count in counts.items() if _is_lost(marker, one, old, new)]


def _is_lost(marker: str, resource: Resource, old: KeyRing | None, new: KeyRing) -> bool:
    offered = new.of(resource)
    if old is None:
        return marker not in offered
    return not old.of(resource).get(marker, set()) <= offered.get(marker, set())


def _resource_at(key: str) -> Resource | None:
    first, _, rest = key.partition("/")
    second = rest.partition("/")[0]
    if "." in first:
        return Resource(second, first)
    name = RESOURCES.get(f"{first}/{second}") or RESOURCES.get(first, first)
    return Resource(name, GROUP_OF[name]) if name in GROUP_OF else None


def _keys_of(provider: Any) -> Iterator[tuple[str, object]]:
    for kind, settings in provider.items():
        if kind == "identity":
            yield PLAIN, None
        elif kind == "kms":
            yield f"kms:{settings.get('apiVersion') or 'v1'}:{settings['name']}", None
        else:
            yield from ((f"{kind}:v1:{key['name']}", "".join(key["secret"].split())) for key in settings["keys"])
