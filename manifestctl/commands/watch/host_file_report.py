"""Reports a change to a file that pods read."""

from collections import defaultdict
from collections.abc import Sequence

from manifestctl.checking.file import check_entry
from manifestctl.commands.watch.change_details import ChangeDetails
from manifestctl.commands.watch.host_file_watch import DISK, HostFileChange, TakesEffect
from manifestctl.commands.watch.manifest_files import FileVersion, ManifestFiles
from manifestctl.commands.watch.report import WatchReport
from manifestctl.findings import Finding, fails

ORDER = (TakesEffect.NOW, TakesEffect.UNKNOWN, TakesEffect.NEXT_RESTART)


def host_file_report(change: HostFileChange, files: ManifestFiles, details: ChangeDetails) -> WatchReport:
    """Gives the file's own findings, and any that are new elsewhere."""
    own: dict[Finding, str] = {}
    for name in dict.fromkeys(reader.manifest.name for reader in change.readers):
        version = files.check_again(name)
        found = [finding for finding in _findings(version, files) if finding.path == change.path]
        own |= {version.finding_filter.redacted(finding): name for finding in found}
    findings = {finding: name for name, finding in details.findings([])} | own
    # A pod that reads a file in two ways has all of it only after the later one.
    effects: dict[str, TakesEffect] = {}
    for reader in sorted(change.readers, key=lambda reader: ORDER.index(change.effect_on(reader))):
        effects[reader.manifest.report.pod or ""] = change.effect_on(reader)
    pods = defaultdict(list)
    for pod, effect in sorted(effects.items()):
        pods[effect].append(pod)
    phrases = [_phrase(change, effect, names, fails(findings)) for effect, names in pods.items()]
    return WatchReport(
        "host-file",
        f"{change.path} {change.verb}: {'; '.join(phrases)}",
        findings=[(name, finding) for finding, name in findings.items()],
        least_severity="warning" if TakesEffect.NEXT_RESTART in pods else "note",
        details={"path": change.path, "takesEffect": dict(sorted(effects.items())), "diff": change.diff or None},
    )


def _findings(version: FileVersion, files: ManifestFiles) -> Sequence[Finding]:
    """Away from a node the checks read no host file, but this one has just changed here."""
    if files.policy.host.is_node:
        return version.report.findings
    return check_entry(version.report.path, version.entry, files.policy._replace(host=DISK)).findings


def _phrase(change: HostFileChange, effect: TakesEffect, pods: Sequence[str], has_errors: bool) -> str:
    names = ", ".join(pods)
    match effect:
        case TakesEffect.NOW if has_errors:
            return f"it is reloaded now by {names}; a reload that fails is only logged, and strikes at the next restart"
        case TakesEffect.NOW if _may_change_anonymous(change):
            return f"it takes effect now in {names}, but its anonymous block only at the next restart"
        case TakesEffect.NOW:
            return f"it takes effect now in {names}"
        case TakesEffect.NEXT_RESTART:
            return f"it takes effect at the next restart of {names}"
        case TakesEffect.UNKNOWN:
            return f"it may take effect now or only at the next restart of {names}"


def _may_change_anonymous(change: HostFileChange) -> bool:
    is_authentication = any(reader.file.flag == "authentication-config" for reader in change.readers)
    return is_authentication and any(b"anonymous" in (side.content or b"") for side in (change.before, change.after))
