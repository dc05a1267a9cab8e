"""Finds the plugins of an admission config that are read, and checks them against the flags."""

from collections.abc import Iterator
from typing import Any

from manifestctl.components.table import table_for
from manifestctl.findings import FieldPath, Finding, Json, dotted, quoted
from manifestctl.pod.launch import Build
from manifestctl.rules.config_files.config import ConfigReader, ConfigValue
from manifestctl.rules.config_files.kinds import ConfigKind

PLUGIN_KINDS = {
    "PodSecurity": ConfigKind.POD_SECURITY,
    "ResourceQuota": ConfigKind.RESOURCE_QUOTA,
    "ValidatingAdmissionWebhook": ConfigKind.WEBHOOK_ADMISSION,
    "MutatingAdmissionWebhook": ConfigKind.WEBHOOK_ADMISSION,
    "EventRateLimit": ConfigKind.EVENT_RATE_LIMIT,
    "ImagePolicyWebhook": ConfigKind.IMAGE_POLICY,
    "PodTolerationRestriction": ConfigKind.POD_TOLERATION_RESTRICTION,
}
# Of the plugins that take a config.
OFF_BY_DEFAULT = ("EventRateLimit", "ImagePolicyWebhook", "PodTolerationRestriction", "PodNodeSelector")
NEED_A_CONFIG = ("EventRateLimit", "ImagePolicyWebhook")
# A file with one of these and without a known kind is that plugin's own config.
BARE_KEYS = {"imagePolicy": "ImagePolicyWebhook", "podNodeSelectorPluginConfig": "PodNodeSelector"}


def is_enabled(reader: ConfigReader, plugin: str) -> bool | None:
    """Whether an admission plugin runs. None where the flags are not known and the plugin is off without them."""
    enabled, disabled = reader.items("enable-admission-plugins"), reader.items("disable-admission-plugins")
    if only := reader.items("admission-control"):
        return plugin in only
    if enabled is None or disabled is None:
        return plugin not in OFF_BY_DEFAULT or None
    return plugin in enabled or (plugin not in disabled and plugin not in OFF_BY_DEFAULT)


def is_bare(config: ConfigValue) -> bool:
    value = config.value
    is_admission = config.kind is ConfigKind.ADMISSION and isinstance(value, dict)
    return is_admission and value.get("kind") != "AdmissionConfiguration" and bool(BARE_KEYS.keys() & value.keys())


def inner_configs(config: ConfigValue) -> Iterator[tuple[str, ConfigValue]]:
    """Yields each plugin that may run and has its config inside this one."""
    if config.kind is not ConfigKind.ADMISSION:
        return
    if is_bare(config) and is_enabled(config.reader, "ImagePolicyWebhook") is not False:
        yield "ImagePolicyWebhook", config._replace(kind=ConfigKind.IMAGE_POLICY)
    for name, (field, entry) in _entries_in_use(config).items():
        if name in PLUGIN_KINDS and (inner := entry.get("configuration")) is not None:
            yield name, ConfigValue(PLUGIN_KINDS[name], inner, config.reader, (*field, "configuration"))


def plugin_files(config: ConfigValue) -> Iterator[tuple[FieldPath, str, ConfigKind | None]]:
    for name, (field, entry) in _entries_in_use(config).items():
        path = entry.get("path")
        if path and isinstance(path, str) and entry.get("configuration") is None and _is_known(config.reader, name):
            yield (*field, "path"), path, PLUGIN_KINDS.get(name)


def faults(config: ConfigValue) -> Iterator[Finding]:
    entries = _entries(config)
    for field, entry in config.select("plugins.*"):
        if finding := _unused(config, field, entry, entries):
            yield finding
    for name in NEED_A_CONFIG:
        field, entry = entries.get(name, ((*config.field, "plugins"), {}))
        is_given = entry.get("path") or entry.get("configuration") is not None
        if is_enabled(config.reader, name) and not is_given and not (is_bare(config) and name in BARE_KEYS.values()):
            problem = f"has no config for {name}, which is enabled and needs one"
            yield config.fatal(field, problem, "give it a path or a configuration, or do not enable it", "config-flag")


def _unused(config: ConfigValue, field: FieldPath, entry: Json, entries: Json) -> Finding | None:
    name, key = entry.get("name") or "", "name"
    if not _is_known(config.reader, name):
        problem, fix = f"is {quoted(name)}, which is no plugin of {config.reader.label}", "correct the name"
    elif entries[name][0] != field:
        problem, fix = f"is {name} again, and only the first entry counts", "join the two"
    elif is_enabled(config.reader, name) is False:
        problem, fix = f"is {name}, which is not enabled", f"enable {name} with --enable-admission-plugins"
    elif entry.get("path") and entry.get("configuration") is not None:
        problem, fix, key = "stands beside a configuration, which wins", "remove one", "path"
    else:
        return None
    message, effect = f"{dotted((*field, key))} {problem}", f"{config.reader.program} ignores it"
    return Finding("config-ignored", "warning", message, (*field, key), fix, effect)


def _is_known(reader: ConfigReader, plugin: str) -> bool:
    """A vendor's build may have any plugin."""
    is_vendors = reader.line is not None and not reader.is_stock and bool(plugin)
    return is_vendors or bool(table_for("kube-apiserver", Build((1, reader.minor))).fact("plugins", plugin))


def _entries(config: ConfigValue) -> dict[str, tuple[FieldPath, Any]]:
    entries: dict[str, tuple[FieldPath, Any]] = {}
    for field, entry in config.select("plugins.*"):
        if isinstance(entry, dict):
            entries.setdefault(str(entry.get("name")), (field, entry))
    return entries


def _entries_in_use(config: ConfigValue) -> dict[str, tuple[FieldPath, Any]]:
    return {name: entry for name, entry in _entries(config).items() if is_enabled(config.reader, name) is not False}
