"""The variables and the command line that the kubelet would give a container."""

import socket
from collections.abc import Mapping

from manifestctl.findings import Json
from manifestctl.node.health.matching import expand
from manifestctl.writing.rehearsal.model import CannotRehearse, RehearsalSetup

DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def variables_of(pod: Json, spec: Json, setup: RehearsalSetup, services: Mapping[str, str]) -> dict[str, str]:
    """Returns what `$(NAME)` can refer to. `services` are the variables that point to the cluster's API."""
    if spec.get("envFrom"):
        raise CannotRehearse("only the kubelet knows the variables of its envFrom")
    variables = dict(services)
    for entry in spec.get("env", ()):
        if "valueFrom" in entry:
            variables[entry["name"]] = _referred_value(entry, pod, setup)
        else:
            variables[entry["name"]] = expand(entry.get("value", ""), variables)
    return variables


def environment_of(variables: Mapping[str, str], image: Json) -> list[str]:
    inherited = dict(entry.partition("=")[::2] for entry in image.get("Env") or ())
    merged = {"PATH": DEFAULT_PATH, "HOSTNAME": socket.gethostname(), **inherited, **variables}
    return [f"{name}={value}" for name, value in merged.items()]


def arguments_of(spec: Json, variables: Mapping[str, str], image: Json) -> list[str]:
    command, arguments = ([expand(word, variables) for word in spec.get(key, ())] for key in ("command", "args"))
    if command:
        return command + arguments
    return [*(image.get("Entrypoint") or ()), *(arguments or image.get("Cmd") or ())]


def _referred_value(entry: Json, pod: Json, setup: RehearsalSetup) -> str:
    metadata, node = pod["metadata"], setup.kubelet.node_name
    path = entry["valueFrom"].get("fieldRef", {}).get("fieldPath", "")
    group, _, key = path.removeprefix("metadata.").partition("['")
    if key:
        return str(metadata.get(group, {}).get(key.removesuffix("']"), ""))
    values = {
        "metadata.name": f"{metadata['name']}-{node}",
        "metadata.namespace": metadata.get("namespace") or "default",
        "metadata.uid": metadata.get("uid") or "0" * 32,
        "spec.nodeName": node,
        "spec.serviceAccountName": "",
        **dict.fromkeys(("status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs"), setup.address),
    }
    if path not in values:
        raise CannotRehearse(f"only the kubelet knows the value of its variable {entry['name']}")
    return str(values[path])
