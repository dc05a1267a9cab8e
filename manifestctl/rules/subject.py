"""Defines a rule, and the pod and host that it is given."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from manifestctl.document.document import Document
from manifestctl.findings import Finding, Json
from manifestctl.kubelet.decode import Misfit
from manifestctl.kubelet.releases import Release
from manifestctl.pod.command_line import command_lines_of
from manifestctl.pod.containers import containers_of
from manifestctl.rules.endpoints import Endpoint
from manifestctl.rules.host import Host


class Subject:
    """The pod that a rule judges, with its text and its host. No rule changes it.

    `pod` is decoded and defaulted but may be invalid, so any field below `metadata` and `spec` may be absent. `host` is
    all that a rule may know of the machine. `dropped` are the keys that the kubelet does not know. `upgrade_to` is the
    release whose programs take the place of those in the images.
    """

    def __init__(
        self,
        pod: Json,
        document: Document,
        release: Release,
        host: Host,
        dropped: Sequence[Misfit] = (),
        upgrade_to: Release | None = None,
    ) -> None:
        self.pod, self.document, self.release, self.host, self.dropped = pod, document, release, host, dropped
        self.upgrade_to = upgrade_to
        self.containers = containers_of(pod)
        self.command_lines = list(command_lines_of(self.containers))


class Advice(NamedTuple):
    """What the rules find in one pod. `endpoints` are for the comparison with the directory's other pods."""

    findings: list[Finding]
    endpoints: list[Endpoint]


Rule = Callable[[Subject], Iterator[Finding]]
