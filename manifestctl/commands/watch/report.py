"""The content of one line of `watch`."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from manifestctl.findings import Finding, Json, Severity
from manifestctl.kubelet.directory import Operation
from manifestctl.pod.difference import Difference

When = Literal["now", "next-rescan"]


class WatchReport(NamedTuple):
    """One thing that happened. `findings` come with their file's name and `differences` with their pod's.

    `details` are the further JSON keys of some kinds of `change`. `contents` are a config's path, and what it held
    before and after.
    """

    change: str
    message: str
    file: str | None = None
    when: When = "now"
    certain: bool = True
    operations: Sequence[Operation] = ()
    pods: Mapping[str, str] = {}
    findings: Sequence[tuple[str, Finding]] = ()
    differences: Sequence[tuple[str, Difference]] = ()
    save_method: str = ""
    least_severity: Severity = "note"
    details: Json | None = None
    contents: tuple[str, bytes, bytes] | None = None

    @property
    def severity(self) -> Severity:
        found = {self.least_severity, *(finding.severity for _, finding in self.findings)}
        if not self.certain or any(operation.verb == "REMOVE" for operation in self.operations):
            found.add("warning")
        return "error" if "error" in found else "warning" if "warning" in found else "note"
