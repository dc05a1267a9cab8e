"""Makes the report of one discovered file."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress

from manifestctl.checking.file import CheckSettings, FileReport, PodSummary, check_content
from manifestctl.document.source import Source
from manifestctl.findings import Certainty, Finding, Respell, Verdict, position
from manifestctl.kubelet.releases import NEWEST_RECORDED, OLDEST
from manifestctl.repository.wrappers.check import TEMPLATE_NAME, WrapperCheck
from manifestctl.repository.wrappers.excerpt import WrapperFile
from manifestctl.repository.wrappers.extra_args import VersionChoice
from manifestctl.repository.wrappers.parts import WrapperKind
from manifestctl.repository.wrappers.patches import is_applied_with
from manifestctl.repository.wrappers.recognition import file_kind
from manifestctl.rules.silence import unsilenced
from manifestctl.store.reading import read_entry


def discovered_report(path: str, content: bytes, policy: CheckSettings, versions: VersionChoice) -> FileReport | None:
    """Returns None for a file that holds nothing to check."""
    file, where = WrapperFile(content), os.path.abspath(path)
    if not (kind := file_kind(where, file)):
        return None
    if kind is WrapperKind.POD and file.masked.text == file.written.text:
        return check_content(path, content, policy)._replace(kind=kind)
    patches = _other_patches(where) if kind is WrapperKind.PATCH else {}
    check = WrapperCheck(where, file, policy, versions, patches)
    findings = check.findings
    if not any(versions) and any(pod.is_generated for pod in check.pods):
        findings = list(_with_sure_errors(findings, where, file, policy, patches))
    findings = unsilenced(sorted(unmasked(findings, file), key=position), file, policy.ignore)
    first_unchecked = next((finding for finding in findings if finding.rule == "not-checked"), None)
    findings = [finding for finding in findings if finding.rule != "not-checked" or finding is first_unchecked]
    verdict: Verdict = "rejected" if any(finding.rejects for finding in findings) else "accepted"
    if not check.pods and any(finding.rule == "not-checked" for finding in check.findings):
        kind, verdict = WrapperKind.TEMPLATE, "ignored"
    elif kind in (WrapperKind.POD, WrapperKind.CONFIG) and (
        file.statements or TEMPLATE_NAME.search(os.path.basename(path))
    ):
        kind = WrapperKind.TEMPLATE
    report = FileReport(
        path, verdict, findings=tuple(findings), summary=PodSummary(versions=tuple(check.program_versions)), kind=kind
    )
    if kind is WrapperKind.POD and verdict == "accepted":
        # A script's variable looks like a placeholder, and the file may be a manifest as it stands.
        plain = check_content(path, content, policy)
        return report._replace(pod=plain.pod, fingerprint=plain.fingerprint, summary=plain.summary)
    return report


def _other_patches(path: str) -> dict[str, str]:
    """Reads the files that kubeadm applies together with this one. One that cannot be read is reported by itself."""
    folder, texts = os.path.dirname(path), {}
    with suppress(OSError):
        for other in (os.path.join(folder, name) for name in os.listdir(folder)):
            with suppress(OSError):
                if is_applied_with(path, other):
                    texts[other] = Source(read_entry(other).content).text
    return texts


def unmasked(findings: list[Finding], file: WrapperFile) -> Iterator[Finding]:
    unmask = file.placeholders.unmask
    for finding in findings:
        yield finding._replace(message=unmask(finding.message), fix=unmask(finding.fix), effect=unmask(finding.effect))


def _with_sure_errors(
    findings: list[Finding], path: str, file: WrapperFile, policy: CheckSettings, patches: Mapping[str, str]
) -> Iterator[Finding]:
    """Without a version, a rule only warns. What both the oldest and the newest release refuse is an error anyway.

    A name that resembles no known one may be that of a release which is yet to come.
    """
    doubtful = [finding for finding in findings if finding.certainty is Certainty.UNKNOWN_BUILD]
    doubtful = [each for each in doubtful if not each.rule.startswith("unknown-") or isinstance(each.remedy, Respell)]
    for release in (OLDEST, NEWEST_RECORDED) if doubtful else ():
        found = WrapperCheck(path, file, policy, VersionChoice(str(release)), patches).findings
        errors = {(finding.rule, finding.place) for finding in found if finding.severity == "error"}
        doubtful = [finding for finding in doubtful if (finding.rule, finding.place) in errors]
    sure = set(doubtful)
    yield from (finding.confirmed() if finding in sure else finding for finding in findings)
