"""Checks that the cluster has its data, and can read and write it."""

from datetime import datetime, timezone

from manifestctl.components.etcd import size_text
from manifestctl.findings import Json
from manifestctl.node.etcd import EtcdUnavailable
from manifestctl.node.kube_api.client import ApiRequest, ApiUnreachable
from manifestctl.node.logs.container import epoch_of
from manifestctl.status.checks.cluster import PUBLIC, SYSTEM, Cluster, needed
from manifestctl.status.checks.model import Access, Fails, Identity, Skips

OWN_OBJECT = "manifestctl-check"
LEASE = f"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{OWN_OBJECT}?fieldManager=manifestctl&force=true"
# Kubernetes allows 1 MiB, and Helm's records of its releases come close to that.
LARGE_BYTES = 900_000
ONLY_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
NEARLY_FULL = 0.8
ACCIDENT_SECONDS = 86400


def identity(cluster: Cluster) -> Identity:
    metadata = cluster.find(SYSTEM)["metadata"]
    return Identity(metadata["uid"], epoch_of(metadata["creationTimestamp"]) or 0.0)


def same_cluster(cluster: Cluster) -> str:
    before, now = needed(cluster.earlier.identity, cluster.earlier.gap), identity(cluster)
    if now == before:
        return "kube-system has the same uid"
    if is_accident(before, now, cluster.node.clock.time()):
        raise Skips("it returns to an older cluster, from one that was founded within a day")
    raise Fails("it is another cluster: the namespace kube-system has another uid", patience=0)


def is_accident(present: Identity, other: Identity, now: float) -> bool:
    """An API server that finds no data founds a cluster. The way back from that, to `other`, is a repair."""
    return other.created < present.created > now - ACCIDENT_SECONDS


def no_alarm(cluster: Cluster) -> str:
    try:
        with cluster.etcd_client() as etcd:
            alarms = sorted({alarm.name for alarm in etcd.alarms()})
            size = etcd.status().size if alarms else 0
    except EtcdUnavailable as error:
        raise Skips(str(error)) from None
    if not alarms:
        return "etcd has no alarm"
    fill = f": {_fill(size, cluster.etcd.quota if cluster.etcd else None)}" if "NOSPACE" in alarms else ""
    raise Fails(f"etcd has raised {' and '.join(alarms)}{fill}", patience=0)


def has_room(cluster: Cluster) -> str:
    quota = needed(needed(cluster.etcd, "etcd is no pod of this node").quota, "etcd's quota is off, or unknown")
    try:
        with cluster.etcd_client() as etcd:
            size = etcd.status().size
    except EtcdUnavailable as error:
        raise Skips(str(error)) from None
    if size > quota * NEARLY_FULL:
        raise Fails(f"etcd is at {size / quota:.0%} of its quota: {_fill(size, quota)}", patience=0)
    return _fill(size, quota)


def _fill(size: int, quota: int | None) -> str:
    return f"its database has {size_text(size)}" + (f", and may have {size_text(quota)}" if quota else "")


def can_write(cluster: Cluster) -> str:
    cluster.require(Access.WRITE)
    now = f"{datetime.now(timezone.utc):%Y-%m-%dT%H:%M:%S.%fZ}"
    _apply(cluster, LEASE, {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "spec": {"renewTime": now}})
    if cluster.access is not Access.SCRATCH:
        return f"the Lease kube-system/{OWN_OBJECT} was written"
    large = {"metadata": {"generateName": OWN_OBJECT}, "data": {"filler": "x" * LARGE_BYTES}}
    cluster.demand(ApiRequest(f"{PUBLIC}/configmaps", "POST", large), f"a write of {size_text(LARGE_BYTES)}")
    return "a small object and a large one were written"


def _apply(cluster: Cluster, path: str, body: Json) -> None:
    request = ApiRequest(path, "PATCH", {**body, "metadata": {"name": OWN_OBJECT}}, "application/apply-patch+yaml")
    try:
        cluster.demand(request, "a write")
    except Skips as silence:
        # A dry run passes admission, and does not reach etcd. If it works, no webhook has held the write up.
        try:
            if cluster.send(cluster.admin, request._replace(path=f"{path}&dryRun=All")).status >= 300:
                raise silence from None
            if (answer := cluster.send(cluster.admin, request)).status >= 500 and "webhook" not in answer.message:
                raise Fails(f"a write gets {answer}") from None
        except ApiUnreachable:
            raise silence from None
        if answer.status >= 300:
            raise


def can_read_secrets(cluster: Cluster) -> str:
    """The server has to decrypt a secret to give its name, so none of the content needs to reach us."""
    if not cluster.demand(ApiRequest("/api/v1/secrets?limit=5", accept=ONLY_METADATA), "a list of secrets").get(
        "items"
    ):
        raise Skips("there is no secret to read")
    return "stored secrets can be read"
