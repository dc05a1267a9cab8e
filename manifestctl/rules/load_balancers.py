"""Works out where HAProxy and nginx listen, which often run as static pods in front of the API server."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise

from manifestctl.components.addresses import Listener, split_address
from manifestctl.findings import Json
from manifestctl.pod.launch import image_name
from manifestctl.pod.mounts import Mounts
from manifestctl.rules.endpoints import ServerEndpoint
from manifestctl.rules.subject import Subject

# By image: its config, the option that names another one, and the line that opens TCP ports.
PROGRAMS = {
    "haproxy": ("/usr/local/etc/haproxy/haproxy.cfg", "-f", r"(?m)^[ \t]*bind[ \t]+([^\s#]+)"),
    "nginx": (
        "/etc/nginx/nginx.conf",
        "-c",
        r"(?m)^[ \t]*listen[ \t]+([^\s;#]+)(?![^;\n]{0,200}\b(?:udp|quic)\b)[\s;]",
    ),
}
MOST_LISTENERS = 100


def servers(subject: Subject) -> Iterator[ServerEndpoint]:
    for field, container in subject.containers:
        program = image_name(container)
        if field[1] == "containers" and program in PROGRAMS:
            listeners = tuple(islice(_listeners(subject, container, program), MOST_LISTENERS))
            # HAProxy sets SO_REUSEPORT by default.
            yield ServerEndpoint(program, field, listeners, shares_ports=program == "haproxy")


def runs_in(pod: Json) -> bool:
    """Tells whether the pod is one that may stand in front of the control plane."""
    is_system = pod["metadata"].get("namespace") == "kube-system" and pod["spec"].get("hostNetwork")
    return bool(is_system) and any(image_name(container) in PROGRAMS for container in pod["spec"]["containers"])


def config_path(container: Json) -> str | None:
    """Returns the config that a load balancer reads, which its image names if the manifest does not."""
    if (program := image_name(container)) not in PROGRAMS:
        return None
    path, option, _ = PROGRAMS[program]
    return str(dict(pairwise([*container.get("command", ()), *container.get("args", ())])).get(option, path))


def _listeners(subject: Subject, container: Json, program: str) -> Iterator[Listener]:
    pattern = PROGRAMS[program][2]
    on_host = Mounts(subject.pod, container).host_path(config_path(container) or "")
    content = subject.host.read(on_host) if on_host else None
    for line in re.finditer(pattern, (content or b"").decode(errors="replace")):
        for written in line[1].split(","):
            address = re.sub(r"^(ipv[46]|tcp[46]?)@", "", f":{written}" if written.isdigit() else written)
            if re.search(r":[0-9]+$", address) and "@" not in address and (parts := split_address(address)):
                yield Listener("", parts[1].replace("*", ""), parts[2], "")
