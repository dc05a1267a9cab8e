"""What kubeadm writes for the control plane, and how it applies patches. Tests hold this against real kubeadm."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from manifestctl.findings import Json


class KubeadmPod(NamedTuple):
    """What kubeadm does for one program, whose name is also that of the pod, the container and the patch target."""

    # Where a ClusterConfiguration has its settings.
    section: str
    # The phase of `kubeadm init` that writes its manifest.
    phase: str
    # A file below /etc/kubernetes that shows that kubeadm has set it up on this node.
    leftover: str
    # The flags that have the same value in every cluster.
    fixed_flags: Mapping[str, str]
    # The flags that name a file in the certificates' directory.
    certificates: Mapping[str, str]
    probe_port: int
    # The keys of its container that every release writes.
    fixed_fields: tuple[str, ...] = ("livenessProbe", "startupProbe", "resources")


# A node that joins with a token reads this without credentials.
CLUSTER_INFO = "/api/v1/namespaces/kube-public/configmaps/cluster-info"
CLUSTER_CONFIGURATION = "/api/v1/namespaces/kube-system/configmaps/kubeadm-config"
HOME = "/etc/kubernetes"
USUAL_PATCHES = f"{HOME}/patches"
KUBELET_CONFIG = "/var/lib/kubelet/config.yaml"
KUBELET_FLAG_FILES = ("/var/lib/kubelet/kubeadm-flags.env", "/etc/default/kubelet", "/etc/sysconfig/kubelet")
# Below HOME, the folders into which an upgrade moves the old manifests.
BACKUPS = "tmp/kubeadm-backup-manifests-*"

PODS = {
    "etcd": KubeadmPod(
        section="etcd.local",
        phase="etcd local",
        leftover="pki/etcd/server.crt",
        fixed_flags={"client-cert-auth": "true", "peer-client-cert-auth": "true", "snapshot-count": "10000"},
        certificates={
            "cert-file": "etcd/server.crt",
            "key-file": "etcd/server.key",
            "trusted-ca-file": "etcd/ca.crt",
            "peer-cert-file": "etcd/peer.crt",
            "peer-key-file": "etcd/peer.key",
            "peer-trusted-ca-file": "etcd/ca.crt",
        },
        probe_port=2381,
    ),
    "kube-apiserver": KubeadmPod(
        section="apiServer",
        phase="control-plane apiserver",
        leftover="pki/apiserver.crt",
        fixed_flags={
            "allow-privileged": "true",
            "authorization-mode": "Node,RBAC",
            "enable-admission-plugins": "NodeRestriction",
            "enable-bootstrap-token-auth": "true",
            "kubelet-preferred-address-types": "InternalIP,ExternalIP,Hostname",
            "requestheader-allowed-names": "front-proxy-client",
            "requestheader-extra-headers-prefix": "X-Remote-Extra-",
            "requestheader-group-headers": "X-Remote-Group",
            "requestheader-username-headers": "X-Remote-User",
        },
        certificates={
            "client-ca-file": "ca.crt",
            "kubelet-client-certificate": "apiserver-kubelet-client.crt",
            "kubelet-client-key": "apiserver-kubelet-client.key",
            "proxy-client-cert-file": "front-proxy-client.crt",
            "proxy-client-key-file": "front-proxy-client.key",
            "requestheader-client-ca-file": "front-proxy-ca.crt",
            "service-account-key-file": "sa.pub",
            "service-account-signing-key-file": "sa.key",
            "tls-cert-file": "apiserver.crt",
            "tls-private-key-file": "apiserver.key",
        },
        probe_port=6443,
        fixed_fields=("livenessProbe", "readinessProbe", "startupProbe", "resources"),
    ),
    "kube-controller-manager": KubeadmPod(
        section="controllerManager",
        phase="control-plane controller-manager",
        leftover="controller-manager.conf",
        fixed_flags={
            "bind-address": "127.0.0.1",
            "controllers": "*,bootstrapsigner,tokencleaner",
            "leader-elect": "true",
            "use-service-account-credentials": "true",
        },
        certificates={
            "client-ca-file": "ca.crt",
            "cluster-signing-cert-file": "ca.crt",
            "cluster-signing-key-file": "ca.key",
            "requestheader-client-ca-file": "front-proxy-ca.crt",
            "root-ca-file": "ca.crt",
            "service-account-private-key-file": "sa.key",
        },
        probe_port=10257,
    ),
    "kube-scheduler": KubeadmPod(
        section="scheduler",
        phase="control-plane scheduler",
        leftover="scheduler.conf",
        fixed_flags={"bind-address": "127.0.0.1", "leader-elect": "true"},
        certificates={},
        probe_port=10259,
    ),
}
PKI = "/etc/kubernetes/pki"
LOCAL_ETCD = "https://127.0.0.1:2379"
# The API server's flags for etcd, each with its key under etcd.external and its file for a local etcd.
ETCD_CLIENT = {
    "etcd-cafile": ("caFile", "etcd/ca.crt"),
    "etcd-certfile": ("certFile", "apiserver-etcd-client.crt"),
    "etcd-keyfile": ("keyFile", "apiserver-etcd-client.key"),
}
# By the minor release of Kubernetes.
ETCD_VERSIONS = {29: "3.5.12", 30: "3.5.12", 31: "3.5.15", 32: "3.5.16", 33: "3.5.21"}
ETCD_VERSIONS |= dict.fromkeys((34, 35, 36), "3.6.5")
AUTHORIZATION_MODES = ("Node", "RBAC", "Webhook", "ABAC", "AlwaysAllow", "AlwaysDeny")
# From 1.34, probes name their port.
PROBE_PORT_NAME = "probe-port"
FLEX_VOLUMES = "/usr/libexec/kubernetes/kubelet-plugins/volume/exec"
# By the name of their volume. All but the first are mounted only where the node has them.
TRUST_STORES = {
    "ca-certs": "/etc/ssl/certs",
    "etc-pki": "/etc/pki",
    "etc-pki-ca-trust": "/etc/pki/ca-trust",
    "etc-pki-tls-certs": "/etc/pki/tls/certs",
    "etc-ca-certificates": "/etc/ca-certificates",
    "usr-share-ca-certificates": "/usr/share/ca-certificates",
    "usr-local-share-ca-certificates": "/usr/local/share/ca-certificates",
}
# The annotations in which it notes the node's address.
ENDPOINT_ANNOTATIONS = {
    "etcd": "kubeadm.kubernetes.io/etcd.advertise-client-urls",
    "kube-apiserver": "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint",
}
# The flags that only some releases write.
RELEASE_FLAGS = {
    "etcd": {
        "experimental-initial-corrupt-check": "true",
        "experimental-watch-progress-notify-interval": "5s",
        "feature-gates": "InitialCorruptCheck=true",
        "watch-progress-notify-interval": "5s",
    }
}
# The probes whose path differs between releases.
PROBE_PATHS = {
    ("etcd", "livenessProbe"): ("/health?exclude=NOSPACE&serializable=true", "/livez"),
    ("etcd", "startupProbe"): ("/health?serializable=false", "/readyz"),
    ("kube-scheduler", "livenessProbe"): ("/healthz", "/livez"),
    ("kube-scheduler", "startupProbe"): ("/healthz", "/livez"),
}
# `kubeadm join` writes these differently from an upgrade. A member that has data does not read them.
JOIN_FLAGS = ("initial-cluster", "initial-cluster-state")
# The flags that lead to the cluster's data, or to the keys of what it has stored or signed.
VITAL_FLAGS = {
    "etcd": ("data-dir", "wal-dir"),
    "kube-apiserver": (
        *("etcd-servers", "etcd-servers-overrides", "etcd-prefix", "encryption-provider-config"),
        *("service-account-key-file", "service-account-signing-key-file", "service-account-issuer"),
    ),
    "kube-controller-manager": ("service-account-private-key-file", "cluster-signing-key-file"),
}
# The keys of a user in a kubeconfig.
CREDENTIALS = ("client-certificate-data", "client-key-data", "token")
# The lists that a strategic merge patch changes item by item, and the key that names an item. Others are replaced.
MERGE_KEYS = {
    **dict.fromkeys(("containers", "initContainers", "env", "volumes"), "name"),
    **dict.fromkeys(("imagePullSecrets", "resourceClaims", "schedulingGates"), "name"),
    "hostAliases": "ip",
    "ports": "containerPort",
    "topologySpreadConstraints": "topologyKey",
    "volumeDevices": "devicePath",
    "volumeMounts": "mountPath",
    # No pod has this list. kind merges it in a kubeadm config.
    "extraArgs": "name",
}


def patch_target(name: str) -> str | None:
    """Returns the pod to which kubeadm applies a file of this name. It applies them in the order of their names."""
    match = re.fullmatch(rf"({'|'.join(PODS)})[^.+]*(?:\+(?:json|merge|strategic))?\.(?:json|yaml)", name)
    return match[1] if match else None


def stock_kubeconfig(cluster: str, server: str, ca: str, user: str, credentials: Json, context: str) -> Json:
    """Returns a kubeconfig as kubeadm writes it. Older releases add empty `preferences`."""
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": cluster, "cluster": {"server": server, "certificate-authority-data": ca}}],
        "users": [{"name": user, "user": credentials}],
        "contexts": [{"name": context, "context": {"cluster": cluster, "user": user}}],
        "current-context": context,
    }
