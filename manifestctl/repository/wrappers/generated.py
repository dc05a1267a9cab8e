"""Turns a finding about the pod that a tool writes into one about the settings that it is written from."""

import posixpath
import re

from manifestctl.findings import AddFlag, AddMount, ChangeProbe, Finding, Respell, SetVolumeType
from manifestctl.kubelet.validation.review import label
from manifestctl.repository.wrappers.located import Located, Origin
from manifestctl.repository.wrappers.parts import ExtraArgsForm, GeneratedPod

ABOUT_THE_NAME = ("unknown-flag", "deprecated-flag", "flag-dashes", "repeated-flag", "missing-flag", "idle-audit")
# What is absent here may be added by whatever completes the pod.
ABOUT_THE_WHOLE = ("unmounted-path", "missing-flag", "probe-mismatch", "unknown-volume", "conflicting-flags")
FIXES = {
    "literal-quotes": "remove the inner quotes",
    "flag-with-space": "give each flag an entry of its own, with its name and its value apart",
}


def about_settings(finding: Finding, generated: GeneratedPod) -> Finding | None:
    if generated.completed_by and finding.rule in ABOUT_THE_WHOLE and finding.severity == "error":
        finding = finding._replace(effect=finding.effect or "the pod does not run")
        finding = finding.doubted(f"{generated.completed_by} mends this")
    if generated.form:
        # Talos has no setting for a volume's type.
        if generated.form.is_talos and finding.rule == "untyped-host-file":
            return None
        finding = _reworded(finding, generated.form)
    if not (origin := _origin(finding, generated)) or origin.excerpt in generated.elsewhere:
        return None
    if generated.form and finding.rejects and finding.field and origin.field and isinstance(origin.field[-1], str):
        # The kubelet names the field of the pod, which the user has not written.
        finding = finding._replace(message=finding.message.replace(label(finding.field), origin.field[-1], 1))
    return origin.placed(finding)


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
    if form.is_talos:
        return f"add to {form.section}.extraVolumes: - {{{paths}, readonly: {str(is_read_only).lower()}}}"
    name = re.sub(r"[^a-z0-9]+", "-", posixpath.basename(target).lower())[:63].strip("-") or "extra"
    rest = "readOnly: true, pathType: File" if is_read_only else "pathType: DirectoryOrCreate"
    return f"add to {form.section}.extraVolumes: - {{name: {name}, {paths}, {rest}}}"
