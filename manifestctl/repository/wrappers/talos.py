"""Talos machine configs, and patches to them."""

from collections.abc import Iterator

from manifestctl.repository.wrappers.embedded import listed_files
from manifestctl.repository.wrappers.excerpt import UNKNOWN
from manifestctl.repository.wrappers.extra_args import (
    Argument,
    VersionChoice,
    extra_arguments,
    host_mount,
    is_open_ended,
    overridden,
    static_pod,
    stock_image,
)
from manifestctl.repository.wrappers.located import Located, apply_operations, built
from manifestctl.repository.wrappers.parts import ConfigPart, ExtraArgsForm, GeneratedPod, Part, PodPart

# Each program's section below `cluster`.
TALOS_NAMES = {
    "kube-apiserver": "apiServer",
    "kube-controller-manager": "controllerManager",
    "kube-scheduler": "scheduler",
    "etcd": "etcd",
    "kube-proxy": "proxy",
}
# The flags that Talos sets and that others depend on. Their values are its own affair.
OWN_FLAGS = {
    "kube-apiserver": "admission-control-config-file audit-log-path audit-policy-file encryption-provider-config "
    "etcd-certfile etcd-keyfile etcd-servers service-account-issuer service-account-key-file "
    "service-account-signing-key-file tls-cert-file tls-private-key-file",
    "kube-controller-manager": "cluster-cidr kubeconfig",
    "kube-scheduler": "kubeconfig",
    "kube-proxy": "kubeconfig",
    "etcd": "advertise-client-urls cert-file key-file peer-cert-file peer-key-file",
}
# Talos adds the user's items to its own.
ADDED_TO = ("authorization-mode", "tls-cipher-suites")
OWN_FOLDERS = {"system": "/system", "audit": "/var/log/audit/kube"}


def talos_parts(root: Located, versions: VersionChoice) -> Iterator[Part]:
    if root.items:
        root = apply_operations(built({}), root.items)
    yield from listed_files(root.at("machine", "files"))
    yield from (PodPart(pod) for pod in root.at("machine", "pods").items if pod.mapping)
    if (policy := root.at("cluster", "apiServer", "auditPolicy"))["kind"].exists:
        yield ConfigPart(policy)
    is_whole = root["version"].exists or root.at("machine", "type").exists
    for program, name in TALOS_NAMES.items():
        if (section := root.at("cluster", name)).mapping:
            completed_by = "" if is_whole and not is_open_ended(section) else "another patch"
            # The version of etcd goes with that of Talos.
            version = section["image"] if program == "etcd" else versions.of(section["image"])
            form = ExtraArgsForm(f"cluster.{name}", is_talos=True)
            yield GeneratedPod(_pod(program, section, version), section, form, completed_by)


def _pod(program: str, section: Located, version: Located) -> Located:
    extra = extra_arguments(section)
    arguments = overridden(dict.fromkeys(OWN_FLAGS[program].split(), UNKNOWN), extra)
    arguments += [Argument(each.name, Located(UNKNOWN)) for each in extra if each.name in ADDED_TO]
    # etcd runs as a service of the host, and not as a pod.
    folders = {"host": "/"} if program == "etcd" else OWN_FOLDERS
    mounts = [list(map(built, host_mount(name, path, "Directory", False))) for name, path in folders.items()]
    for index, item in enumerate(section["extraVolumes"].items):
        halves = host_mount(f"extra-{index}", item["mountPath"], None, item["readonly"], item["hostPath"])
        mounts += [[built(half, item.origin) for half in halves]] if item.mapping else []
    env = [built({"name": name, "value": value.text}, value.origin) for name, value in section["env"].mapping.items()]
    return static_pod(program, stock_image(program, version), arguments, mounts, env=env)
