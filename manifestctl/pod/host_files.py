"""The files of the host that a pod's flags name."""

from manifestctl.findings import Json
from manifestctl.pod.containers import containers_of
from manifestctl.pod.mounts import Mounts, clean
from manifestctl.pod.words import container_words


def named_host_paths(pod: Json) -> set[str]:
    """Returns the host's path for each absolute path on a command line that a hostPath mount covers."""
    found = set()
    for field, container in containers_of(pod) if pod else ():
        mounts = Mounts(pod, container)
        for word in container_words(field, container):
            value = word.text.partition("=")[2] if word.text.startswith("-") else word.text
            path = clean(value)
            if value.startswith("/") and (mount := mounts.covering(path)) and (on_host := mount.on_host(path)):
                found.add(on_host)
    return found
