"""kubeadm's ClusterConfiguration, which kind and Cluster API hold too."""

from collections.abc import Iterator, Sequence

from manifestctl.components.kubeadm import PODS
from manifestctl.findings import Finding, quoted
from manifestctl.repository.wrappers.extra_args import Argument, VersionChoice, is_open_ended
from manifestctl.repository.wrappers.kubeadm_pods import KubeadmCluster
from manifestctl.repository.wrappers.located import Located
from manifestctl.repository.wrappers.parts import ExtraArgsForm, GeneratedPod, Part
from manifestctl.repository.wrappers.placeholders import is_unknown
from manifestctl.suggestions import nearest

SECTION_KEYS = ("extraArgs", "extraVolumes", "extraEnvs")
ETCD_KEYS = ("extraArgs", "extraEnvs")
ARGUMENT_KEYS = ("name", "value")
VOLUME_KEYS = ("name", "hostPath", "mountPath", "readOnly", "pathType")
REFUSAL = "the config is refused, and no pod is written"


def kubeadm_parts(documents: Sequence[Located], versions: VersionChoice) -> Iterator[Part]:
    """`documents` are all that kubeadm reads from one file."""
    init = next((each for each in documents if each["kind"].text == "InitConfiguration"), Located())
    for config in documents:
        if config["kind"].text == "ClusterConfiguration":
            cluster = KubeadmCluster(config, versions.of(config["kubernetesVersion"]), init["localAPIEndpoint"])
            yield from cluster_parts(cluster, takes_list(config["apiVersion"].text), patched_by(init))


def takes_list(api_version: str) -> bool | None:
    """Whether `extraArgs` is a list in that version of the config. None for a version that is not known."""
    return {"v1beta2": False, "v1beta3": False, "v1beta4": True}.get(api_version.rpartition("/")[2])


def patched_by(init: Located) -> str:
    return "a kubeadm patch" if init["patches"].exists else ""


def cluster_parts(
    cluster: KubeadmCluster, is_list: bool | None, completed_by: str = "", server_arguments: Sequence[Argument] = ()
) -> Iterator[Part]:
    for program in PODS:
        if program == "etcd" and cluster.config.at("etcd", "external").exists:
            continue
        section, name = cluster.section(program), PODS[program].section
        yield from _faults(section, name, is_list)
        pod = cluster.pod(program, server_arguments if program == "kube-apiserver" else ())
        form = ExtraArgsForm(name, bool(section["extraArgs"].items) if is_list is None else is_list)
        others = "a placeholder" if is_open_ended(section) else completed_by
        yield GeneratedPod(pod, section if section.origin else cluster.config, form, others)


def _faults(section: Located, name: str, is_list: bool | None) -> Iterator[Finding]:
    """Yields what kubeadm refuses or drops before it writes a pod."""
    arguments = section["extraArgs"]
    yield from _misspelt_keys(section, name, ETCD_KEYS if name == PODS["etcd"].section else SECTION_KEYS)
    for volume in section["extraVolumes"].items:
        yield from _misspelt_keys(volume, "a volume", VOLUME_KEYS)
    if not arguments.exists or arguments.is_unknown:
        return
    if not isinstance(arguments.data, {True: list, False: dict, None: list | dict}[is_list]):
        shape, example = (
            ("a list", '"- name: FLAG" with "value: VALUE" below it') if is_list else ("a mapping", '"FLAG: VALUE"')
        )
        message = f"in this apiVersion, {name}.extraArgs is {shape}"
        yield from arguments.fault(
            Finding("wrong-type", "error", message, (), f"write each flag as {example}", REFUSAL)
        )
        return
    for item in arguments.items:
        yield from _misspelt_keys(item, "an argument", ARGUMENT_KEYS)
        if not item["name"].text and not item.is_unknown:
            fix = 'write "- name: FLAG" with "value: VALUE" below it'
            yield from item.fault(Finding("wrong-type", "error", "this argument has no name", (), fix, REFUSAL))
    for value in (*arguments.mapping.values(), *(item["value"] for item in arguments.items)):
        if not isinstance(value.data, str | None):
            fix = f"write {quoted(value.text)}" if value.text else "write it on one line, as the flag takes it"
            yield from value.fault(Finding("wrong-type", "error", "a flag's value must be a string", (), fix, REFUSAL))


def _misspelt_keys(mapping: Located, holder: str, keys: Sequence[str]) -> Iterator[Finding]:
    """A key that resembles none of `keys` may be one of a later release."""
    for key, value in mapping.mapping.items():
        near = None if key in SECTION_KEYS + tuple(keys) else nearest(key, keys, 0.85)
        if near and not is_unknown(key):
            message, fix = f"{quoted(key)} is not a field of {holder}", f"did you mean {near}?"
            effect = "the pod is written without it"
            yield from value.fault(Finding("unknown-field", "error", message, (), fix, effect, at_key=True))
