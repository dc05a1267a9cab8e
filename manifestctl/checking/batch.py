"""Judges files, directories and standard input, for one release or several."""

import os
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import cache, partial
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from manifestctl.checking.directory import check_member, read_member, relate, unreadable
from manifestctl.checking.file import CheckSettings, FileReport
from manifestctl.checking.hosts import NO_HOST, NodeHost, RootHost
from manifestctl.checking.parallel import in_batches
from manifestctl.checking.releases import by_images
from manifestctl.checking.targets import Selection, Target, find_targets
from manifestctl.errors import Exit, ManifestctlError
from manifestctl.findings import SEVERITIES, Finding, Verdict, fails
from manifestctl.kubelet.manifest_set import PodAction
from manifestctl.kubelet.releases import Release
from manifestctl.node.discovery.site import Site
from manifestctl.rules.host import Host
from manifestctl.stages import Staged, run_together
from manifestctl.store.reading import Entry, read_entry

if TYPE_CHECKING:
    from manifestctl.pod.difference import Difference

VERDICT_RANKS: dict[Verdict, int] = {"accepted": 0, "shadowed": 1, "ignored": 2, "rejected": 3}
# Files that are checked together are in memory together.
BYTES_AT_ONCE = 200_000

Progress = Callable[[int, int], None]
# One report for each release; none where the file has gone.
FileResult = tuple[FileReport, ...] | ManifestctlError
ReadResult = Entry | ManifestctlError | None
WRAPPER = (
    rb"(?m)kubeadm\.k8s\.io/|kind\.x-k8s\.io/|cluster\.x-k8s\.io/|\"ignition\"|\bop\"?: \"?(?:add|replace|remove)"
    rb"|^(?:write[_-]files|machine|cluster|storage):"
    rb"|\.config\.k8s\.io/|\b(?:audit|apiserver)\.k8s\.io/|: EncryptionConfig"
    rb"|^kind: Kube\w+Config\b|^clusterName:|\b(?:kube-[a-z-]+|etcd)-arg\+?:|^ +kind: Pod\b"
)
TEMPLATE = rb"\{\{|\{%|\$\{"
NO_MANIFEST = "this is not a manifest; validate --discover checks the pods, flags and settings in it"
PERHAPS = "if this is a template or a patch, check it with validate --discover"


class FileTask(NamedTuple):
    path: str
    is_member: bool
    host: Host
    streamed: bytes | None


class PodChange(NamedTuple):
    """What happens to `pod`, which is `namespace/name`."""

    path: str
    pod: str
    action: PodAction
    differences: Sequence["Difference"] = ()


class BaseComparison(NamedTuple):
    """The changes since a git revision. `unread` are the changed files that may hold further ones."""

    revision: str
    changes: Sequence[PodChange]
    unread: Sequence[str] = ()


class Validation(NamedTuple):
    """The result of `validate`.

    Each of `files` has one report for each of `sites`. `troubles` are what could not be judged.
    """

    sites: Sequence[Site]
    files: Sequence[Sequence[FileReport]]
    troubles: Sequence[ManifestctlError]
    strict: bool = False
    # How many files `--discover` passed over, and what `--base` found.
    skipped: int | None = None
    comparison: BaseComparison | None = None

    def worst(self, reports: Sequence[FileReport]) -> tuple[Release, FileReport]:
        """Returns a file's worst report with its release. Among equally bad ones, that is the newest release."""
        if len(reports) == 1:
            return self.sites[0].release, reports[0]
        pairs = zip((site.release for site in self.sites), reports, strict=True)
        return max(pairs, key=lambda pair: (_badness(pair[1]), pair[0]))

    @property
    def reports(self) -> list[FileReport]:
        return [self.worst(reports)[1] for reports in self.files]

    @property
    def release(self) -> Release:
        """The release of the worst report of all."""
        if len(self.sites) == 1 or not self.files:
            return max(site.release for site in self.sites)
        return max(map(self.worst, self.files), key=lambda pair: (_badness(pair[1]), pair[0]))[0]

    @property
    def exit_code(self) -> Exit:
        if self.troubles:
            return Exit.TROUBLE
        failed = fails(
            (found for reports in self.files for report in reports for found in report.findings), self.strict
        )
        return Exit.FAULTS if failed else Exit.OK


def _badness(report: FileReport) -> tuple[int, ...]:
    severities = [finding.severity for finding in report.findings]
    return VERDICT_RANKS[report.verdict], *map(severities.count, SEVERITIES)


def validate(
    paths: Sequence[str],
    sites: Sequence[Site],
    policy: CheckSettings,
    selection: Selection,
    progress: Progress | None = None,
) -> Validation:
    """Checks the files that `paths` lead to, once for each site. `sites` differ only in their release."""
    found = list(find_targets(paths, selection))
    targets = [target for target in found if isinstance(target, Target)]
    troubles = [trouble for trouble in found if isinstance(trouble, ManifestctlError)]
    sites = by_images(sites, targets)
    policies = [policy._replace(release=site.release) for site in sites]
    tasks = list(_tasks(targets, sites[0], policy.host))
    hosts, outcomes = {task.path: task.host for task in tasks}, _outcomes(tasks, policies, progress)
    files: list[Sequence[FileReport]] = []
    for target in targets:
        judged = list(islice(outcomes, len(target.paths)))
        troubles += [outcome for outcome in judged if isinstance(outcome, ManifestctlError)]
        members = [outcome for outcome in judged if isinstance(outcome, tuple) and outcome]
        if target.directory is None or not members:
            files += members
        else:
            here = [each._replace(host=hosts[target.paths[0]]) for each in policies]
            files += zip(*map(relate, zip(*members, strict=True), here), strict=True)
    outcomes.close()
    if not (troubles or selection.may_be_empty) and not any(_was_read(reports[0]) for reports in files):
        troubles.append(_nothing_to_check(paths, selection))
    return Validation(sites, files, troubles)


def _was_read(report: FileReport) -> bool:
    """False for a subdirectory or a dot file, which are only mentioned."""
    return report.verdict != "ignored" or report.pod is not None or fails(report.findings)


def _tasks(targets: Sequence[Target], site: Site, host: Host) -> Iterator[FileTask]:
    """A root directory stands for the node of every file. Otherwise only a kubelet's own files have a host."""
    owner_of, node = cache(site.owner_of), NodeHost(site.kubelet)
    for target in targets:
        for path in target.paths:
            on_node = (
                site.kubelet is not None and target.streamed is None and bool(owner_of(os.path.dirname(path) or "."))
            )
            own = node if on_node else NO_HOST
            yield FileTask(
                path, target.directory is not None, host if isinstance(host, RootHost) else own, target.streamed
            )


def _outcomes(
    tasks: Sequence[FileTask], policies: Sequence[CheckSettings], progress: Progress | None
) -> Generator[FileResult, None, None]:
    done = 0
    for batch in in_batches(partial(_judge_all, policies), tasks):
        done += len(batch)
        if progress:
            progress(done, len(tasks))
        yield from batch


def _judge_all(policies: Sequence[CheckSettings], tasks: Sequence[FileTask]) -> list[FileResult]:
    by_host = {host: [policy._replace(host=host) for policy in policies] for host in {task.host for task in tasks}}
    results, jobs, size = list[FileResult](), [], 0
    for task in tasks:
        reading = _read(task)
        jobs.append(_judge(task, reading, by_host[task.host]))
        size += len(reading.content) if isinstance(reading, Entry) else 0
        if size > BYTES_AT_ONCE:
            results, jobs, size = results + run_together(jobs), [], 0
    return results + run_together(jobs)


def _read(task: FileTask) -> ReadResult:
    if task.streamed is not None:
        return Entry("file", task.streamed)
    try:
        return read_member(task.path) if task.is_member else read_entry(task.path)
    except ManifestctlError as error:
        return error
    except OSError as error:
        return unreadable(task.path, error)


def _judge(task: FileTask, reading: ReadResult, policies: Sequence[CheckSettings]) -> Staged[FileResult]:
    if isinstance(reading, ManifestctlError):
        return reading
    reports = []
    for policy in policies:
        if report := (yield from check_member(task.path, reading, policy)):
            reports.append(report)
    if reading and not task.host.is_node and any(report.verdict == "rejected" for report in reports):
        return tuple(with_discovery_advice(report, reading.content) for report in reports)
    return tuple(reports)


def _nothing_to_check(paths: Sequence[str], selection: Selection) -> ManifestctlError:
    hint = "a kubelet reads no dot files and no subdirectories; --recursive and --discover go through a tree"
    where = paths[0] if len(paths) == 1 else "these paths"
    return ManifestctlError(f"found nothing to check in {where}", "" if selection.recursive else hint)


def with_discovery_advice(report: FileReport, content: bytes) -> FileReport:
    if not (first := next((finding for finding in report.findings if finding.rejects), None)):
        return report
    if (first.rule in ("not-a-pod", "empty-file") or content.startswith(b"#!")) and re.search(WRAPPER, content):
        findings = (each._replace(fix=NO_MANIFEST) if each.rule == first.rule else each for each in report.findings)
    elif _may_be_patch(report.path, content) or _may_be_template(first, content):
        fix = "; ".join(filter(None, (first.fix, PERHAPS)))
        findings = (each._replace(fix=fix) if each is first else each for each in report.findings)
    else:
        return report
    return report._replace(findings=tuple(findings))


def _may_be_patch(path: str, content: bytes) -> bool:
    folder, name = os.path.split(path)
    if not re.search(r"kube-|etcd", name):
        return False
    return "+" in name or "patch" in os.path.basename(folder) + name or content.startswith(b"spec:")


def _may_be_template(rejection: Finding, content: bytes) -> bool:
    if rejection.rule in ("yaml-syntax", "json-syntax"):
        return re.search(WRAPPER + b"|" + TEMPLATE, content) is not None
    return rejection.place is not None and bool(re.search(TEMPLATE, rejection.place.source.encode(errors="replace")))
