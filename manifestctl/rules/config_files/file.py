"""A config file's bytes, parsed as its program parses them, and the places of findings in it."""

import codecs
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from manifestctl.document.document import Document
from manifestctl.document.source import Refused
from manifestctl.findings import Finding, Json, start_failure
from manifestctl.rules.config_files import admission
from manifestctl.rules.config_files.config import ConfigReader, ConfigValue
from manifestctl.rules.config_files.kinds import ConfigKind, recognise
from manifestctl.rules.config_files.schemas import schema_for

# Real ones have a few kilobytes. This bounds the time that jsonschema takes.
MAX_CONFIG_BYTES = 1 << 20
HEADER = {"apiversion": "apiVersion", "kind": "kind"}
HIDDEN = "<hidden>"
SECRET_SIGN = rb"""(?i)(?:secret|token|password|key-?data)["']?\s*[:=]|PRIVATE KEY|://[^/\s]{0,300}@|[\w+/]{40}"""
# What a parser's message takes from the file: an anchor's name, or text in quotes other than YAML's own signs.
ANCHOR, QUOTED, YAML_SIGNS = r"(?<=&)\S+", r'(?s:".*")', r'"(?:[-: ]{1,3}|key: value)"'
SECRET_KINDS = (ConfigKind.ENCRYPTION, ConfigKind.KUBECONFIG)


class ConfigFile:
    """`config` is None where the bytes give no value, and `refusal` then says why."""

    def __init__(self, content: bytes, kind: ConfigKind, reader: ConfigReader, is_in_use: bool = True) -> None:
        self.content, self.kind, self.reader = content, kind, reader
        self.document: Document | None = None
        self.config: ConfigValue | None = None
        self.refusal: Finding | None = None
        if len(content) > MAX_CONFIG_BYTES:
            self.refusal = too_large()
            return
        # Only a kubeconfig is read as YAML even if it starts with a brace. A byte order mark has that effect.
        is_yaml = kind is ConfigKind.KUBECONFIG and content.lstrip().startswith(b"{")
        try:
            self.document = Document(codecs.BOM_UTF8 + content if is_yaml else content)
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
