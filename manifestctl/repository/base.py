"""`validate --base`: what the difference from a git revision does to each pod."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from manifestctl.checking.batch import BaseComparison, PodChange, Validation
from manifestctl.checking.file import CheckSettings, FileReport, placed, subject_of
from manifestctl.checking.targets import STANDARD_INPUT, Selection
from manifestctl.errors import UsageError
from manifestctl.findings import NOT_CHECKED, Finding, Json, position
from manifestctl.kubelet.manifest_set import ManifestSet, PodFile, Transition
from manifestctl.pod.difference import compare
from manifestctl.repository.discovery import away_from_node, is_candidate, is_one_node, version_choice
from manifestctl.repository.git import GitRevision
from manifestctl.repository.wrappers.check import FoundPod, WrapperCheck, unmasked
from manifestctl.repository.wrappers.excerpt import WrapperFile
from manifestctl.repository.wrappers.extra_args import VersionChoice
from manifestctl.repository.wrappers.parts import WrapperKind
from manifestctl.repository.wrappers.recognition import file_kind
from manifestctl.rules.control_plane import change_advice
from manifestctl.rules.silence import unsilenced
from manifestctl.store.reading import is_visible, read_entry


class PodSource(NamedTuple):
    """One side of a comparison. `written` is the pod with its placeholders as the user wrote them."""

    path: str
    found: FoundPod
    file: WrapperFile
    written: Json
    is_manifest: bool

    @property
    def pod_file(self) -> PodFile:
        return PodFile(self.path, self.written, self.found.manifest.release)


def compared(
    validation: Validation, name: str, paths: Sequence[str], policy: CheckSettings, selection: Selection
) -> Validation:
    """Adds the changes since revision `name`, and the findings that only they have."""
    if STANDARD_INPUT in paths:
        raise UsageError("--base cannot compare standard input with a revision")
    revision = GitRevision(name, _existing_folder(paths[0]))
    shown = {_real(reports[0].path): reports[0].path for reports in validation.files}
    if outside := next((shown[path] for path in shown if not path.startswith(os.path.join(revision.root, ""))), None):
        raise UsageError(f"{outside} is not in the repository {revision.root}")
    policy = away_from_node(policy)._replace(release=validation.sites[0].release)
    is_selected = _selector(paths, selection)
    # A file that is still there but has no report may have held a pod before.
    shown |= {path: os.path.relpath(path) for path in revision.paths() if path not in shown and is_selected(path)}
    old, new = revision.contents(list(shown)), _contents(list(shown))
    changed = {path for path in shown if _lines(old.get(path)) != _lines(new.get(path))}
    folders = {os.path.dirname(path) for path in changed}
    versions = version_choice(validation.sites[0], policy) if selection.discover else None
    before, after = (_pods(side, folders, policy, versions) for side in (old, new))
    changes = []
    added: dict[str, list[Finding]] = defaultdict(list)
    for key in sorted({*before, *after}):
        was, now = before.get(key), after.get(key)
        sides = [side for side in (was, now) if side]
        # Of the many pods in a wrapper, only those that differ are worth a line.
        is_edited = any(side.is_manifest and side.path in changed for side in sides)
        if is_edited or not (was and now) or (was.path, was.written) != (now.path, now.written):
            changes.append(_change(shown[sides[-1].path], key[1], was, now))
            added[shown[sides[-1].path]] += _step_findings(was, now, policy) if was and now else ()
    files = [[_with_findings(report, added[report.path]) for report in reports] for reports in validation.files]
    texts = [(path, content) for path in sorted(changed) for side in (old, new) if (content := side.get(path))]
    unread = [shown[path] for path, content in texts if versions and _is_unread(path, content, policy, versions)]
    return validation._replace(files=files, comparison=BaseComparison(name, changes, list(dict.fromkeys(unread))))


def _is_unread(path: str, content: bytes, policy: CheckSettings, versions: VersionChoice) -> bool:
    """Whether the file may hold pods that were not seen. Ignoring the note does not make them known."""
    if not file_kind(path, file := WrapperFile(content)):
        return False
    return any(finding.rule == NOT_CHECKED for finding in WrapperCheck(path, file, policy, versions).findings)


def _real(path: str) -> str:
    """A link keeps its own name, as git and the kubelet see it."""
    return os.path.join(os.path.realpath(os.path.dirname(path) or "."), os.path.basename(path))


def _existing_folder(path: str) -> str:
    while path and not os.path.isdir(path):
        path = os.path.dirname(path)
    return path or "."


def _selector(paths: Sequence[str], selection: Selection) -> Callable[[str], bool]:
    """Returns the test of whether `validate` would look at a file of that name."""
    folders = {os.path.realpath(path) for path in paths if os.path.isdir(path)}
    files = {_real(path) for path in paths if not os.path.isdir(path)}
    folders |= set(map(os.path.dirname, files)) if selection.whole_directory else set()
    trees = [os.path.join(folder, "") for folder in folders if selection.discover or selection.recursive]

    def is_selected(path: str) -> bool:
        below = [path.removeprefix(tree) for tree in trees if path.startswith(tree)]
        below += [os.path.basename(path)] if path in files or os.path.dirname(path) in folders else []
        if not below or selection.excludes(os.path.relpath(path)):
            return False
        return (
            is_candidate(path)
            if selection.discover
            else any(all(map(is_visible, each.split(os.sep))) for each in below)
        )

    return is_selected


def _contents(paths: Sequence[str]) -> dict[str, bytes]:
    contents = {}
    for path in paths:
        with suppress(OSError):
            contents[path] = read_entry(path).content
    return contents


def _lines(content: bytes | None) -> bytes | None:
    """git may check a file out with other line ends than it stores."""
    return content and content.replace(b"\r\n", b"\n")


def _pods(
    contents: Mapping[str, bytes], folders: set[str], policy: CheckSettings, versions: VersionChoice | None
) -> dict[tuple[str, str, int], PodSource]:
    """Returns the pods that run from these folders, by their place, name and count."""
    pods = {}
    by_folder: dict[str, dict[str, bytes]] = {folder: {} for folder in folders}
    for path, content in contents.items():
        by_folder.get(os.path.dirname(path), {})[path] = content
    for folder, texts in by_folder.items():
        files = {path: WrapperFile(content) for path, content in texts.items()}
        kinds = {path: file_kind(path, file) if versions else WrapperKind.POD for path, file in files.items()}
        plain = {path: texts[path] for path, kind in kinds.items() if kind is WrapperKind.POD}
        manifests = ManifestSet(plain, policy.release, policy.node_name)
        is_shared = versions is None or is_one_node(folder)
        for path, file in files.items():
            if (manifest := manifests.manifests.get(path)) and manifest.name:
                if manifest.verdict == "accepted" and not (is_shared and path in manifests.shadowed):
                    found = FoundPod(manifest, lambda finding: finding)
                    source = PodSource(path, found, file, manifest.pod, is_manifest=True)
                    pods[folder if is_shared else path, manifest.name, 1] = source
            elif versions and kinds[path]:
                pods |= dict(_wrapped_pods(path, file, policy, versions))
    return pods


def _wrapped_pods(
    path: str, file: WrapperFile, policy: CheckSettings, versions: VersionChoice
) -> Iterator[tuple[tuple[str, str, int], PodSource]]:
    seen = Counter[str]()
    for found in WrapperCheck(path, file, policy, versions).pods:
        if found.manifest.pod and not any(map(found.moved, placed(found.manifest.rejections, found.manifest, policy))):
            written = file.placeholders.unmask_all(found.manifest.pod)
            if found.image is not None:
                written["spec"]["containers"][0]["image"] = file.placeholders.unmask(found.image) or "(the default)"
            name = f"{written['metadata'].get('namespace') or 'default'}/{written['metadata'].get('name', '')}"
            seen[name] += 1
            yield (path, name, seen[name]), PodSource(path, found, file, written, is_manifest=False)


def _change(path: str, name: str, was: PodSource | None, now: PodSource | None) -> PodChange:
    action = Transition(name, was.pod_file if was else None, now.pod_file if now else None).action
    return PodChange(path, name, action, compare(was.written, now.written) if was and now else ())


def _step_findings(was: PodSource, now: PodSource, policy: CheckSettings) -> list[Finding]:
    before, after = (subject_of(side.found.manifest, policy) for side in (was, now))
    if not (before and after):
        return []
    findings = map(now.found.moved, placed(change_advice(before, after), now.found.manifest, policy))
    quoting = [one._replace(place=one.place and one.place.quoting(before.document.text)) for one in findings if one]
    return unsilenced(list(unmasked(quoting, now.file)), now.file, policy.ignore)


def _with_findings(report: FileReport, findings: Sequence[Finding]) -> FileReport:
    return report._replace(findings=tuple(sorted((*report.findings, *findings), key=position))) if findings else report
