"""Works out from a program's flags where it listens."""

from typing import NamedTuple

from manifestctl.rules.control_plane import forms
from manifestctl.rules.control_plane.inspection import Inspection

DEFAULT_PORTS = {"kube-apiserver": 6443, "kube-controller-manager": 10257, "kube-scheduler": 10259, "etcd": 2381}
ETCD_LISTENERS = ("listen-metrics-urls", "listen-client-http-urls", "listen-client-urls", "listen-peer-urls")
ETCD_DEFAULTS = {"listen-client-urls": "http://localhost:2379", "listen-peer-urls": "http://localhost:2380"}
EVERYWHERE = ("", "0.0.0.0", "::")


class Listener(NamedTuple):
    scheme: str
    host: str
    port: int
    flag: str


def listeners_of(inspection: Inspection) -> list[Listener]:
    """Returns the program's listeners, or none where they cannot be known."""
    return _etcd_listeners(inspection) if inspection.program == "etcd" else _listeners(inspection)


def _listeners(inspection: Inspection) -> list[Listener]:
    line = inspection.line
    port, address = line.flag("secure-port"), line.flag("bind-address")
    number = forms.integer(port.value or "") if port else DEFAULT_PORTS.get(inspection.program)
    if number is None or inspection.program == "kube-proxy":
        return []
    return [Listener("https", (address and line.value(address.name)) or "", number, "secure-port")]


def _etcd_listeners(inspection: Inspection) -> list[Listener]:
    listeners = []
    for name in ETCD_LISTENERS:
        urls = inspection.line.value(name) if inspection.line.flag(name) else ETCD_DEFAULTS.get(name, "")
        if urls is None:
            return []
        for parts in filter(None, map(forms.split_url, urls.split(","))):
            listeners.append(Listener(parts[0], parts[1], int(parts[2] or 0), name))
    return listeners
