"""Checks what one config file holds: its syntax, its shape, and then what only code can tell."""

from collections.abc import Callable, Iterator
from itertools import islice

from manifestctl.findings import Finding
from manifestctl.rules.config_files import access, admission, egress, encryption, kubeconfig, scheduler
from manifestctl.rules.config_files.config import ConfigValue
from manifestctl.rules.config_files.file import ConfigFile
from manifestctl.rules.config_files.kinds import ConfigKind
from manifestctl.rules.config_files.schemas import is_strict, schema_for
from manifestctl.rules.config_files.unread import unread_text

# A file with more faults than this is the wrong file.
MOST_FINDINGS = 50
RULES: dict[ConfigKind, Callable[[ConfigValue], Iterator[Finding]]] = {
    ConfigKind.ENCRYPTION: encryption.faults,
    ConfigKind.AUTHENTICATION: access.authentication_faults,
    ConfigKind.AUTHORIZATION: access.authorization_faults,
    ConfigKind.ADMISSION: admission.faults,
    ConfigKind.EGRESS: egress.faults,
    ConfigKind.SCHEDULER: scheduler.faults,
    ConfigKind.KUBECONFIG: kubeconfig.faults,
}


def content_faults(file: ConfigFile) -> list[Finding]:
    """Returns findings without their places, which `ConfigFile.placed` adds."""
    if file.refusal:
        return [file.refusal]
    if not file.content and file.kind is ConfigKind.POD_SECURITY:
        return []
    findings = []
    for plugin, config in file.configs():
        found = _faults(config)
        if plugin and admission.is_enabled(file.reader, plugin) is None:
            found = [finding.doubted(f"{plugin} is not enabled") for finding in found]
        findings += found
    if file.document:
        strict = is_strict(file.kind, file.reader.modelled_minor)
        findings += islice(unread_text(file.document, file.reader, strict), MOST_FINDINGS)
    return findings


def _faults(config: ConfigValue) -> list[Finding]:
    # Loading jsonschema takes longer than all the rest, and a healthy node has no other config.
    is_stock = config.kind is ConfigKind.KUBECONFIG and kubeconfig.is_as_kubeadm_writes(config.value)
    findings = []
    if not is_stock and not admission.is_bare(config):
        from manifestctl.rules.config_files.shapes import shape_faults

        schema = schema_for(config.kind, config.reader.modelled_minor)
        findings = list(islice(shape_faults(config, schema), MOST_FINDINGS))
        # In a file of another kind, everything else is wrong as well.
        wrong_kind = [found for found in findings if found.field == (*config.field, "kind")]
        if wrong_kind and (config.get("kind") or len(findings) > 3):
            return wrong_kind
    # The rules rely on the types of the values.
    is_typed = len(findings) < MOST_FINDINGS and not any(found.rule == "config-type" for found in findings)
    if is_typed and config.kind in RULES:
        findings += islice(RULES[config.kind](config), MOST_FINDINGS)
    return findings
