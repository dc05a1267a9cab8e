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
from manifestctl.checking.releases import too_old
from manifestctl.document.source import Source
from manifestctl.findings import NOT_CHECKED, AddHostAlias, Certainty, Finding, Respell, Verdict, fails, position
from manifestctl.kubelet.manifest import Manifest
from manifestctl.kubelet.releases import NEWEST, NEWEST_RECORDED, OLDEST, Release
from manifestctl.node.discovery.site import DEFAULT_DIRECTORY
from manifestctl.pod.launch import ProgramVersion
from manifestctl.repository.wrappers.adapters import parts_of
from manifestctl.repository.wrappers.excerpt import WrapperFile, is_unknown
from manifestctl.repository.wrappers.extra_args import VersionChoice, version_numbers
from manifestctl.repository.wrappers.kubeadm import is_applied_with
from manifestctl.repository.wrappers.located import Located, Unreadable
from manifestctl.repository.wrappers.parts import ConfigPart, EmbeddedFile, GeneratedPod, Part, PodPart, WrapperKind
from manifestctl.repository.wrappers.recognition import file_kind
from manifestctl.repository.wrappers.signs import not_checked
from manifestctl.repository.wrappers.standalone import Standalone, standalone
from manifestctl.rules.config_files.file import check_alone
from manifestctl.rules.silence import unsilenced
from manifestctl.stages import run_alone
from manifestctl.store.reading import read_entry

TEMPLATE_NAME = re.compile(r"\.(?:j2|jinja2?|tpl|tmpl|tftpl|gotmpl|template|erb)\b")
NAMED_RELEASE = re.compile(
    r"""(?m)^[^#\n]{0,200}?(?:kubernetesVersion: *["']?|kube-(?:apiserver|controller-manager|scheduler):)"""
    r"(v?1\.\d{1,2}\.\d{1,3})\b(?!-[a-z])"
)
OLD_VERSION = re.compile(r"""(?m)^[^#\n]{0,40}apiVersion["']?: *["']?[\w.]+\.k8s\.io/v1(?:alpha|beta)\d""")
TOO_OLD, FOR_LATER = "too old to be checked", "--upgrade-to checks it for a later release"
FOR_OLDER = "it is for an older release; -k names the one that you run"
RENDER_FIRST = "render it, and check the result: RENDER | manifestctl validate --discover -"
# A file in a file in a file is the deepest that has a use.
MAX_NESTING = 3


class FoundPod(NamedTuple):
    """A pod that a wrapper holds or generates.

    `moved` makes a finding about the manifest one about the file. It returns None for one that is uncertain.
    `image` is what the wrapper says of the image of a pod that it generates.
    """

    manifest: Manifest
    moved: Callable[[Finding], Finding | None]
    image: str | None = None

    @property
    def is_generated(self) -> bool:
        return self.image is not None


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
        named = _named_release(file)
        versions = versions._replace(fallback=named or versions.fallback)
        self._path, self._file, self._policy, self._versions = path, file, policy, versions
        self._release_of_configs = Release(min(version_numbers(named)[1], NEWEST.minor)) if named else policy.release
        self.has_checked_config = False
        # The text of each file that the wrapper writes on the node.
        self._written: dict[str, str] = {}
        self.pods: list[FoundPod] = []
        self.program_versions: list[ProgramVersion] = []
        parts = list(parts_of(path, file.masked, versions, patches or {}))
        self.findings = list(dict.fromkeys(self._check_parts(parts, policy.release, 0)))

    def _check_parts(
        self, parts: list[Part], release: Release, depth: int, is_guess: bool = False
    ) -> Iterator[Finding]:
        """`is_guess` is for a text that was only taken for YAML, and that something may yet fill in."""
        files = (part for part in parts if isinstance(part, EmbeddedFile))
        self._written |= {file.path: file.excerpt.text if file.excerpt else "" for file in files}
        for part in parts:
            try:
                yield from self._check_part(part, release, depth)
            except Unreadable as unreadable:
                yield self._unreadable(unreadable, is_guess)

    def _check_part(self, part: Part, release: Release, depth: int) -> Iterable[Finding]:
        match part:
            case EmbeddedFile():
                return self._check_embedded(part, depth + 1)
            case PodPart():
                return self._check_pod(standalone(part.written), release)
            case GeneratedPod():
                return self._check_pod(standalone(part), release, part)
            case ConfigPart():
                is_own = release != self._policy.release
                return self._check_config(
                    part, self._policy.upgrade_to or (release if is_own else self._release_of_configs)
                )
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
        elif is_read_by_kubelet and not parts:
            yield not_checked(file.excerpt, f"the content of {file.path} is filled in later", RENDER_FIRST)
        numbers = version_numbers(self._versions.of(Located(file.version)).text)
        release = min(Release(numbers[1]), NEWEST) if numbers else self._policy.release
        yield from self._check_parts(parts, release, depth, is_guess=not file.path)

    def _check_config(self, part: ConfigPart, release: Release) -> Iterable[Finding]:
        config = standalone(part.written)
        # An older release takes versions and keys that no schema here has.
        if release < OLDEST:
            note = Finding(NOT_CHECKED, "note", f"this config is for Kubernetes {release}, which is {TOO_OLD}")
            return filter(None, [config.move(note._replace(fix=FOR_LATER))])
        self.has_checked_config = True
        findings = check_alone(config.content, release)
        if release == self._policy.release and not any(self._versions) and OLD_VERSION.search(config.content.decode()):
            findings = [_doubted_version(finding) for finding in findings]
        return filter(None, map(config.moved, findings))

    def _check_pod(
        self, part: Standalone, release: Release, generated: GeneratedPod | None = None
    ) -> Iterator[Finding]:
        policy = self._policy._replace(release=max(release, OLDEST), fingerprints=False)
        if generated:
            # Such a pod has only what the rules for flags look at, and its tool makes files that it needs.
            policy = policy._replace(schemas=(), host=NO_HOST)
        manifest = read_manifest(part.content, policy)
        self.pods.append(FoundPod(manifest, part.moved, generated and generated.image))
        report = run_alone(check_manifest(self._path, manifest, policy))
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

    def _unreadable(self, unreadable: Unreadable, is_guess: bool) -> Finding:
        """A slip in the YAML is an error, unless the template may be the cause."""
        excerpt, finding = unreadable.excerpt, unreadable.finding
        line = min(finding.place.line if finding.place else 1, len(excerpt.source.line_starts))
        is_near = any(is_unknown(excerpt.source.line(number)) for number in {max(line - 1, 1), line})
        is_near = is_near and finding.rule.endswith("-syntax")
        if is_guess or is_near or excerpt.has_statements or TEMPLATE_NAME.search(posixpath.basename(self._path)):
            message = "this template is no YAML until it is rendered, so it was not checked"
            return excerpt.moved(Finding(NOT_CHECKED, "note", message, fix=RENDER_FIRST, place=finding.place))
        return excerpt.moved(
            finding._replace(effect=finding.effect or "the text cannot be read, so nothing in it applies")
        )


def _doubted_version(finding: Finding) -> Finding:
    """Where nothing names a release, a version of the config that has been retired may be that of an older one."""
    return finding.doubted(FOR_OLDER, Certainty.UNKNOWN_RELEASE) if finding.field == ("apiVersion",) else finding


def with_release_known(report: FileReport) -> FileReport:
    """Confirms those findings, once the images of other files have told the release."""
    return report._replace(
        findings=tuple(
            one.confirmed() if one.certainty is Certainty.UNKNOWN_RELEASE else one for one in report.findings
        )
    )


def _named_release(file: WrapperFile) -> str:
    """Returns the release that any document of the file names, if all that name one agree."""
    named = set(NAMED_RELEASE.findall(file.written.text))
    return max(named) if len({version_numbers(one)[1] for one in named}) == 1 else ""


def _with_old_programs(report: FileReport, policy: CheckSettings) -> FileReport:
    """Notes the flags that have no table."""
    if not (old := too_old(report.summary.versions)) or NOT_CHECKED in policy.ignore or report.is_unread:
        return report
    note = Finding(NOT_CHECKED, "note", f"its flags are for {old}, which is {TOO_OLD}", fix=FOR_LATER)
    return report._replace(findings=(note, *report.findings))


def discovered_report(path: str, content: bytes, policy: CheckSettings, versions: VersionChoice) -> FileReport | None:
    """Returns None for a file that holds nothing to check."""
    file, where = WrapperFile(content), os.path.abspath(path)
    if not (kind := file_kind(where, file)):
        return None
    if kind is WrapperKind.POD and file.masked.text == file.written.text:
        return _with_old_programs(check_content(path, content, policy)._replace(kind=kind), policy)
    patches = _other_patches(where) if kind is WrapperKind.PATCH else {}
    check = WrapperCheck(where, file, policy, versions, patches)
    findings = check.findings
    if not any(versions) and any(pod.is_generated for pod in check.pods):
        findings = list(_with_sure_errors(findings, where, file, policy, patches))
    findings = unsilenced(sorted(unmasked(findings, file), key=position), file, policy.ignore)
    first_unchecked = next((finding for finding in findings if finding.rule == NOT_CHECKED), None)
    findings = [finding for finding in findings if finding.rule != NOT_CHECKED or finding is first_unchecked]
    verdict: Verdict = "rejected" if any(finding.rejects for finding in findings) else "accepted"
    if not (check.pods or check.has_checked_config or fails(check.findings)):
        if not check.findings:
            return None
        is_template = any(finding.fix == RENDER_FIRST for finding in check.findings)
        kind, verdict = WrapperKind.TEMPLATE if is_template else WrapperKind.OTHER, "ignored"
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
        report = report._replace(pod=plain.pod, fingerprint=plain.fingerprint, summary=plain.summary)
    return _with_old_programs(report, policy)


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
