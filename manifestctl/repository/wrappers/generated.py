"""Turns a finding about the pod that a tool writes into one about the settings that it is written from."""

import posixpath
import re

from manifestctl.findings import Finding
from manifestctl.repository.wrappers.located import Located, Origin
from manifestctl.repository.wrappers.parts import ExtraArgsForm, GeneratedPod

ABOUT_THE_NAME = ("unknown-flag", "deprecated-flag", "flag-dashes", "repeated-flag", "missing-flag", "idle-audit")
# What is absent here may be added by whatever completes the pod.
ABOUT_THE_WHOLE = ("unmounted-path", "missing-flag", "probe-mismatch", "unknown-volume", "conflicting-flags")
# The flags that can put a program out of a probe's reach, by the probe's field.
PROBED_FLAGS = {
    "host": ("bind-address", "listen-metrics-urls"),
    "port": ("secure-port", "listen-metrics-urls"),
    "path": ("anonymous-auth", "authorization-mode"),
}
POD_FIELD = re.compile(r"^\w+(?:\[\d+\])?\.\w+(?= must )")
MOUNT_FIX = re.compile(
    r"mount the node's (?P<source>.+) at (?P<target>.+?)(?P<read_only>, read-only)?, with a hostPath .*"
)


def about_settings(finding: Finding, generated: GeneratedPod) -> Finding | None:
    if generated.completed_by and finding.rule in ABOUT_THE_WHOLE and finding.severity == "error":
        effect = f"{finding.effect or 'the pod does not run'}, unless {generated.completed_by} mends this"
        finding = finding._replace(severity="warning", effect=effect, rejects=False)
    if generated.form:
        # Talos has no setting for a volume's type.
        if generated.form.is_talos and finding.rule == "untyped-host-file":
            return None
        finding = _reworded(finding, generated.form)
    if not (origin := _origin(finding, generated)):
        return None
    if generated.form and origin.field and isinstance(key := origin.field[-1], str):
        # The kubelet's complaints start with the field of the pod.
        finding = finding._replace(message=POD_FIELD.sub(lambda _: key, finding.message))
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
    names = [*re.findall(r"--([a-z][\w-]+)", finding.message)]
    names += PROBED_FLAGS.get(str(finding.field[-1]), ()) if finding.rule == "probe-mismatch" else ()
    containers = generated.pod.at("spec", "containers").items
    words = [word for container in containers for word in container["command"].items if word.origin]
    causes = (word.origin for name in names for word in words if word.text.startswith(f"--{name}="))
    return next(causes, None) or origin or generated.section.origin


def _reworded(finding: Finding, form: ExtraArgsForm) -> Finding:
    fix = finding.fix
    if finding.rule == "flag-dashes":
        return finding._replace(message="the two dashes are added to this name anyway", fix="write it without dashes")
    if finding.rule == "probe-mismatch" and fix.startswith("set "):
        is_port = form.section == "apiServer" and finding.field[-1] == "port"
        fix = "set localAPIEndpoint.bindPort instead" if is_port else f"remove the flag, or in a kubeadm patch {fix}"
    elif match := re.fullmatch(r"(?:add|write) --([\w-]+)(?:=(\S+))?", fix):
        name, value = match[1], match[2] or "VALUE"
        entry = f'- {{name: {name}, value: "{value}"}}' if form.is_list else f'{name}: "{value}"'
        fix = f"in {form.section}.extraArgs, write {entry}"
    elif match := MOUNT_FIX.fullmatch(fix):
        fix = _mount_fix(match["source"], match["target"], bool(match["read_only"]), form)
    elif finding.rule == "literal-quotes":
        fix = "remove the inner quotes"
    elif finding.rule == "flag-with-space":
        fix = "give each flag an entry of its own, with its name and its value apart"
    else:
        fix = (
            re.sub(r"(?<=did you mean )--", "", fix)
            .replace('"type: ', '"pathType: ')
            .replace("the type ", "the pathType ")
        )
    return finding._replace(fix=fix)


def _mount_fix(source: str, target: str, is_read_only: bool, form: ExtraArgsForm) -> str:
    if form.section == "etcd.local":
        return "kubeadm mounts only etcd.local.dataDir and the etcd folder of certificatesDir, so use those or a patch"
    paths = f"hostPath: {source}, mountPath: {target}"
    if form.is_talos:
        return f"add to {form.section}.extraVolumes: - {{{paths}, readonly: {str(is_read_only).lower()}}}"
    name = re.sub(r"[^a-z0-9]+", "-", posixpath.basename(target).lower())[:63].strip("-") or "extra"
    rest = "readOnly: true, pathType: File" if is_read_only else "pathType: DirectoryOrCreate"
    return f"add to {form.section}.extraVolumes: - {{name: {name}, {paths}, {rest}}}"
