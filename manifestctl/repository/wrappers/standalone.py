"""Gives a part of a wrapper the form of a file of its own for the rules, and brings their findings back.

Findings that a placeholder may undo are dropped. Those about a generated pod are worded for its settings.
"""

import json
import posixpath
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

from manifestctl.findings import AddFlag, AddMount, Certainty, ChangeProbe, FieldPath, Finding, Respell, SetVolumeType
from manifestctl.kubelet.validation.review import label
from manifestctl.repository.wrappers.excerpt import Excerpt, is_unknown
from manifestctl.repository.wrappers.located import Located, Origin, read
from manifestctl.repository.wrappers.parts import ExtraArgsForm, GeneratedPod, Tool

# These judge one key or one flag by itself, so they hold in any branch of a template.
ABOUT_ONE_ITEM = frozenset(
    (
        *("unknown-flag", "unknown-feature-gate", "locked-feature-gate", "unknown-admission-plugin", "deprecated-flag"),
        *("flag-with-space", "flag-dashes", "flag-value", "literal-quotes", "typographic-character"),
        *("unknown-field", "invalid-image", "mirror-annotation", "untyped-host-file"),
    )
)
# These look beyond their own field, at the values under these keys.
LOOKS_AT = {
    "unmounted-path": ("volumeMounts", "mountPath"),
    "read-only-path": ("volumeMounts", "mountPath"),
    "unknown-volume": ("volumes", "name"),
    "probe-mismatch": ("ports", "containerPort", "host", "port", "scheme"),
    "priority-class-only": ("priority",),
}
ABOUT_THE_NAME = ("unknown-flag", "deprecated-flag", "flag-dashes", "repeated-flag", "missing-flag", "idle-audit")
# What is absent here may be added by whatever completes the pod.
ABOUT_THE_WHOLE = ("unmounted-path", "missing-flag", "probe-mismatch", "unknown-volume", "conflicting-flags")
FIXES = {
    "literal-quotes": "remove the inner quotes",
    "flag-with-space": "give each flag an entry of its own, with its name and its value apart",
}


class TemplateFilter:
    """Decides which findings hold whatever a template turns into.

    `document` is the value, with its placeholders masked, that the findings are about.
    """

    def __init__(self, document: Any, has_statements: bool) -> None:
        self._document, self._has_statements = document, has_statements
        self._has_unknown = cache(partial(_has_unknown, document))
        self._above_unknown_key = set(_above_unknown_key(document, ()))

    def holds(self, finding: Finding) -> bool:
        if finding.rule == "unrendered-template" or (self._has_statements and finding.rule not in ABOUT_ONE_ITEM):
            return False
        # SOPS takes its own key out when it decrypts a file.
        if any(map(is_unknown, finding.field)) or finding.field[:1] == ("sops",):
            return False
        # Such a key may be the one that the finding misses.
        if finding.rule not in ABOUT_ONE_ITEM and not self._above_unknown_key.isdisjoint(self._holders(finding.field)):
            return False
        if finding.rule in LOOKS_AT and self._has_unknown(LOOKS_AT[finding.rule]):
            return False
        # The rules for flags know a variable when they see one, and still check the flag's name.
        is_flag = finding.field[-2:-1] in (("command",), ("args",)) and not finding.rejects
        if is_flag or finding.rule == "unknown-field":
            return True
        value = _nearest(self._document, finding.field)
        inner = [*value, *value.values()] if isinstance(value, dict) and finding.rejects else []
        return not any(map(is_unknown, (value, *inner, finding.message)))

    def _holders(self, field: FieldPath) -> list[FieldPath]:
        return [field] if _nearest(self._document, field) is not None else [field, field[:-1]]


def _above_unknown_key(value: Any, field: FieldPath) -> Iterator[FieldPath]:
    """Yields each field in which a placeholder stands as a key, at any depth."""
    for step, inner in (
        value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ())
    ):
        if is_unknown(step):
            yield from (field[:length] for length in range(len(field) + 1))
        if isinstance(inner, dict | list):
            yield from _above_unknown_key(inner, (*field, step))


def _nearest(value: Any, field: FieldPath) -> Any:
    for step in field:
        if not isinstance(value, dict | list):
            break
        is_there = step in value if isinstance(value, dict) else isinstance(step, int) and step < len(value)
        if not is_there:
            return None
        value = value[step]  # type: ignore[index]
    return value


def _has_unknown(value: Any, keys: tuple[str, ...]) -> bool:
    if isinstance(value, list):
        return any(_has_unknown(item, keys) for item in value)
    if not isinstance(value, dict):
        return False
    named = [value.get(key) for key in keys]
    named += [item for each in named if isinstance(each, list) for item in each]
    return any(map(is_unknown, named)) or any(_has_unknown(inner, keys) for inner in value.values())


class Standalone(NamedTuple):
    content: bytes
    template_filter: TemplateFilter
    move: Callable[[Finding], Finding | None]

    def moved(self, finding: Finding) -> Finding | None:
        """Makes a finding about `content` one about the wrapper. Returns None for one that is uncertain."""
        if finding.path:
            return finding
        return self.move(finding) if self.template_filter.holds(finding) else None


def standalone(written: Excerpt | Located | GeneratedPod) -> Standalone:
    """Raises Unreadable."""
    match written:
        case Excerpt():
            return Standalone(
                written.content, TemplateFilter(read(written).plain, written.has_statements), written.moved
            )
        case Located():
            return _as_json(written, written, partial(_at_origin, written))
        case GeneratedPod():
            return _as_json(written.pod, written.section, partial(about_settings, generated=written))


def _as_json(value: Located, holder: Located, move: Callable[[Finding], Finding | None]) -> Standalone:
    plain, has_statements = value.plain, holder.origin is not None and holder.origin.excerpt.has_statements
    return Standalone(json.dumps(plain).encode(), TemplateFilter(plain, has_statements), move)


def _at_origin(root: Located, finding: Finding) -> Finding | None:
    origins = [inner.origin for inner in root.path(finding.field) if inner.origin]
    return origins[-1].placed(finding) if origins else None


def about_settings(finding: Finding, generated: GeneratedPod) -> Finding | None:
    if generated.completed_by and finding.rule in ABOUT_THE_WHOLE and finding.severity == "error":
        finding = finding._replace(effect=finding.effect or "the pod does not run")
        finding = finding.doubted(f"{generated.completed_by} mends this")
    if generated.form:
        if not _applies(finding, generated.form):
            return None
        finding = _reworded(finding, generated.form)
    if not (origin := _origin(finding, generated)) or origin.excerpt in generated.elsewhere:
        return None
    if generated.form and finding.rejects and finding.field and origin.field and isinstance(origin.field[-1], str):
        # The kubelet names the field of the pod, which the user has not written.
        finding = finding._replace(message=finding.message.replace(label(finding.field), origin.field[-1], 1))
    return origin.placed(finding)


def _applies(finding: Finding, form: ExtraArgsForm) -> bool:
    if form.tool is Tool.RANCHER:
        # It mounts what the flags name, and other files may add flags. etcd gets a config file, with other values.
        return finding.rule in (("unknown-flag",) if form.section.startswith("etcd") else ABOUT_ONE_ITEM)
    # Talos has no setting for a volume's type.
    return form.tool is not Tool.TALOS or finding.rule != "untyped-host-file"


def _origin(finding: Finding, generated: GeneratedPod) -> Origin | None:
    """Returns the place of the value, else that of a flag which the finding is due to, else that of the section."""
    values = [value for value in generated.pod.path(finding.field) if value.origin]
    own = values[-1] if values else Located()
    origin = own.origin
    if own.name_origin and (finding.at_key or finding.rule in ABOUT_THE_NAME):
        origin = own.name_origin
    if origin and finding.rule != "probe-mismatch":
        return origin
    containers = generated.pod.at("spec", "containers").items
    words = [word for container in containers for word in container["command"].items if word.origin]
    causes = (word.origin for name in finding.flags for word in words if word.text.startswith(f"--{name}="))
    return next(causes, None) or origin or (generated.section.origin if generated.is_last else None)


def _reworded(finding: Finding, form: ExtraArgsForm) -> Finding:
    if form.tool is Tool.RANCHER and form.section.startswith("etcd"):
        effect = "it goes into etcd's config file, where an unknown key is ignored"
        finding = finding.starts_but(effect)._replace(severity="warning", certainty=Certainty.SURE, unless="")
    if finding.rule == "flag-dashes":
        return finding._replace(message="the two dashes are added to this name anyway", fix="write it without dashes")
    return finding._replace(fix=_fix(finding, form))


def _fix(finding: Finding, form: ExtraArgsForm) -> str:
    """Words the finding's remedy in terms of the wrapper's settings."""
    match finding.remedy:
        case ChangeProbe("port") if form.section == "apiServer":
            return "set localAPIEndpoint.bindPort instead"
        case ChangeProbe():
            return f"remove the flag, or in a kubeadm patch {finding.fix}"
        case AddFlag(name, value):
            value = value or "VALUE"
            entry = f'- {{name: {name}, value: "{value}"}}' if form.is_list else f'{name}: "{value}"'
            return f"in {form.section}.extraArgs, write {entry}"
        case AddMount(source, target, is_read_only):
            return _mount_fix(source, target, is_read_only, form)
        case Respell(name):
            return f"did you mean {name}?"
        case SetVolumeType(kind) if finding.rule == "path-is-directory":
            return f"name a file inside it, or give the volume the pathType {kind}"
        case SetVolumeType(kind):
            return f'add "pathType: {kind}"'
        case _:
            return FIXES.get(finding.rule, finding.fix)


def _mount_fix(source: str, target: str, is_read_only: bool, form: ExtraArgsForm) -> str:
    if form.section == "etcd.local":
        return "kubeadm mounts only etcd.local.dataDir and the etcd folder of certificatesDir, so use those or a patch"
    paths = f"hostPath: {source}, mountPath: {target}"
    if form.section.startswith("Kube"):
        return "this document takes no volumes; give the file in Talos's document for that config"
    if form.tool is Tool.TALOS:
        return f"add to {form.section}.extraVolumes: - {{{paths}, readonly: {str(is_read_only).lower()}}}"
    name = re.sub(r"[^a-z0-9]+", "-", posixpath.basename(target).lower())[:63].strip("-") or "extra"
    rest = "readOnly: true, pathType: File" if is_read_only else "pathType: DirectoryOrCreate"
    return f"add to {form.section}.extraVolumes: - {{name: {name}, {paths}, {rest}}}"
