"""What an encryption config's schema cannot say: wildcards that cover other entries, and KMS providers."""

from collections.abc import Iterator

from manifestctl.findings import Finding
from manifestctl.pod.command_line import TRUE
from manifestctl.rules.config_files.config import ConfigValue, select


def faults(config: ConfigValue) -> Iterator[Finding]:
    yield from _covered_resources(config)
    yield from _kms_providers(config)


def _covered_resources(config: ConfigValue) -> Iterator[Finding]:
    """A wildcard may follow what it covers only in a later entry, which is how a resource is left out of it."""
    earlier: set[str] = set()
    for field, entry in config.select("resources.*"):
        names = list(select(entry, "resources.*", field))
        beside = {name for _, name in names}
        for name_field, name in names:
            covering = {"*.*", f"*.{name.partition('.')[2]}"}
            if wildcards := covering & earlier or (covering - {name}) & beside:
                fix = "remove it, or give it an entry of its own above that of the wildcard"
                yield config.fatal(name_field, f'is already covered by "{min(wildcards)}"', fix)
        earlier |= beside


def _kms_providers(config: ConfigValue) -> Iterator[Finding]:
    line = config.reader.line
    reload = line.flag("encryption-provider-config-automatic-reload") if line else None
    reloads = reload is not None and (reload.value is None or reload.value in TRUE)
    names = set()
    for field, kms in config.select("resources.*.providers.*.kms"):
        is_v2 = kms.get("apiVersion") == "v2"
        if not is_v2:
            for finding in config.needs_gate(field, "is a KMS v1 provider", "KMSv1"):
                yield finding._replace(fix=f"{finding.fix}, or set apiVersion: v2 if the plugin speaks it")
        if kms.get("name") in names and (is_v2 or reloads):
            yield config.fatal((*field, "name"), "is that of an earlier KMS provider", "give each its own name")
        names.add(kms.get("name"))
