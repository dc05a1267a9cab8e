"""The pods that kubeadm writes, as far as the rules look at them. A test holds this against real kubeadm."""

import posixpath
from collections.abc import Sequence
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
    TRUST_STORES,
)
from manifestctl.findings import Json
from manifestctl.repository.wrappers.extra_args import (
    Argument,
    extra_arguments,
    host_mount,
    last_value,
    overridden,
    static_pod,
    stock_image,
    version_numbers,
)
from manifestctl.repository.wrappers.located import Located, built
from manifestctl.repository.wrappers.placeholders import UNKNOWN

# Stands for the node's address where the config leaves that to kubeadm.
SOME_ADDRESS = "192.0.2.1"


class KubeadmDefaults(NamedTuple):
    """What kubeadm gives one program in this cluster, besides what it gives it in every cluster."""

    flags: Json
    mounts: list[tuple[Json, Json]]
    probe: Json


class KubeadmCluster:
    """`config` is a ClusterConfiguration, and `endpoint` the `localAPIEndpoint` of an InitConfiguration."""

    def __init__(self, config: Located, version: Located, endpoint: Located) -> None:
        self.config, self.version = config, version
        self.minor = (*version_numbers(version.text), 0, 0)[1]
        self.pki = config["certificatesDir"].text or PKI
        self.port = endpoint["bindPort"] if endpoint["bindPort"].data else Located(PODS["kube-apiserver"].probe_port)
        address = endpoint["advertiseAddress"]
        self.address = "" if address.is_unknown or address.text in ("0.0.0.0", "::") else address.text

    def section(self, program: str) -> Located:
        return self.config.at(*PODS[program].section.split("."))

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
