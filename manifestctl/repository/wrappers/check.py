"""Sends what the adapters find in one file through the rules, and makes that file's report."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from manifestctl.checking.file import (
    CheckSettings,
    FileReport,
    PodSummary,
    check_content,
    check_manifest,
    read_manifest,
)
from manifestctl.checking.hosts import NO_HOST
from manifestctl.document.source import Source
from manifestctl.findings import AddHostAlias, Certainty, Finding, Respell, Verdict, position
from manifestctl.kubelet.manifest import Manifest
from manifestctl.kubelet.releases import NEWEST, NEWEST_RECORDED, OLDEST, Release
from manifestctl.node.discovery.site import DEFAULT_DIRECTORY
from manifestctl.pod.launch import ProgramVersion
from manifestctl.repository.wrappers.excerpt import WrapperFile, is_unknown
from manifestctl.repository.wrappers.extra_args import VersionChoice, version_numbers
from manifestctl.repository.wrappers.kubeadm import is_applied_with
from manifestctl.repository.wrappers.located import Located, Unreadable
from manifestctl.repository.wrappers.parts import ConfigPart, EmbeddedFile, GeneratedPod, Part, PodPart, WrapperKind
from manifestctl.repository.wrappers.recognition import file_kind, parts_of
from manifestctl.repository.wrappers.standalone import Standalone, standalone
from manifestctl.rules.config_files.file import check_alone
from manifestctl.rules.silence import unsilenced
from manifestctl.store.reading import read_entry

TEMPLATE_NAME = re.compile(r"\.(?:j2|jinja2?|tpl|tmpl|tftpl|gotmpl|template|erb)\b")
RENDER_FIRST = "render it, and check the result: RENDER | manifestctl validate --discover -"
# A file in a file in a file is the deepest that has a use.
MAX_NESTING = 3


class FoundPod(NamedTuple):
    """A pod that a wrapper holds or generates.

    `moved` makes a finding about the manifest one about the file. It returns None for one that is uncertain.
    """

    manifest: Manifest
    moved: Callable[[Finding], Finding | None]
    is_generated: bool = False


class WrapperCheck:
    """Checks one file. Placeholders in `findings` and `pods` are masked.

    `patches` has the text of the files that kubeadm applies together with this one.
    """

    def __init__(
        self,
        path: str,
        file: WrapperFile,
        policy: CheckSettings,
        versions: VersionChoice,
        patches: Mapping[str, str] | None = None,
    ) -> None:
        self._path, self._file, self._policy, self._versions = path, file, policy, versions
        # The text of each file that the wrapper writes on the node.
        self._written: dict[str, str] = {}
        self.pods: list[FoundPod] = []
        self.program_versions: list[ProgramVersion] = []
        parts = list(parts_of(path, file.masked, versions, patches or {}))
        self.findings = list(dict.fromkeys(self._check_parts(parts, policy.release, 0)))

    def _check_parts(self, parts: list[Part], release: Release, depth: int) -> Iterator[Finding]:
        files = (part for part in parts if isinstance(part, EmbeddedFile))
        self._written |= {file.path: file.excerpt.text if file.excerpt else "" for file in files}
        for part in parts:
            try:
                yield from self._check_part(part, release, depth)
            except Unreadable as unreadable:
                yield self._unreadable(unreadable)

    def _check_part(self, part: Part, release: Release, depth: int) -> Iterable[Finding]:
        match part:
            case EmbeddedFile():
                return self._check_embedded(part, depth + 1)
            case PodPart():
                return self._check_pod(standalone(part.written), release)
            case GeneratedPod():
                return self._check_pod(standalone(part), release, is_generated=True)
            case ConfigPart():
                return _check_config(standalone(part.written), self._policy.upgrade_to or release)
            case Unreadable():
                raise part
            case Finding():
                return [part]

    def _check_embedded(self, file: EmbeddedFile, depth: int) -> Iterator[Finding]:
        if file.excerpt is None or depth > MAX_NESTING:
            return
        folder, name = posixpath.split(file.path)
        is_read_by_kubelet = folder == DEFAULT_DIRECTORY and not name.startswith(".")
        is_filled_in = file.excerpt.has_statements or is_unknown(file.excerpt.text.strip()[:4])
        parts = list(parts_of(file.path, file.excerpt, self._versions, self._written))
        if is_read_by_kubelet and not is_filled_in:
            parts = [PodPart(file.excerpt)]
        numbers = version_numbers(self._versions.of(Located(file.version)).text)
        release = min(Release(numbers[1]), NEWEST) if numbers else self._policy.release
        yield from self._check_parts(parts, release, depth)

    def _check_pod(self, part: Standalone, release: Release, is_generated: bool = False) -> Iterator[Finding]:
        policy = self._policy._replace(release=max(release, OLDEST), fingerprints=False)
        if is_generated:
            # Such a pod has only what the rules for flags look at, and its tool makes files that it needs.
            policy = policy._replace(schemas=(), host=NO_HOST)
        manifest = read_manifest(part.content, policy)
        self.pods.append(FoundPod(manifest, part.moved, is_generated))
        report = check_manifest(self._path, manifest, policy)
        self.program_versions += report.summary.versions
        for finding in report.findings:
            if not self._is_written_here(finding, manifest) and (outer := part.moved(finding)):
                yield outer

    def _is_written_here(self, finding: Finding, manifest: Manifest) -> bool:
        """Whether the wrapper itself puts on the node what the finding fears to be missing."""
        if isinstance(finding.remedy, AddHostAlias):
            return "/etc/hosts" in self._file.source.text
        if finding.rule != "untyped-host-file":
            return False
        return manifest.pod["spec"]["volumes"][finding.field[2]]["hostPath"]["path"] in self._written

    def _unreadable(self, unreadable: Unreadable) -> Finding:
        """A slip in the YAML is an error, unless the template may be the cause."""
        excerpt, finding = unreadable.excerpt, unreadable.finding
        line = min(finding.place.line if finding.place else 1, len(excerpt.source.line_starts))
        is_near = any(is_unknown(excerpt.source.line(number)) for number in {max(line - 1, 1), line})
        is_near = is_near and finding.rule.endswith("-syntax")
        if is_near or excerpt.has_statements or TEMPLATE_NAME.search(posixpath.basename(self._path)):
            message = "this template is no YAML until it is rendered, so it was not checked"
            return excerpt.moved(Finding("not-checked", "note", message, fix=RENDER_FIRST, place=finding.place))
        return excerpt.moved(
            finding._replace(effect=finding.effect or "the text cannot be read, so nothing in it applies")
        )


def _check_config(config: Standalone, release: Release) -> Iterable[Finding]:
    # An older release takes versions and keys that no schema here has.
    return filter(None, map(config.moved, check_alone(config.content, release))) if release >= OLDEST else ()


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
