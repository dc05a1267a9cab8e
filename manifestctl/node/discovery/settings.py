"""Reads the kubelet's command line and systemd unit, and merges its settings: the config file, drop-ins, then flags."""

import os
import re
import shlex
import socket
from collections.abc import Iterable, Iterator, Mapping, Sequence
from glob import glob
from typing import Any, NamedTuple

from manifestctl.components.forms import seconds
from manifestctl.findings import Json
from manifestctl.node.discovery.kubelet import DEFAULT_RESCAN_SECONDS
from manifestctl.node.files import read_mapping, read_text
from manifestctl.pod.command_line import FALSE

DEFAULTS = {
    "staticPodPath": "",
    "fileCheckFrequency": "",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "imageServiceEndpoint": "",
    "podLogsDir": "/var/log/pods",
}
FLAG_OF = {
    "staticPodPath": "pod-manifest-path",
    "fileCheckFrequency": "file-check-frequency",
    "containerRuntimeEndpoint": "container-runtime-endpoint",
    "imageServiceEndpoint": "image-service-endpoint",
}
PATH_KEYS = ("staticPodPath", "podLogsDir")
# A file in an earlier folder hides one of the same name in a later folder.
UNIT_FOLDERS = ("/etc/systemd/system", "/run/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system")


class KubeletLaunch(NamedTuple):
    """Says how a kubelet is started. `defaults` holds its distribution's values for keys of the config file."""

    distribution: str
    unit: str
    arguments: Sequence[str]
    version: str = ""
    working_dir: str = "/"
    defaults: Mapping[str, str] = {}


def kubelet_settings(launch: KubeletLaunch) -> dict[str, Any]:
    """Reads the kubelet's flags and files, and returns the fields of a `Kubelet`."""
    flags = parse_flags(launch.arguments)

    def path(given: str | None) -> str:
        return os.path.normpath(os.path.join(launch.working_dir, given)) if given else ""

    main_file, config_dir = path(flags.get("config")), path(flags.get("config-dir"))
    files = [main_file] * bool(main_file) + [file for file in drop_ins(config_dir) if file.endswith(".conf")]
    configs = {file: read_mapping(file) for file in files}
    config = {**DEFAULTS, **launch.defaults}
    for file, content in configs.items():
        config.update(_layer(content or {}, os.path.dirname(file) if file == main_file else ""))
    config.update({key: flags[flag] for key, flag in FLAG_OF.items() if flag in flags})
    return {
        "directory": path(config["staticPodPath"]),
        "rescan_seconds": float(seconds(config["fileCheckFrequency"]) or DEFAULT_RESCAN_SECONDS),
        "node_name": (flags.get("hostname-override") or socket.gethostname()).strip().lower(),
        "version": launch.version,
        "runtime_socket": config["containerRuntimeEndpoint"].removeprefix("unix://"),
        "image_socket": config["imageServiceEndpoint"].removeprefix("unix://"),
        "kubeconfig": path(flags.get("kubeconfig")),
        "root_dir": path(flags.get("root-dir", "/var/lib/kubelet")),
        "pod_log_dir": path(config["podLogsDir"]),
        "node_ip": flags.get("node-ip", "").partition(",")[0],
        "distribution": launch.distribution,
        "unit": launch.unit,
        "log_file": path(flags.get("log-file")),
        "config_dir": config_dir,
        "config_files": tuple(files),
        "unread": tuple(file for file, content in configs.items() if content is None),
        "gates": _enabled_gates(configs.values(), launch.arguments),
        "cert_dir": path(flags.get("cert-dir", "/var/lib/kubelet/pki")),
        "requests_serving_certificate": _requests_serving_certificate(configs.values(), flags),
    }


def _requests_serving_certificate(configs: Iterable[Json | None], flags: Mapping[str, str]) -> bool:
    if "rotate-server-certificates" in flags:
        return flags["rotate-server-certificates"] not in FALSE
    written = [config["serverTLSBootstrap"] for config in configs if config and "serverTLSBootstrap" in config]
    return written[-1:] == [True]


def _enabled_gates(configs: Iterable[Json | None], arguments: Sequence[str]) -> tuple[str, ...]:
    gates: dict[str, object] = {}
    for config in configs:
        if config and isinstance(config.get("featureGates"), dict):
            gates.update(config["featureGates"])
    for flag, value in flag_pairs(arguments):
        if flag == "feature-gates":
            gates.update(re.findall(r"(\w+) *= *(\w+)", value))
    return tuple(name for name, value in gates.items() if str(value).lower() in ("true", "t", "1"))


def _layer(content: Json, base_dir: str) -> dict[str, str]:
    """Returns what one file sets. An empty value resets a key, and only the main file has a `base_dir` for paths."""
    layer = {key: str(content[key] or DEFAULTS[key]) for key in DEFAULTS if key in content}
    return layer | {key: os.path.join(base_dir, layer[key]) for key in PATH_KEYS if layer.get(key)}


def parse_flags(arguments: Sequence[str]) -> dict[str, str]:
    return dict(flag_pairs(arguments))


def flag_pairs(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Reads `--name=value` and `--name value`. A switch gets the next word as its value."""
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if word.startswith("--"):
            name, has_value, value = word[2:].partition("=")
            yield name.replace("_", "-"), value if has_value else following


def drop_ins(config_dir: str) -> Iterator[str]:
    """Lists every file below `config_dir` in the kubelet's order. It merges only those that end in `.conf`."""
    try:
        entries = sorted(os.scandir(config_dir), key=lambda entry: os.fsencode(entry.name))
    except (OSError, ValueError):
        return
    for entry in entries:
        yield from drop_ins(entry.path) if entry.is_dir(follow_symlinks=False) else [entry.path]


def command_of(unit: str) -> list[str]:
    """Returns the service's ExecStart with its variables filled in, from files alone. Empty without such a unit."""
    settings = _settings(unit)
    assignments = [word for line in settings["Environment"] for word in words(line)]
    for file in settings["EnvironmentFile"]:
        assignments += [" ".join(words(line)) for line in _lines(file.removeprefix("-"))]
    variables = dict(assignment.partition("=")[::2] for assignment in assignments)
    command = []
    for word in words("".join(settings["ExecStart"][:1])):
        if re.fullmatch(r"\$\w+", word):
            command += words(variables.get(word[1:], ""))
        else:
            command.append(re.sub(r"\$\{(\w+)\}", lambda name: variables.get(name[1], ""), word))
    return command


def words(text: str) -> list[str]:
    try:
        return shlex.split(text, comments=True)
    except ValueError:
        return text.split()


def _settings(unit: str) -> dict[str, list[str]]:
    """Merges the unit's file and its drop-ins. An empty value clears the earlier ones."""
    files = [path for folder in UNIT_FOLDERS if os.path.exists(path := f"{folder}/{unit}")][:1]
    drop_ins = {
        os.path.basename(path): path for folder in reversed(UNIT_FOLDERS) for path in glob(f"{folder}/{unit}.d/*.conf")
    }
    settings: dict[str, list[str]] = {"Environment": [], "EnvironmentFile": [], "ExecStart": []}
    for file in files + [drop_ins[name] for name in sorted(drop_ins)]:
        for line in _lines(file):
            key, _, value = map(str.strip, line.partition("="))
            if key in settings:
                # k0s writes a space inside an argument as \x20.
                settings[key] = [*settings[key], value.replace("\\x20", "\\ ")] if value else []
    return settings


def _lines(path: str) -> list[str]:
    kept = (line for line in read_text(path).splitlines() if not line.lstrip().startswith(("#", ";")))
    return "\n".join(kept).replace("\\\n", " ").splitlines()
