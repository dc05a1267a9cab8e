"""What a rule looks at."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from manifestctl.document.document import Document
from manifestctl.findings import FieldPath, Finding, Json
from manifestctl.kubelet.decode import Misfit
from manifestctl.kubelet.releases import Release


class Subject(NamedTuple):
    """`pod` is decoded and defaulted but may be invalid, so any field below `metadata` and `spec` may be absent.

    `on_node` is true where the file is in, or bound for, the directory of a kubelet on this machine. Only then
    may a rule look at the machine's files. `dropped` are the keys that the kubelet does not know.
    """

    pod: Json
    document: Document
    release: Release
    on_node: bool = False
    dropped: Sequence[Misfit] = ()

    def containers(self) -> Iterator[tuple[FieldPath, Json]]:
        for group in ("initContainers", "containers"):
            for index, container in enumerate(self.pod["spec"].get(group, ())):
                yield ("spec", group, index), container


Rule = Callable[[Subject], Iterator[Finding]]
