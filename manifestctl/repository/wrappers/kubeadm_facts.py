"""The versions, ports, folders and files that kubeadm gives the control plane."""

from manifestctl.repository.wrappers.extra_args import SECTIONS

PROGRAMS = (*SECTIONS, "etcd")
ETCD_VERSIONS = {
    29: "3.5.12",
    30: "3.5.12",
    31: "3.5.15",
    32: "3.5.16",
    33: "3.5.21",
    34: "3.6.5",
    35: "3.6.5",
    36: "3.6.5",
}
PROBE_PORTS = {"kube-controller-manager": 10257, "kube-scheduler": 10259}
# kubeadm mounts all but the first only where the node has them.
TRUST_STORES = (
    *("/etc/ssl/certs", "/etc/pki", "/etc/ca-certificates"),
    *("/usr/share/ca-certificates", "/usr/local/share/ca-certificates"),
)
AUTHORIZATION_MODES = ("Node", "RBAC", "Webhook", "ABAC", "AlwaysAllow", "AlwaysDeny")
FLEX_VOLUMES = "/usr/libexec/kubernetes/kubelet-plugins/volume/exec"
# Stands for the node's address where the config leaves that to kubeadm.
SOME_ADDRESS = "192.0.2.1"
# Flags, with the file that each names in the certificates' directory.
CERTIFICATES = {
    "kube-apiserver": {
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
    "kube-controller-manager": {
        "client-ca-file": "ca.crt",
        "cluster-signing-cert-file": "ca.crt",
        "cluster-signing-key-file": "ca.key",
        "requestheader-client-ca-file": "front-proxy-ca.crt",
        "root-ca-file": "ca.crt",
        "service-account-private-key-file": "sa.key",
    },
    "etcd": {
        "cert-file": "etcd/server.crt",
        "key-file": "etcd/server.key",
        "trusted-ca-file": "etcd/ca.crt",
        "peer-cert-file": "etcd/peer.crt",
        "peer-key-file": "etcd/peer.key",
        "peer-trusted-ca-file": "etcd/ca.crt",
    },
}
ETCD_CLIENT = {
    "etcd-cafile": ("caFile", "etcd/ca.crt"),
    "etcd-certfile": ("certFile", "apiserver-etcd-client.crt"),
    "etcd-keyfile": ("keyFile", "apiserver-etcd-client.key"),
}
