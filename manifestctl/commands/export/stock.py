"""Finds what in a baseline is not as kubeadm writes it by default, and so may be an edit older than our history."""

from collections.abc import Iterator

from manifestctl.commands.export.outline import Outline

# With a value, kubeadm always writes that. Without one, the value depends on the cluster, or the flag may be absent.
FLAGS = {
    "etcd": """
        client-cert-auth=true peer-client-cert-auth=true snapshot-count=10000 advertise-client-urls cert-file data-dir
        experimental-initial-corrupt-check experimental-watch-progress-notify-interval feature-gates key-file name
        initial-advertise-peer-urls initial-cluster initial-cluster-state listen-client-urls listen-metrics-urls
        listen-peer-urls peer-cert-file peer-key-file peer-trusted-ca-file trusted-ca-file
        watch-progress-notify-interval""",
    "kube-apiserver": """
        allow-privileged=true authorization-mode=Node,RBAC enable-admission-plugins=NodeRestriction
        enable-bootstrap-token-auth=true kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
        requestheader-allowed-names=front-proxy-client requestheader-extra-headers-prefix=X-Remote-Extra-
        requestheader-group-headers=X-Remote-Group requestheader-username-headers=X-Remote-User advertise-address
        client-ca-file etcd-cafile etcd-certfile etcd-keyfile etcd-servers kubelet-client-certificate kubelet-client-key
        proxy-client-cert-file proxy-client-key-file requestheader-client-ca-file secure-port service-account-issuer
        service-account-key-file service-account-signing-key-file service-cluster-ip-range tls-cert-file
        tls-private-key-file""",
    "kube-controller-manager": """
        bind-address=127.0.0.1 controllers=*,bootstrapsigner,tokencleaner leader-elect=true
        use-service-account-credentials=true allocate-node-cidrs authentication-kubeconfig authorization-kubeconfig
        client-ca-file cluster-cidr cluster-name cluster-signing-cert-file cluster-signing-key-file kubeconfig
        requestheader-client-ca-file root-ca-file service-account-private-key-file service-cluster-ip-range""",
    "kube-scheduler": """
        bind-address=127.0.0.1 leader-elect=true authentication-kubeconfig authorization-kubeconfig kubeconfig""",
}
VOLUMES = (
    *("ca-certs", "etc-ca-certificates", "etc-pki", "etc-pki-ca-trust", "etc-pki-tls-certs", "etcd-certs", "etcd-data"),
    *("flexvolume-dir", "k8s-certs", "kubeconfig", "usr-local-share-ca-certificates", "usr-share-ca-certificates"),
)
MOST_NAMED = 12


def older_edits(base: Outline, edited: Outline, label: str) -> list[str]:
    """Returns a note if the baseline `label` differs from kubeadm's defaults in a way that `edited` still does."""
    standing = set(_differences(edited))
    found = [difference for difference in _differences(base) if difference in standing]
    if not found:
        return []
    more = f" and {len(found) - MOST_NAMED} more" if found[MOST_NAMED:] else ""
    return [
        f"{label} already differs from kubeadm's defaults in {', '.join(found[:MOST_NAMED])}{more}. Edits older than "
        "the history are not in these patches, and an upgrade drops them unless kubeadm's config has them; to export "
        "them, give kubeadm's own manifest with --base"
    ]


def _differences(base: Outline) -> Iterator[str]:
    stock = dict(word.partition("=")[::2] for word in FLAGS[base.target].split())
    for name in {**base.flags, **stock}:
        uses = base.flags.get(name, [])
        if name not in stock or uses[1:] or (stock[name] and uses != [f"--{name}={stock[name]}"]):
            yield f"--{name}"
    spec = base.fields["spec"]
    yield from (f"the volume {name}" for name in spec.get("volumes", ()) if name not in VOLUMES)
    yield from (f"the container {name}" for name in spec["containers"] if name != base.target)
    container = spec["containers"][base.target]
    # kubeadm passes its own proxy settings on.
    variables = container["env"] if isinstance(container.get("env"), dict) else ()
    yield from (f"the variable {name}" for name in variables if not name.lower().endswith("_proxy"))
    if "limits" in container.get("resources", ()):
        yield "resources.limits"
