"""What a rule looks at."""

from collections.abc import Callable, Iterator, Sequence

from manifestctl.document.document import Document
from manifestctl.findings import Finding, Json
from manifestctl.kubelet.decode import Misfit
from manifestctl.kubelet.releases import Release
from manifestctl.pod.containers import containers_of


class Subject:
    """`pod` is decoded and defaulted but may be invalid, so any field below `metadata` and `spec` may be absent.

    `on_node` is true where the file is in, or bound for, the directory of a kubelet on this machine. Only then
    may a rule look at the machine's files. `dropped` are the keys that the kubelet does not know.
    """

    def __init__(
        self, pod: Json, document: Document, release: Release, on_node: bool = False, dropped: Sequence[Misfit] = ()
    ) -> None:
        self.pod, self.document, self.release, self.on_node, self.dropped = pod, document, release, on_node, dropped
        self.containers = containers_of(pod)


Rule = Callable[[Subject], Iterator[Finding]]
