"""Parses one config file as its program does, and checks its syntax, its shape, and what only code can tell."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

from manifestctl.components.component import yaml_document
from manifestctl.document.document import Document
from manifestctl.document.source import Refused
from manifestctl.findings import Finding, Json, start_failure
from manifestctl.kubelet.releases import Release
from manifestctl.rules.config_files import admission, api_server, kubeconfig, scheduler
from manifestctl.rules.config_files.config import ConfigReader, ConfigValue
from manifestctl.rules.config_files.kinds import ConfigKind, recognise
from manifestctl.rules.config_files.schemas import is_strict, schema_for
from manifestctl.rules.silence import unsilenced
from manifestctl.secrets import HIDDEN

# Real ones have a few kilobytes. This bounds the time that jsonschema takes.
MAX_CONFIG_BYTES = 1 << 20
HEADER = {"apiversion": "apiVersion", "kind": "kind"}
SECRET_SIGN = rb"""(?i)(?:secret|token|password|key-?data)["']?\s*[:=]|PRIVATE KEY|://[^/\s]{0,300}@|[\w+/]{40}"""
# What a parser's message takes from the file: an anchor's name, or text in quotes other than YAML's own signs.
ANCHOR, QUOTED, YAML_SIGNS = r"(?<=&)\S+", r'(?s:".*")', r'"(?:[-: ]{1,3}|key: value)"'
SECRET_KINDS = (ConfigKind.ENCRYPTION, ConfigKind.KUBECONFIG)
# A file with more faults than this is the wrong file.
MOST_FINDINGS = 50
RULES: dict[ConfigKind, Callable[[ConfigValue], Iterator[Finding]]] = {
    ConfigKind.ENCRYPTION: api_server.encryption_faults,
    ConfigKind.AUTHENTICATION: api_server.authentication_faults,
    ConfigKind.AUTHORIZATION: api_server.authorization_faults,
    ConfigKind.ADMISSION: admission.faults,
    ConfigKind.EGRESS: api_server.egress_faults,
    ConfigKind.SCHEDULER: scheduler.faults,
    ConfigKind.KUBECONFIG: kubeconfig.faults,
}
if TYPE_CHECKING:
    from manifestctl.document.layout import Node


class ConfigFile:
    """A parsed config file. `config` is None where the bytes give no value, and `refusal` then says why."""

    def __init__(self, content: bytes, kind: ConfigKind, reader: ConfigReader, is_in_use: bool = True) -> None:
        self.content, self.kind, self.reader = content, kind, reader
        self.document: Document | None = None
        self.config: ConfigValue | None = None
        self.refusal: Finding | None = None
        if len(content) > MAX_CONFIG_BYTES:
            self.refusal = too_large()
            return
        try:
            self.document = yaml_document(content) if kind is ConfigKind.KUBECONFIG else Document(content)
        except Refused as refused:
            self.refusal = self._reworded(refused.finding)
            return
        value = self.document.value
        self.config = _as_decoded(ConfigValue(kind, {} if value is None else value, reader, (), is_in_use))

    def configs(self) -> Iterator[tuple[str, ConfigValue]]:
        """Yields the file's own config, then those of the admission plugins inside it, with their names."""
        if self.config is not None:
            yield "", self.config
            for plugin, inner in admission.inner_configs(self.config):
                yield plugin, _as_decoded(inner)

    @cached_property
    def may_hold_secrets(self) -> bool:
        """A flag can name the wrong file, so one that does not look like its kind counts too."""
        if self.kind in SECRET_KINDS or re.search(SECRET_SIGN, self.content):
            return True
        if self.document is None:
            return b"apiVersion" not in self.content
        return recognise(self.document.value) is not self.kind

    def placed(self, finding: Finding) -> Finding:
        place = finding.place
        if place is None and self.document:
            place = self.document.locate(finding.field, finding.at_key)
        if not self.may_hold_secrets:
            return finding._replace(place=place)
        field = finding.field[:-1] if finding.has_odd_key else finding.field
        return finding._replace(field=field, place=place and place._replace(source=""))

    def _reworded(self, finding: Finding) -> Finding:
        """Makes the parser's finding, which speaks of manifests, one about this config."""
        message, fix = (self._for_config(text) for text in (finding.message, finding.fix))
        if finding.rule == "too-complex":
            return too_large()._replace(message=message, place=finding.place)
        effect = f"{self.reader.program} exits at start"
        return start_failure("config-syntax", message, (), fix or "correct the file", effect)._replace(
            place=finding.place
        )

    def _for_config(self, text: str) -> str:
        """Rewords our part of the text. What it quotes from the file stays as it is, or is hidden."""
        has_quote = '"' in re.sub(YAML_SIGNS, "", text)
        parts = re.split(f"({QUOTED}|{ANCHOR})" if has_quote else f"({ANCHOR})", text)
        ours = (part.replace("the kubelet", self.reader.program) for part in parts[::2])
        parts[::2] = [re.sub(r"\b(?:manifest|pod)\b", "config", part) for part in ours]
        if self.may_hold_secrets:
            parts[1::2] = [HIDDEN] * (len(parts) // 2)
        return "".join(parts)


def too_large() -> Finding:
    message = f"the file has more than {MAX_CONFIG_BYTES >> 20} MiB, far more than any real config"
    return Finding("config-unchecked", "warning", message, (), "see that it is the right file", "it was not checked")


def _as_decoded(config: ConfigValue) -> ConfigValue:
    """Go finds apiVersion and kind in any case, and in a few configs every other key too."""
    if isinstance(config.value, dict):
        header = {HEADER[key.lower()]: item for key, item in config.value.items() if key.lower() in HEADER}
        config = config._replace(value=header | config.value)
    if config.kind not in (ConfigKind.EGRESS, ConfigKind.IMAGE_POLICY):
        return config
    schema = schema_for(config.kind, config.reader.modelled_minor)
    if config.reader.modelled_minor > schema["x-any-case-until"]:
        return config
    return config._replace(value=_respelt(config.value, schema))


def _respelt(value: Any, schema: Json) -> Any:
    if isinstance(value, list):
        return [_respelt(item, schema.get("items", {})) for item in value]
    if not isinstance(value, dict) or "properties" not in schema:
        return value
    known = {key.lower(): key for key in schema["properties"]}
    pairs = ((known.get(key.lower(), key), item) for key, item in value.items())
    return {key: _respelt(item, schema["properties"].get(key, {})) for key, item in pairs}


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


def unread_text(document: Document, reader: ConfigReader, is_strict: bool) -> Iterator[Finding]:
    program, source = reader.program, document.source
    if (offset := document.unread) is not None:
        message, fix = "the first YAML document ends above this", "join it to the first document, or remove it"
        effect = f"{program} reads only the first document, and ignores everything from here on"
        place = source.place(offset, len(source.text))
        yield Finding("config-ignored", "warning", message, (), fix, effect, place=place)
    if not document.repeats_keys and not (is_strict and "<<" in source.text):
        return
    for _, node in document.layout.walk():
        for earlier, key in _repeats(node, is_strict):
            message = f"this key is already set on line {source.place(earlier.start).line}"
            fix, place = 'set it once, or add the "- " that starts a new item', source.place(key.start, key.end)
            if is_strict:
                yield start_failure("config-syntax", message, (), fix, f"{program} exits at start")._replace(
                    place=place
                )
            else:
                effect = f"{program} ignores the earlier one"
                yield Finding("config-ignored", "warning", message, (), fix, effect, place=place)


def _repeats(node: "Node", counts_merges: bool) -> Iterator[tuple["Node", "Node"]]:
    """Yields each repeated key after its earlier use. A strict reader even refuses to override a merged key."""
    seen: dict[str, Node] = {}
    for key, value in node.pairs() if node.kind == "mapping" else ():
        keys = [key]
        if key.word == "<<" and not key.style:
            parts = value.children if value.kind == "sequence" else [value]
            keys = [merged for part in parts for merged, _ in part.target.entries.values() if counts_merges]
        for one in keys:
            if one.key in seen:
                yield seen[one.key], one
            seen[one.key] = one


def check_alone(content: bytes, release: Release, kind: ConfigKind | None = None) -> list[Finding]:
    """Returns placed findings in the file's order. Without a `kind`, a file that is not recognised has none.

    What depends on flags is left out or is a warning, and the files that the config names are not followed.
    """
    kind = kind or _kind_of(content)
    if kind is None:
        return []
    program = "kube-scheduler" if kind is ConfigKind.SCHEDULER else "kube-apiserver"
    # Whether a kubeconfig needs a current context depends on who reads it.
    file = ConfigFile(content, kind, ConfigReader(program, release.minor), is_in_use=kind is not ConfigKind.KUBECONFIG)
    findings = unsilenced([file.placed(finding) for finding in content_faults(file)], file.document, frozenset())
    return sorted(findings, key=lambda finding: finding.place or (0, 0))


def _kind_of(content: bytes) -> ConfigKind | None:
    try:
        return recognise(Document(content).value)
    except Refused:
        return None
