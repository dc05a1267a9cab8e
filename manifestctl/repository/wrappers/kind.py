"""kind's cluster config, which patches a kubeadm config for each node."""

from collections.abc import Iterator, Sequence

from manifestctl.repository.wrappers.extra_args import Argument, VersionChoice
from manifestctl.repository.wrappers.kubeadm import KubeadmCluster, cluster_parts, patched_by
from manifestctl.repository.wrappers.located import Located, apply_operations, built, merged, read_string
from manifestctl.repository.wrappers.parts import EmbeddedFile, Part

FLAGS = {"featureGates": "feature-gates", "runtimeConfig": "runtime-config"}


def kind_parts(root: Located, versions: VersionChoice) -> Iterator[Part]:
    nodes = [node for node in root["nodes"].items if node["role"].text in ("", "control-plane")]
    # The first node's kubeadm config becomes the cluster's, and the others join with that.
    node = nodes[0] if nodes else Located()
    yield from (EmbeddedFile(mount["containerPath"].text, None) for mount in node["extraMounts"].items)
    pods = root.at("networking", "podSubnet")
    base = built({"networking": {"podSubnet": pods if pods.text else "10.244.0.0/16"}}, root.origin)
    config = _patched(base, "ClusterConfiguration", (root, node))
    init = _patched(built({}), "InitConfiguration", (root, node))
    # Another image's tag need not be a version of Kubernetes.
    version = node["image"] if "kindest/node" in node["image"].text else config["kubernetesVersion"]
    arguments = [
        Argument(flag, Located(f"{name}={value.text}", value.key), value.key)
        for key, flag in FLAGS.items()
        for name, value in root[key].mapping.items()
    ]
    cluster = KubeadmCluster(config, version, versions, init["localAPIEndpoint"])
    # kind converts between the two forms of extraArgs.
    yield from cluster_parts(cluster, None, patched_by(init), arguments)


def _patched(config: Located, kind: str, holders: Sequence[Located]) -> Located:
    for holder in holders:
        for patch in map(read_string, holder["kubeadmConfigPatches"].items):
            if patch["kind"].text == kind:
                config = merged(config, patch, is_strategic=True)
        for entry in holder["kubeadmConfigPatchesJSON6902"].items:
            if entry["kind"].text == kind:
                apply_operations(config, read_string(entry["patch"]).items)
    return config
