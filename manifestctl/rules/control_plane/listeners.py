"""Works out from a program's flags where it listens."""

from manifestctl.components import forms
from manifestctl.components.addresses import Listener
from manifestctl.pod.command_line import CommandLine

DEFAULT_PORTS = {"kube-apiserver": 6443, "kube-controller-manager": 10257, "kube-scheduler": 10259, "etcd": 2381}
ETCD_LISTENERS = ("listen-metrics-urls", "listen-client-http-urls", "listen-client-urls", "listen-peer-urls")
ETCD_DEFAULTS = {"listen-client-urls": "http://localhost:2379", "listen-peer-urls": "http://localhost:2380"}


def listeners_of(line: CommandLine) -> list[Listener]:
    """Returns the program's listeners, or none where they cannot be known."""
    return _etcd_listeners(line) if line.program == "etcd" else _listeners(line)


def _listeners(line: CommandLine) -> list[Listener]:
    port, address = line.flag("secure-port"), line.flag("bind-address")
    number = forms.integer(port.value or "") if port else DEFAULT_PORTS.get(line.program)
    if number is None or line.program == "kube-proxy":
        return []
    return [Listener("https", (address and line.value(address.name)) or "", number, "secure-port")]


def _etcd_listeners(line: CommandLine) -> list[Listener]:
    listeners = []
    for name in ETCD_LISTENERS:
        urls = line.value(name) if line.flag(name) else ETCD_DEFAULTS.get(name, "")
        if urls is None:
            return []
        for parts in filter(None, map(forms.split_url, urls.split(","))):
            listeners.append(Listener(parts[0], parts[1], int(parts[2] or 0), name))
    return listeners
