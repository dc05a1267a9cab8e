"""Builds the pods that kubeadm writes from a ClusterConfiguration, which kind and Cluster API hold too, or patches.

They have only what the rules look at. A test holds them against real kubeadm.
"""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from manifestctl.components.kubeadm import (
    AUTHORIZATION_MODES,
    ETCD_CLIENT,
    ETCD_VERSIONS,
    FLEX_VOLUMES,
    LOCAL_ETCD,
    PKI,
    PODS,
    PROBE_PORT_NAME,
    TRUST_STORES,
    patch_target,
)
from manifestctl.findings import Finding, Json, quoted
from manifestctl.repository.wrappers.excerpt import UNKNOWN, Excerpt, is_unknown
from manifestctl.repository.wrappers.extra_args import (
    Argument,
    VersionChoice,
    extra_arguments,
    host_mount,
    is_open_ended,
    last_value,
    overridden,
    static_pod,
    stock_image,
    version_numbers,
)
from manifestctl.repository.wrappers.located import Located, Unreadable, apply_operations, built, merged, read
from manifestctl.repository.wrappers.parts import ExtraArgsForm, GeneratedPod, Part
from manifestctl.suggestions import nearest

# Stands for the node's address where the config leaves that to kubeadm.
SOME_ADDRESS = "192.0.2.1"
SECTION_KEYS = ("extraArgs", "extraVolumes", "extraEnvs")
ETCD_KEYS = ("extraArgs", "extraEnvs")
ARGUMENT_KEYS = ("name", "value")
VOLUME_KEYS = ("name", "hostPath", "mountPath", "readOnly", "pathType")
# The last release that reads each old version of the config. One that names no release is for that, at the latest.
LAST_RELEASES = {"v1alpha3": "1.14", "v1beta1": "1.21", "v1beta2": "1.26"}
REFUSAL = "the config is refused, and no pod is written"


class KubeadmDefaults(NamedTuple):
    """What kubeadm gives one program in this cluster, besides what it gives it in every cluster."""

    flags: Json
    mounts: list[tuple[Json, Json]]
    probe: Json


class KubeadmCluster:
    """Builds one cluster's control-plane pods.

    `config` is a ClusterConfiguration, `written` names the version, and `endpoint` is the `localAPIEndpoint` of an
    InitConfiguration.
    """

    def __init__(self, config: Located, written: Located, versions: VersionChoice, endpoint: Located) -> None:
        self.config, self.version, self._written = config, (version := versions.of(written)), written.text
        self.minor = (*version_numbers(version.text), 0, 0)[1]
        self.pki = config["certificatesDir"].text or PKI
        self.port = endpoint["bindPort"] if endpoint["bindPort"].data else Located(PODS["kube-apiserver"].probe_port)
        address = endpoint["advertiseAddress"]
        self.address = "" if address.is_unknown or address.text in ("0.0.0.0", "::") else address.text

    def section(self, program: str) -> Located:
        return self.config.at(*PODS[program].section.split("."))

    def image(self, program: str) -> str:
        """Returns what the config says of the program's image."""
        section, tag = self.section(program), self._written
        if program == "etcd":
            tag = section["imageTag"].text or ETCD_VERSIONS.get(self.minor, "")
        repository = section["imageRepository"].text or self.config["imageRepository"].text
        return f"{repository}/{program}:{tag}".rstrip(":") if repository else tag

    def pod(self, program: str, more: Sequence[Argument] = ()) -> Located:
        section = self.section(program)
        extra = [*extra_arguments(section), *more]
        image = stock_image(program, self.version)
        if program == "etcd":
            tag = section["imageTag"] if section["imageTag"].text else Located(ETCD_VERSIONS.get(self.minor))
            image, defaults = stock_image(program, tag), self._etcd(extra, version_numbers(tag.text))
        elif program == "kube-apiserver":
            extra, defaults = [self._known_modes(argument) for argument in extra], self._api_server()
        else:
            defaults = self._controller(program, extra)
        files = {name: f"{self.pki}/{file}" for name, file in PODS[program].certificates.items()}
        flags = {**PODS[program].fixed_flags, **files, **defaults.flags}
        # The first releases that had --authorization-config still wrote the flag that rules it out.
        is_early = (1, 29) < version_numbers(self.version.text) <= (1, 29, 4)
        if last_value(extra, "authorization-config").exists and not is_early:
            flags.pop("authorization-mode", None)
        arguments = overridden(flags, extra)
        if self.minor < 35:
            arguments.sort(key=lambda argument: (argument.name, argument.value.text))
        # A volume replaces an earlier one of the same name, also one of kubeadm's.
        mounts: dict[str, Sequence[Any]] = {mount[0]["name"]: mount for mount in defaults.mounts}
        mounts |= {item["name"].text: _extra_mount(item) for item in section["extraVolumes"].items if item.mapping}
        probes = ["startupProbe", "livenessProbe"]
        if program == "kube-apiserver" or self.minor >= {"etcd": 31, "kube-scheduler": 32}.get(program, 1000):
            probes.append("readinessProbe")
        container = {name: {"httpGet": defaults.probe} for name in probes}
        return static_pod(program, image, arguments, list(mounts.values()), env=section["extraEnvs"], **container)

    def _shared_mounts(self) -> list[tuple[Json, Json]]:
        folders = {"k8s-certs": self.pki, **TRUST_STORES}
        return [host_mount(name, path, "DirectoryOrCreate") for name, path in folders.items()]

    def _setting(self, key: str, default: str) -> Located:
        value = self.config.at("networking", key)
        return value if value.text else Located(default)

    def _api_server(self) -> KubeadmDefaults:
        domain = self._setting("dnsDomain", "cluster.local").text
        flags: Json = {
            "advertise-address": self.address or UNKNOWN,
            "secure-port": self.port,
            "service-account-issuer": f"https://kubernetes.default.svc.{domain}",
            "service-cluster-ip-range": self._setting("serviceSubnet", "10.96.0.0/12"),
        }
        mounts = self._shared_mounts()
        if (external := self.config.at("etcd", "external")).exists:
            flags["etcd-servers"] = ",".join(item.text for item in external["endpoints"].items) or UNKNOWN
            files = {name: external[key] for name, (key, _) in ETCD_CLIENT.items() if external[key].text}
            folders = {posixpath.dirname(file.text) for file in files.values()} - {self.pki, *TRUST_STORES.values(), ""}
            mounts += [
                host_mount(f"etcd-certs-{n}", path, "DirectoryOrCreate") for n, path in enumerate(sorted(folders))
            ]
            flags |= files
        else:
            advertised = last_value(extra_arguments(self.section("etcd")), "advertise-client-urls")
            flags["etcd-servers"] = advertised.text or LOCAL_ETCD
            flags |= {name: f"{self.pki}/{file}" for name, (_, file) in ETCD_CLIENT.items()}
        return KubeadmDefaults(
            flags, mounts, {"host": self.address, "port": self.port, "path": "/livez", "scheme": "HTTPS"}
        )

    def _known_modes(self, argument: Argument) -> Argument:
        """Older releases of kubeadm leave out an authorization mode that they do not know."""
        if argument.name != "authorization-mode" or not 0 < self.minor < 30 or argument.value.is_unknown:
            return argument
        modes = [mode for mode in argument.value.text.split(",") if mode in AUTHORIZATION_MODES]
        return argument._replace(value=Located(",".join(modes) or "Node,RBAC", argument.value.origin))

    def _controller(self, program: str, extra: Sequence[Argument]) -> KubeadmDefaults:
        kubeconfig = f"/etc/kubernetes/{program.removeprefix('kube-')}.conf"
        flags: Json = dict.fromkeys(("kubeconfig", "authentication-kubeconfig", "authorization-kubeconfig"), kubeconfig)
        mounts = [host_mount("kubeconfig", kubeconfig, "FileOrCreate")]
        if program == "kube-controller-manager":
            plugins = last_value(extra, "flex-volume-plugin-dir").text or FLEX_VOLUMES
            mounts += [*self._shared_mounts(), host_mount("flexvolume-dir", plugins, "DirectoryOrCreate", False)]
            if (pods := self._setting("podSubnet", "")).text:
                flags |= {"allocate-node-cidrs": "true", "cluster-cidr": pods}
                flags["service-cluster-ip-range"] = self._setting("serviceSubnet", "10.96.0.0/12")
        bound = last_value(extra, "bind-address").text or "127.0.0.1"
        host = "" if bound in ("0.0.0.0", "::") else bound
        return KubeadmDefaults(
            flags, mounts, {"host": host, "port": PODS[program].probe_port, "path": "/healthz", "scheme": "HTTPS"}
        )

    def _etcd(self, extra: Sequence[Argument], version: tuple[int, ...]) -> KubeadmDefaults:
        address = f"[{self.address}]" if ":" in self.address else self.address or SOME_ADDRESS
        data = self.section("etcd")["dataDir"]
        data = data if data.text else Located("/var/lib/etcd")
        flags: Json = {
            "advertise-client-urls": f"https://{address}:2379",
            "data-dir": data,
            "listen-client-urls": f"https://127.0.0.1:2379,https://{address}:2379",
            "listen-metrics-urls": "http://127.0.0.1:2381",
            "listen-peer-urls": f"https://{address}:2380",
        }
        if self.minor >= 34 and version >= (3, 6):
            flags |= {"feature-gates": "InitialCorruptCheck=true", "watch-progress-notify-interval": "5s"}
        elif self.minor in ETCD_VERSIONS and version:
            flags |= {"experimental-initial-corrupt-check": "true", "experimental-watch-progress-notify-interval": "5s"}
        mounts = [
            host_mount("etcd-data", data, "DirectoryOrCreate", False),
            host_mount("etcd-certs", f"{self.pki}/etcd", "DirectoryOrCreate", False),
        ]
        probe = _metrics_endpoint(last_value(extra, "listen-metrics-urls").text)
        return KubeadmDefaults(flags, mounts, probe | {"path": "/livez" if self.minor >= 31 else "/health"})


def _metrics_endpoint(urls: str) -> Json:
    """etcd's probes follow the first of its metrics URLs."""
    try:
        url = urlsplit(urls.partition(",")[0])
        host, port, scheme = url.hostname, url.port, url.scheme
    except ValueError:
        host, port, scheme = None, None, ""
    return {
        "host": host or "127.0.0.1",
        "port": port or PODS["etcd"].probe_port,
        "scheme": "HTTPS" if scheme == "https" else "HTTP",
    }


def _extra_mount(item: Located) -> list[Located]:
    halves = host_mount(item["name"], item["mountPath"], item["pathType"], item["readOnly"], item["hostPath"])
    return [built(half, item.origin) for half in halves]


def kubeadm_parts(documents: Sequence[Located], versions: VersionChoice) -> Iterator[Part]:
    """Yields the pods of a kubeadm config, and its faults. `documents` are all that kubeadm reads from one file."""
    init = next((each for each in documents if each["kind"].text == "InitConfiguration"), Located())
    for config in documents:
        if config["kind"].text == "ClusterConfiguration":
            last = LAST_RELEASES.get(config["apiVersion"].text.rpartition("/")[2])
            choice = versions._replace(fallback=last) if last else versions
            cluster = KubeadmCluster(config, config["kubernetesVersion"], choice, init["localAPIEndpoint"])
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
        yield GeneratedPod(
            pod, section if section.origin else cluster.config, form, others, image=cluster.image(program)
        )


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


def program_in_name(path: str) -> str | None:
    """Returns the program that a patch is for. A repository may name it otherwise than kubeadm demands."""
    match = re.search(rf"(?<![a-z])(?:{'|'.join(PODS)})", os.path.basename(path))
    return match[0] if match else None


def is_applied_with(path: str, other: str) -> bool:
    """Whether kubeadm lays the other file over the same pod."""
    (folder, name), (other_folder, other_name) = os.path.split(path), os.path.split(other)
    target = patch_target(name)
    return target is not None and folder == other_folder and name != other_name and patch_target(other_name) == target


def patch_parts(
    path: str, documents: Sequence[Excerpt], versions: VersionChoice, other_files: Mapping[str, str]
) -> Iterator[Part]:
    """Applies this patch, and those among `other_files` that go with it, in kubeadm's order. Raises Unreadable."""
    patches = {path: [read(document) for document in documents]}
    texts, others = [document.text for document in documents], []
    for other in other_files:
        excerpt = documents[0].decoded(other_files[other]) if is_applied_with(path, other) else None
        # One that cannot be read has a finding of its own.
        with suppress(Unreadable):
            if excerpt and not excerpt.has_statements and (own := list(excerpt.documents())):
                patches[other] = [read(document) for document in own]
                others += own
                texts.append(excerpt.text)
    pod = KubeadmCluster(built({}), Located(), versions, Located()).pod(program_in_name(path) or "")
    if any(PROBE_PORT_NAME in text for text in texts):
        _name_probe_port(pod.at("spec", "containers").items[0])
    for name in sorted(patches):
        for patch in patches[name]:
            pod = apply_operations(pod, patch.items) if patch.items else merged(pod, patch, "+merge." not in name)
    # A fault that lies in no line, such as an absent flag, is reported once, for the last patch.
    yield GeneratedPod(pod, patches[path][0], None, "the kubeadm config or another patch", others, path == max(patches))


def _name_probe_port(container: Located) -> None:
    """Gives the container the form of the releases whose probes name their port."""
    port = container.at("livenessProbe", "httpGet", "port")
    container.mapping["ports"] = built([{"name": PROBE_PORT_NAME, "containerPort": port}])
    for value in container.mapping.values():
        if value["httpGet"].exists:
            value["httpGet"].mapping["port"] = Located(PROBE_PORT_NAME)
