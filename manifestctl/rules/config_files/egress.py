"""What the schema of an egress config cannot say: names that differ, and yet mean one kind of traffic."""

from collections.abc import Iterator

from manifestctl.findings import Finding
from manifestctl.rules.config_files.config import ConfigValue


def faults(config: ConfigValue) -> Iterator[Finding]:
    seen = set()
    for field, written in config.select("egressSelections.*.name"):
        name = "controlplane" if written == "master" else written.lower()
        if name in seen:
            yield config.fatal(field, "selects the same traffic as an earlier entry", "remove one of them")
        seen.add(name)
