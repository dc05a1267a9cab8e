"""Fills in the defaults that the kubelet adds before it validates and hashes a pod.

The namespace, the node's name and a toleration are added only after the hash, so they are left out here.
Pod-level resources are derived on demand, in `totals`.
"""

import re
from typing import NamedTuple

from manifestctl.findings import Json
from manifestctl.kubelet.releases import Release

HOST_LABEL = r"[a-zA-Z0-9]+(?:-+[a-zA-Z0-9]+)*"
REGISTRY = rf"(?:{HOST_LABEL}(?:\.{HOST_LABEL})*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?"
PATH_STEP = r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*"
DIGEST = r"sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}"
LONGEST_NAME = 255


class StructDefaults(NamedTuple):
    """A struct's defaults: `values` for its absent keys, and `inside` for its nested structs and lists."""

    values: Json
    inside: dict[str, "StructDefaults"]


def _defaults(**fields: object) -> StructDefaults:
    inside = {key: value for key, value in fields.items() if isinstance(value, StructDefaults)}
    return StructDefaults({key: value for key, value in fields.items() if key not in inside}, inside)


FILE_MODE = 0o644
HTTP_GET = _defaults(path="/", scheme="HTTP")
HOOK = _defaults(httpGet=HTTP_GET)
FIELD_REF = _defaults(apiVersion="v1")
POD_FILE = _defaults(fieldRef=FIELD_REF)
PROBE = _defaults(
    timeoutSeconds=1,
    periodSeconds=10,
    successThreshold=1,
    failureThreshold=3,
    httpGet=HTTP_GET,
    grpc=_defaults(service=""),
)
CONTAINER = _defaults(
    terminationMessagePath="/dev/termination-log",
    terminationMessagePolicy="File",
    ports=_defaults(protocol="TCP"),
    env=_defaults(valueFrom=_defaults(fieldRef=FIELD_REF, fileKeyRef=_defaults(optional=False))),
    livenessProbe=PROBE,
    readinessProbe=PROBE,
    startupProbe=PROBE,
    lifecycle=_defaults(postStart=HOOK, preStop=HOOK),
)
PROJECTION = _defaults(downwardAPI=_defaults(items=POD_FILE), serviceAccountToken=_defaults(expirationSeconds=3600))
VOLUME = _defaults(
    hostPath=_defaults(type=""),
    secret=_defaults(defaultMode=FILE_MODE),
    configMap=_defaults(defaultMode=FILE_MODE),
    downwardAPI=_defaults(defaultMode=FILE_MODE, items=POD_FILE),
    projected=_defaults(defaultMode=FILE_MODE, sources=PROJECTION),
    ephemeral=_defaults(volumeClaimTemplate=_defaults(spec=_defaults(volumeMode="Filesystem"))),
    azureDisk=_defaults(cachingMode="ReadWrite", kind="Shared", fsType="ext4", readOnly=False),
    iscsi=_defaults(iscsiInterface="default"),
    rbd=_defaults(pool="rbd", user="admin", keyring="/etc/ceph/keyring"),
    scaleIO=_defaults(storageMode="ThinProvisioned", fsType="xfs"),
)
SPEC = _defaults(
    dnsPolicy="ClusterFirst",
    restartPolicy="Always",
    schedulerName="default-scheduler",
    terminationGracePeriodSeconds=30,
    enableServiceLinks=True,
    initContainers=CONTAINER,
    containers=CONTAINER,
    volumes=VOLUME,
)


def apply_defaults(pod: Json, release: Release) -> None:
    pod.setdefault("metadata", {})
    spec = pod.setdefault("spec", {})
    _fill(spec, SPEC)
    spec.setdefault("securityContext", {})
    if spec["terminationGracePeriodSeconds"] < 0:
        spec["terminationGracePeriodSeconds"] = 1
    for container in (*spec.get("initContainers", ()), *spec.get("containers", ())):
        _complete_container(container, "hostNetwork" in spec, release)
    for volume in spec.get("volumes", ()):
        _complete_volume(volume, release)


def _fill(struct: Json, defaults: StructDefaults) -> None:
    if inside := defaults.inside:
        for key, value in struct.items():
            if key in inside:
                for member in value if type(value) is list else (value,):
                    _fill(member, inside[key])
    for key, value in defaults.values.items():
        if key not in struct:
            struct[key] = value


def _complete_container(container: Json, is_on_host_network: bool, release: Release) -> None:
    if "imagePullPolicy" not in container:
        container["imagePullPolicy"] = default_pull_policy(container.get("image", ""), release)
    resources = container.get("resources", {})
    if "limits" in resources:
        resources["requests"] = resources["limits"] | resources.get("requests", {})
    for port in container.get("ports", ()) if is_on_host_network else ():
        if "containerPort" in port:
            port.setdefault("hostPort", port["containerPort"])


def _complete_volume(volume: Json, release: Release) -> None:
    if len(volume) == ("name" in volume):
        volume["emptyDir"] = {}
    elif "image" in volume and release.has("image-volume-pull-default"):
        source = volume["image"]
        source.setdefault("pullPolicy", default_pull_policy(source.get("reference", ""), release))


def default_pull_policy(image: str, release: Release) -> str:
    """Returns `Always` for a valid reference whose tag, written or implied, is `latest`."""
    name, at, digest = image.partition("@")
    if name.endswith(":latest"):
        is_latest = not at or bool(re.fullmatch(DIGEST, digest))
    else:
        is_latest = not at and ":" not in name.rpartition("/")[2] and not re.fullmatch(r"[0-9a-f]{64}", name)
    return "Always" if is_latest and _is_name(name.removesuffix(":latest"), release) else "IfNotPresent"


def _is_name(name: str, release: Release) -> bool:
    registry, slash, path = name.partition("/")
    if not slash or (registry != "localhost" and registry == registry.lower() and not {".", ":"} & set(registry)):
        registry, path = "docker.io", name
    if registry in ("docker.io", "index.docker.io"):
        registry, path = "docker.io", path if "/" in path else f"library/{path}"
    name = f"{registry}/{path}"
    if len(path if release.has("image-limit-skips-registry") else name) > LONGEST_NAME:
        return False
    return bool(re.fullmatch(rf"(?:{REGISTRY}/)?{PATH_STEP}(?:/{PATH_STEP})*", name))
