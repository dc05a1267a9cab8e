"""etcd's settings. A config file takes the place of all else; without one, a flag overrules its ETCD_ variable."""

import copy
import json
from functools import cached_property

from manifestctl.components.addresses import Listener
from manifestctl.components.component import Component, Isolated, mapping_in
from manifestctl.components.forms import integer, split_url
from manifestctl.findings import FieldPath, Json
from manifestctl.pod.command_line import CommandLine, Flag
from manifestctl.pod.words import expanded_variables

LISTENER_FLAGS = ("listen-metrics-urls", "listen-client-http-urls", "listen-client-urls", "listen-peer-urls")
DATA_FLAGS = ("data-dir", "wal-dir")
# A config file nests the settings of TLS, and their flags have these prefixes.
TLS_SECTIONS = {"client-transport-security": "", "peer-transport-security": "peer-"}
WILDCARDS = {"//0.0.0.0:": "//127.0.0.1:", "//[::]:": "//[::1]:"}
CLIENT_PORT = 2379
SCRATCH_URL = f"http://127.0.0.1:{CLIENT_PORT}"
DEFAULT_QUOTA = 2 << 30


def size_text(size: int) -> str:
    unit, length = next((one for one in (("GiB", 1 << 30), ("MiB", 1 << 20)) if size >= one[1]), ("KiB", 1 << 10))
    return f"{size / length:.1f} {unit}"


def flag_of_variable(variable: str) -> str | None:
    return variable[5:].lower().replace("_", "-") if variable.startswith("ETCD_") else None


class Etcd(Component):
    program = "etcd"
    defaults = {  # noqa: RUF012
        "name": "default",
        "listen-client-urls": "http://localhost:2379",
        "listen-peer-urls": "http://localhost:2380",
        "initial-advertise-peer-urls": "http://localhost:2380",
    }
    reread_flags = ("cert-file", "key-file", "client-", "peer-cert-file", "peer-key-file", "peer-client-", "peer-crl-")
    is_proven_when_ready = True
    usual_data = ("/var/lib/etcd",)
    data_marks = ("member/snap",)

    @cached_property
    def line_with_variables(self) -> CommandLine:
        """The command line as if each variable were given as its flag. etcd skips an empty variable."""
        words = expanded_variables(self.line.field, self.line.container)
        for word in self.line.launch.prelude:
            variable, _, value = word.text.partition("=")
            words[variable] = word._replace(text=value)
        return self.line.with_defaults(
            Flag(name, word.text, word.field, word.field, word.known)
            for variable, word in words.items()
            if (name := flag_of_variable(variable)) and (word.text or not word.known)
        )

    @property
    def has_config(self) -> bool:
        return self.line_with_variables.flag("config-file") is not None

    @cached_property
    def _config(self) -> Json | None:
        return mapping_in(self.read(self._config_path)) if self._config_path else None

    @property
    def _config_path(self) -> str:
        return self.mounts.host_path(self.line_with_variables.value("config-file") or "")

    def setting(self, name: str) -> str | None:
        if self.has_config:
            return None if self._config is None else _in_config(self._config, name) or self.defaults.get(name, "")
        if flag := self.line_with_variables.flag(name):
            return ("true" if flag.value is None else flag.value) if flag.known else None
        return None if self.has_unseen_settings else self.defaults.get(name, "")

    @cached_property
    def has_unseen_settings(self) -> bool:
        """A script may export a variable, and we follow only those that stand before the program's name."""
        launch = self.line.launch
        exported = launch.script.text.count("ETCD_") if launch.script else 0
        is_exporting = exported > sum(word.text.count("ETCD_") for word in launch.prelude)
        return is_exporting or self.line.is_open_ended or "envFrom" in self.line.container

    def field_of(self, name: str) -> FieldPath:
        flag = self.line_with_variables.flag("config-file" if self.has_config else name)
        return flag.value_field if flag else self.line.field

    @property
    def listeners(self) -> list[Listener]:
        settings = {name: self.setting(name) for name in LISTENER_FLAGS}
        if None in settings.values():
            return []
        urls = ((name, split_url(url)) for name, text in settings.items() for url in (text or "").split(","))
        return [Listener(url[0], url[1], int(url[2] or 0), name) for name, url in urls if url]

    @property
    def client_urls(self) -> list[str]:
        return self._urls("listen-client-urls", "advertise-client-urls")

    @property
    def advertised_urls(self) -> list[str]:
        return list(filter(None, (self.setting("advertise-client-urls") or "").split(",")))

    @property
    def peer_urls(self) -> list[str]:
        return self._urls("listen-peer-urls", "initial-advertise-peer-urls")

    def _urls(self, listened: str, advertised: str) -> list[str]:
        """Returns the URLs at which this node can reach the member. Where they are unknown, the default is tried."""
        urls = f"{self.setting(listened) or self.defaults[listened]},{self.setting(advertised) or ''}"
        for wildcard, loopback in WILDCARDS.items():
            urls = urls.replace(wildcard, loopback)
        return list(dict.fromkeys(filter(None, urls.split(","))))

    @property
    def quota(self) -> int | None:
        """The size of the database at which it refuses writes. None where there is no limit, or it is unknown."""
        written = self.setting("quota-backend-bytes")
        quota = None if written is None else integer(written or "0")
        return None if quota is None or quota < 0 else quota or DEFAULT_QUOTA

    @property
    def initial_members(self) -> set[str]:
        """The members that there were when this one joined. The cluster may have grown since."""
        return {peer.partition("=")[0] for peer in (self.setting("initial-cluster") or "").split(",") if peer}

    def folder(self, name: str) -> str | None:
        """Returns the container's path for `data-dir` or `wal-dir`, with etcd's defaults. None where it is unknown."""
        written = self.setting(name)
        if written == "" and name == "data-dir":
            written = (member := self.setting("name")) and f"{member}.etcd"
        elif written == "":
            written = (data := self.folder("data-dir")) and f"{data}/member/wal"
        return self.mounts.absolute(written) if written else None

    def host_folder(self, name: str) -> str:
        """Returns where that folder lies on the host. It is empty where that is unknown."""
        return self.mounts.host_path(self.folder(name) or "")

    @property
    def data_directories(self) -> list[str]:
        return [path for name in DATA_FLAGS if (path := self.host_path(name))]

    @classmethod
    def scratch(cls, image: str, folder: str = "") -> Json:
        """Returns a pod to stand in for an external etcd. `folder` has the host's program, if the image has none."""
        flags = [f"--{name}-client-urls={SCRATCH_URL}" for name in ("listen", "advertise")]
        probe = {"httpGet": {"scheme": "HTTP", "host": "127.0.0.1", "port": CLIENT_PORT, "path": "/health"}}
        volumes: list[Json] = [{"name": "data", "emptyDir": {}}]
        volumes += [{"name": "host", "hostPath": {"path": folder}}] if folder else []
        container = {
            "name": cls.program,
            "image": image,
            "command": ["/host/etcd" if folder else "etcd", "--data-dir=/data/etcd", *flags],
            "readinessProbe": probe,
            "volumeMounts": [{"name": one["name"], "mountPath": f"/{one['name']}"} for one in volumes],
        }
        spec = {"hostNetwork": True, "containers": [container], "volumes": volumes}
        return {"metadata": {"name": cls.program, "namespace": "kube-system"}, "spec": spec}

    def isolated(self, is_stand_in: bool) -> Isolated:
        """Makes it the founder of a new cluster, since without its data it would wait for its peers.

        A member that has its data ignores the settings that this replaces.
        """
        if self.line.launch.script or any(map(self.setting, ("discovery", "discovery-srv", "discovery-token"))):
            return Isolated(self.pod, doubts=["etcd may be looking for other members, which it cannot reach here"])
        replaced = {"initial-cluster-state": "new"} if self.setting("initial-cluster-state") == "existing" else {}
        if self.initial_members:
            urls = (self.setting("initial-advertise-peer-urls") or "").split(",")
            replaced["initial-cluster"] = ",".join(f"{self.setting('name')}={url}" for url in urls)
        if self._config is not None:
            return Isolated(self.pod, {self._config_path: json.dumps(self._config | replaced).encode()})
        pod = copy.deepcopy(self.pod)
        for name, value in replaced.items():
            flag, (*path, last) = self.line.flag(name), self.field_of(name)
            parent = pod
            for step in path:
                parent = parent[step]  # type: ignore[index]
            parent[last] = f"--{name}={value}" if flag and not flag.is_split else value  # type: ignore[index]
        return Isolated(pod)


def _in_config(config: Json, name: str) -> str:
    nested = {
        prefix + key: value
        for section, prefix in TLS_SECTIONS.items()
        if isinstance(config.get(section), dict)
        for key, value in config[section].items()
    }
    value = (config | nested).get(name)
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)
