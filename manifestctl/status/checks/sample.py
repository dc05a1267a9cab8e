"""Copies what the checks need from the live etcd into a rehearsal's. It holds secrets, and stays in memory."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from manifestctl.components.api_server import ApiServer
from manifestctl.node.etcd import EtcdUnavailable, etcd_of_api_server
from manifestctl.status.checks.cluster import NO_SERVER, Cluster, needed
from manifestctl.status.checks.model import Fails, Skips

Sample = Mapping[bytes, bytes]
SYSTEM_NAMESPACE = "namespaces/kube-system"
MOST_NODES = 20
KEYS = (
    SYSTEM_NAMESPACE,
    *(f"namespaces/{name}" for name in ("default", "kube-public", "kube-node-lease")),
    "serviceaccounts/kube-public/default",
    "services/specs/default/kubernetes",
    "configmaps/kube-public/cluster-info",
    "configmaps/kube-public/kube-root-ca.crt",
    "configmaps/kube-system/extension-apiserver-authentication",
    "minions/{node}",
)
# The beginnings of keys, each with the most that are taken, so that a large cluster gives no larger sample.
# Webhooks and aggregated APIs are left out: a rehearsal cannot reach them, and every write would fail.
RANGES = {
    **{
        f"clusterrole{kind}/{name}": 150
        for kind in ("s", "bindings")
        # A kubeconfig of the node may have its rights from a binding of any name.
        for name in ("system:", "kubeadm:", "cluster-admin", "")
    },
    **{f"role{kind}/{namespace}/": 50 for kind in ("s", "bindings") for namespace in ("kube-system", "kube-public")},
    "serviceaccounts/kube-system/": 150,
    "minions/": MOST_NODES,
    "servicecidrs/": 20,
    "secrets/": 3,
}
ENCRYPTED = b"k8s:enc:"


def take_sample(cluster: Cluster) -> Sample:
    """Reads from where the planned API server would look. Raises Skips."""
    server = needed(cluster.server, NO_SERVER)
    # One that only stands in runs without encryption, and no rehearsal reaches a KMS plugin.
    unreadable = ENCRYPTED + b"kms:" if ApiServer.program in cluster.changed else ENCRYPTED
    keys = [(key.format(node=cluster.node.kubelet.node_name), 0) for key in KEYS]
    try:
        with etcd_of_api_server(server) as etcd:
            etcd.status()
            pages = [etcd.values(f"{server.etcd_prefix}{key}".encode(), most) for key, most in (*keys, *RANGES.items())]
    except EtcdUnavailable as error:
        raise Skips(f"the live data cannot be read: {error}") from None
    if any(value.startswith(unreadable) for value in pages[0].values()):
        raise Skips("the live data is encrypted with keys that this rehearsal does not have")
    return {key: value for page in pages for key, value in page.items() if not value.startswith(unreadable)}


def put_sample(cluster: Cluster, sample: Sample) -> None:
    """Fills the scratch etcd of a rehearsal. Raises Fails where it refuses."""
    with cluster.scratch_etcd() as etcd:
        try:
            if etcd.values(b"/", 1):
                raise Skips("the scratch etcd is not empty")
        except EtcdUnavailable as error:
            raise Skips(f"the scratch etcd cannot be filled: {error}") from None
        try:
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(etcd.put, sample, sample.values()))
        except EtcdUnavailable as error:
            raise Fails(f"a write to it fails: {error}") from None
