"""Talos machine configs, as one document or as several; patches to them; and talhelper's config."""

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
from manifestctl.repository.wrappers.located import Located, Unreadable, apply_operations, built, merged, read
from manifestctl.repository.wrappers.parts import ConfigPart, ExtraArgsForm, GeneratedPod, Part, PodPart, Tool

# Each program's section below `cluster`.
TALOS_NAMES = {
    "kube-apiserver": "apiServer",
    "kube-controller-manager": "controllerManager",
    "kube-scheduler": "scheduler",
    "etcd": "etcd",
    "kube-proxy": "proxy",
}
# The kinds of the documents that take the place of those sections.
PROGRAM_KINDS = {
    "KubeAPIServerConfig": "kube-apiserver",
    "KubeControllerManagerConfig": "kube-controller-manager",
    "KubeSchedulerConfig": "kube-scheduler",
    "KubeProxyConfig": "kube-proxy",
}
# The documents that hold a config file: under which key, and what Talos sets in it.
API_SERVER = "apiserver.config.k8s.io"
SCHEDULER_CONFIG = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
CONFIG_KINDS = {
    "KubeAuditPolicyConfig": ("configuration", {}),
    "KubeAdmissionControlConfig": ("configuration", {}),
    "KubeAuthenticationConfig": (
        "configuration",
        {"apiVersion": f"{API_SERVER}/v1beta1", "kind": "AuthenticationConfiguration"},
    ),
    "KubeEtcdEncryptionConfig": ("config", {"apiVersion": f"{API_SERVER}/v1", "kind": "EncryptionConfiguration"}),
    "KubeSchedulerConfig": ("config", SCHEDULER_CONFIG),
}
KINDS = {*PROGRAM_KINDS, *CONFIG_KINDS, "KubeAuthorizerConfig", "KubeStaticPodConfig"}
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
PATCHED = "another patch"


def talos_parts(root: Located, versions: VersionChoice) -> Iterator[Part]:
    if root["kind"].exists:
        yield from _document_parts(root, versions)
        return
    if root.items:
        root = apply_operations(built({}), root.items)
    yield from listed_files(root.at("machine", "files"))
    yield from (PodPart(pod) for pod in root.at("machine", "pods").items if pod.mapping)
    yield from _config(root.at("cluster", "apiServer", "auditPolicy"), {})
    yield from _config(root.at("cluster", "scheduler", "config"), SCHEDULER_CONFIG)
    is_whole = root["version"].exists or root.at("machine", "type").exists
    for program, name in TALOS_NAMES.items():
        if (section := root.at("cluster", name)).mapping and section["disabled"].data is not True:
            completed_by = "" if is_whole and not is_open_ended(section) else PATCHED
            yield _generated(program, section, f"cluster.{name}", versions, completed_by)


def _document_parts(document: Located, versions: VersionChoice) -> Iterator[Part]:
    kind = document["kind"].text
    if document["$patch"].text == "delete" or document["enabled"].data is False:
        return
    if kind in PROGRAM_KINDS:
        yield _generated(PROGRAM_KINDS[kind], document, kind, versions, PATCHED)
    if kind in CONFIG_KINDS:
        key, header = CONFIG_KINDS[kind]
        yield from _config(document[key], header)
    if kind == "KubeAuthorizerConfig" and document["webhook"].mapping:
        authorizer = built({key: document[key] for key in ("name", "type", "webhook")}, document.origin)
        header = {"apiVersion": f"{API_SERVER}/v1beta1", "kind": "AuthorizationConfiguration"}
        others = [{"name": name.lower(), "type": name} for name in ("Node", "RBAC")]
        yield from _config(built({"authorizers": [*others, authorizer]}, document.origin), header)
    if document["pod"].mapping:
        yield PodPart(document["pod"])


def _config(config: Located, header: dict[str, str]) -> Iterator[Part]:
    """One without a kind is a patch to a config that stands elsewhere."""
    if config.mapping and (header or config["kind"].exists):
        yield ConfigPart(built({**config.mapping, **header}, config.origin))


def _generated(program: str, section: Located, name: str, versions: VersionChoice, completed_by: str) -> GeneratedPod:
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
    # The version of etcd goes with that of Talos.
    version = section["image"] if program == "etcd" else versions.of(section["image"])
    pod = static_pod(program, stock_image(program, version), arguments, mounts, env=env)
    return GeneratedPod(pod, section, ExtraArgsForm(name, tool=Tool.TALOS), completed_by, image=section["image"].text)


def talhelper_parts(root: Located, versions: VersionChoice) -> Iterator[Part]:
    """A patch that begins with @ is a file, and is found by itself."""
    version = root["kubernetesVersion"]
    sections = [TALOS_NAMES[program] for program in ("kube-apiserver", "kube-controller-manager", "kube-scheduler")]
    config = built({"cluster": {name: built({"image": version}, version.origin) for name in sections}})
    holders = (root["controlPlane"], root["worker"], *root["nodes"].items, root)
    texts = filter(None, (patch.excerpt() for holder in holders for patch in holder["patches"].items))
    for document in (document for text in texts if text.text[:1] != "@" for document in text.documents()):
        try:
            patch = read(document)
        except Unreadable as unreadable:
            yield unreadable
            continue
        if patch["kind"].exists:
            yield from _document_parts(patch, versions)
        else:
            config = apply_operations(config, patch.items) if patch.items else merged(config, patch)
    yield from talos_parts(config, versions)
