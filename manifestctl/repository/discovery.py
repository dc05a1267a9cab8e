"""`validate --discover`: walks the files that git does not ignore, checks those it recognises, and counts the rest."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

from pathspec import GitIgnoreSpec

from manifestctl.checking.batch import FileResult, Progress, Validation
from manifestctl.checking.directory import relate, unreadable
from manifestctl.checking.file import CheckSettings, FileReport
from manifestctl.checking.hosts import NO_HOST
from manifestctl.checking.parallel import in_batches
from manifestctl.checking.releases import FROM_IMAGES, by_images
from manifestctl.checking.targets import STANDARD_INPUT, Selection, Target, find_targets
from manifestctl.errors import ManifestctlError
from manifestctl.node.discovery.site import Site
from manifestctl.repository.settings import folders_up_to_root
from manifestctl.repository.wrappers.check import discovered_report, with_release_known
from manifestctl.repository.wrappers.extra_args import VersionChoice
from manifestctl.repository.wrappers.parts import WrapperKind
from manifestctl.repository.wrappers.static_pods import is_kubelet_folder
from manifestctl.store.reading import read_entry

# YAML or JSON, a script or a unit, a template or a copy of one, or a name without an extension. Source code and prose
# quote manifests too.
CANDIDATE_NAME = re.compile(
    r"(?i)[^.]*|.*\.(?:ya?ml|json|manifest|bu|ign|fcc|conf|config|cfg|j2|jinja2?|tpl|tmpl|tftpl|gotmpl|template|erb|in"
    r"|sh|bash|service|tf|tfvars)(?:[.~_-](?!(?:md|go|py|rst|txt|html|patch|diff)$)[^.]*)?"
)
CODE_TEMPLATE = re.compile(r"\.(?:md|go|py|rst|html)\.")
# The patterns of each .gitignore, after the absolute path of its folder. Deeper ones come later.
IgnoreRules = Sequence[tuple[str, GitIgnoreSpec]]


def discover(
    paths: Sequence[str],
    sites: Sequence[Site],
    policy: CheckSettings,
    selection: Selection,
    progress: Progress | None = None,
) -> Validation:
    """Checks the files that it recognises below `paths`, once for each site. `sites` differ only in their release."""
    listed = list(dict.fromkeys(_listed(paths, selection)))
    troubles = [trouble for trouble in listed if isinstance(trouble, ManifestctlError)]
    targets = [target for target in listed if isinstance(target, Target)]
    named = set(paths)
    candidates = [target for target in targets if is_candidate(target.paths[0], target.paths[0] in named)]
    policy = away_from_node(policy)
    results = _results(candidates, sites, policy, progress)
    unread = [result for result in results if isinstance(result, ManifestctlError)]
    recognised = [
        target for target, result in zip(candidates, results, strict=True) if isinstance(result, tuple) and result
    ]
    # Only the images of recognised files say anything about the cluster.
    chosen = by_images(sites, recognised)
    if chosen[0].release != sites[0].release:
        results = _results(recognised, chosen, policy, None)
    files = [result for result in results if isinstance(result, tuple) and result]
    if chosen[0].release_origin == FROM_IMAGES:
        files = [tuple(map(with_release_known, reports)) for reports in files]
    related = list(_related(files, [policy._replace(release=site.release) for site in chosen]))
    return Validation(chosen, related, troubles + unread, skipped=len(targets) - len(files) - len(unread))


def _results(
    targets: Sequence[Target], sites: Sequence[Site], policy: CheckSettings, progress: Progress | None
) -> list[FileResult]:
    checks = [(policy._replace(release=site.release), version_choice(site, policy)) for site in sites]
    results: list[FileResult] = []
    for batch in in_batches(partial(_check_all, checks), targets):
        results += batch
        if progress:
            progress(len(results), len(targets))
    return results


def away_from_node(policy: CheckSettings) -> CheckSettings:
    """Returns the settings without this node as the host.

    A repository's files are meant for other machines, even where this one is a node.
    """
    return policy._replace(host=NO_HOST) if policy.host.is_node else policy


def version_choice(site: Site, policy: CheckSettings) -> VersionChoice:
    """Says which version of Kubernetes a wrapper installs.

    A config that names no version of Kubernetes gets the one of `-k`, and `--upgrade-to` replaces any.
    """
    return VersionChoice(str(site.release) if site.release_origin == "given" else "", str(policy.upgrade_to or ""))


def _listed(paths: Sequence[str], selection: Selection) -> Iterator[Target | ManifestctlError]:
    for path in paths:
        if path == STANDARD_INPUT or not os.path.isdir(path):
            yield from find_targets([path], Selection(exclude=selection.exclude))
        else:
            yield from (Target((found,)) if isinstance(found, str) else found for found in walk(path, selection))


def is_candidate(path: str, is_named: bool = False) -> bool:
    folder, name = os.path.split(os.path.abspath(path))
    if is_named or is_kubelet_folder(folder):
        return is_named or not name.startswith(".")
    return not name.startswith(".") and CANDIDATE_NAME.fullmatch(name) is not None and not CODE_TEMPLATE.search(name)


def _check_all(checks: Sequence[tuple[CheckSettings, VersionChoice]], targets: Sequence[Target]) -> list[FileResult]:
    return [_check(checks, target) for target in targets]


def _check(checks: Sequence[tuple[CheckSettings, VersionChoice]], target: Target) -> FileResult:
    path = target.paths[0]
    try:
        content = read_entry(path).content if target.streamed is None else target.streamed
    except OSError as error:
        return unreadable(path, error)
    return tuple(report for check in checks if (report := discovered_report(path, content, *check)))


def is_one_node(folder: str) -> bool:
    return is_kubelet_folder(folder) or os.path.basename(folder) == "manifests"


def _related(
    files: Sequence[Sequence[FileReport]], policies: Sequence[CheckSettings]
) -> Iterator[Sequence[FileReport]]:
    """Holds the pods of one node's directory against each other. Elsewhere, two files may be variants of one pod."""
    for folder, group in groupby(files, lambda reports: os.path.dirname(os.path.abspath(reports[0].path))):
        members = list(group)
        if is_one_node(folder) and any(reports[0].kind is WrapperKind.POD for reports in members):
            yield from zip(*map(relate, zip(*members, strict=True), policies), strict=True)
        else:
            yield from members


def walk(top: str, selection: Selection) -> Iterator[str | ManifestctlError]:
    """Yields each folder's files in the kubelet's order. Links to folders are not followed."""
    above = reversed(folders_up_to_root(os.path.abspath(top))[1:])
    waiting: list[tuple[str, IgnoreRules]] = [(top, [rule for folder in above for rule in _rules_in(folder)])]
    while waiting:
        folder, rules = waiting.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: os.fsencode(entry.name))
        except OSError as error:
            yield unreadable(folder, error)
            continue
        absolute, folders = os.path.abspath(folder), []
        rules = [*rules, *_rules_in(absolute)]
        for entry in entries:
            path, is_folder = entry.name if folder == "." else entry.path, entry.is_dir(follow_symlinks=False)
            if entry.name == ".git" or selection.excludes(path):
                continue
            if _is_ignored(os.path.join(absolute, entry.name) + "/" * is_folder, rules):
                continue
            if is_folder:
                folders.append((path, rules))
            else:
                yield path
        waiting += reversed(folders)


def _rules_in(folder: str) -> IgnoreRules:
    try:
        lines = read_entry(os.path.join(folder, ".gitignore")).content.decode("utf-8-sig", "replace").splitlines()
    except OSError:
        return []
    return [(os.path.join(folder, ""), GitIgnoreSpec.from_lines(filter(_is_pattern, lines)))]


def _is_pattern(line: str) -> bool:
    """git passes over a malformed pattern, where pathspec raises."""
    try:
        GitIgnoreSpec.from_lines([line])
    except Exception:
        return False
    return True


def _is_ignored(path: str, rules: IgnoreRules) -> bool:
    for folder, patterns in reversed(rules):
        if (is_ignored := patterns.check_file(path[len(folder) :]).include) is not None:
            return is_ignored
    return False
