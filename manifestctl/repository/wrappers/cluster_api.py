"""Cluster API's kubeadm objects, and the patches that a ClusterClass or Kustomize makes to them."""

from collections.abc import Iterator, Sequence

from manifestctl.repository.wrappers.embedded import butane_parts, listed_files
from manifestctl.repository.wrappers.excerpt import UNKNOWN
from manifestctl.repository.wrappers.extra_args import VersionChoice
from manifestctl.repository.wrappers.kubeadm import KubeadmCluster, cluster_parts, patched_by
from manifestctl.repository.wrappers.located import Located, Unreadable, apply_operations, built, merged, read_string
from manifestctl.repository.wrappers.parts import Part

KINDS = ("KubeadmControlPlane", "KubeadmControlPlaneTemplate", "KubeadmConfig", "KubeadmConfigTemplate", "ClusterClass")
TAKES_LIST = {"v1alpha3": False, "v1alpha4": False, "v1beta1": False, "v1beta2": True}
ELSEWHERE = "another part of the cluster's definition"


def cluster_api_parts(root: Located, versions: VersionChoice) -> Iterator[Part]:
    if root.items:
        yield from _patch_parts(root.items, versions)
        return
    for patch in root.at("spec", "patches").items:
        for definition in patch["definitions"].items:
            if definition.at("selector", "kind").text in KINDS:
                yield from _patch_parts(definition["jsonPatches"].items, versions)
    spec = root["spec"]
    # A control plane without a version is itself a patch, and a template is there to be patched.
    is_whole = spec["version"].exists or root["kind"].text == "KubeadmConfig"
    is_list = TAKES_LIST.get(root["apiVersion"].text.rpartition("/")[2])
    yield from _spec_parts(spec, versions, is_list, "" if is_whole else ELSEWHERE)


def _patch_parts(operations: Sequence[Located], versions: VersionChoice) -> Iterator[Part]:
    root = built({})
    for operation in operations:
        if not any(word in operation["path"].text for word in ("/clusterConfiguration", "/files")):
            continue
        try:
            apply_operations(root, [Located(operation.mapping | {"value": _value(operation)})])
        except Unreadable as unreadable:
            yield unreadable
    yield from _spec_parts(root["spec"], versions, None, ELSEWHERE)


def _value(operation: Located) -> Located:
    source = operation["valueFrom"]
    if source["template"].exists:
        return read_string(source["template"])
    return Located(UNKNOWN, source.origin) if source.exists else operation["value"]


def _spec_parts(spec: Located, versions: VersionChoice, is_list: bool | None, completed_by: str) -> Iterator[Part]:
    spec = spec.at("template", "spec") if spec["template"].exists else spec
    kubeadm = spec["kubeadmConfigSpec"] if spec["kubeadmConfigSpec"].exists else spec
    yield from listed_files(kubeadm["files"], spec["version"].text)
    yield from butane_parts(read_string(kubeadm.at("ignition", "containerLinuxConfig", "additionalConfig")))
    if (config := kubeadm["clusterConfiguration"]).mapping:
        init = kubeadm["initConfiguration"]
        # The pod network comes from the Cluster object.
        config = merged(built({"networking": {"podSubnet": UNKNOWN}}), config)
        cluster = KubeadmCluster(config, spec["version"], versions, init["localAPIEndpoint"])
        yield from cluster_parts(cluster, is_list, completed_by or patched_by(init) or _edited_by(kubeadm))


def _edited_by(kubeadm: Located) -> str:
    commands = (*kubeadm["preKubeadmCommands"].items, *kubeadm["postKubeadmCommands"].items)
    is_edited = any(
        "/run/kubeadm/" in command.text or "/manifests/kube-apiserver" in command.text for command in commands
    )
    return "a command" if is_edited else ""
