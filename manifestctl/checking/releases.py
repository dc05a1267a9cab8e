"""Chooses the releases that `validate` judges by, beyond what `-k` and the node say, and explains the choice."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from manifestctl.checking.file import CheckSettings, FileReport
from manifestctl.checking.targets import Target
from manifestctl.kubelet.releases import OLDEST, choose_release
from manifestctl.node.discovery.site import Site
from manifestctl.pod.launch import ProgramVersion, build_of
from manifestctl.store.reading import read_entry

PROGRAM = re.compile("kube-(?:apiserver|controller-manager|scheduler)")
IMAGE = re.compile(rf"""#[^\r\n]*|\bimage["']?: *["']?([\w.:/-]{{0,200}}{PROGRAM.pattern}[\w-]{{0,40}}:[\w.+-]+)""")
# Reading every file twice would slow a large tree down.
MOST_FILES = 100
OLDEST_ETCD = (3, 4)
FROM_IMAGES = "from the control-plane images"


def for_upgrade(version: str | None, sites: list[Site], policy: CheckSettings) -> tuple[list[Site], CheckSettings]:
    """Applies `--upgrade-to`. The kubelet is taken to be upgraded too, unless `-k` names it."""
    if version is None:
        return sites, policy
    release, note = choose_release(version)
    first, *others = sites
    if first.release_origin != "given":
        first = first._replace(release=release, release_origin="after the upgrade", release_note="")
    judged = f"flags, gates and config files are judged as for Kubernetes {release}, and etcd's by its own image"
    notes = "; ".join(dict.fromkeys(filter(None, (judged, note, first.release_note))))
    return [first._replace(release_note=notes), *others], policy._replace(upgrade_to=release)


def by_images(sites: Sequence[Site], targets: Sequence[Target]) -> Sequence[Site]:
    """Replaces a release that is only assumed with the newest one that the control-plane images name."""
    if sites[0].release_origin != "assumed":
        return sites
    images = {image for content in _sample(targets) for image in IMAGE.findall(content.decode(errors="replace"))}
    minors = [build.version[1] for image in images if (build := build_of("kube-apiserver", image))]
    if not minors:
        return sites
    origin = FROM_IMAGES if len(set(minors)) == 1 else "the newest of the control-plane images"
    return [sites[0].for_version(f"1.{max(minors)}", origin)]


def _sample(targets: Sequence[Target]) -> Iterator[bytes]:
    """Reads the files, or an even sample of many. Those that are named for a program come first."""
    yield from (target.streamed for target in targets if target.streamed is not None)
    paths = [path for target in targets if target.streamed is None for path in target.paths]
    if len(paths) > MOST_FILES:
        paths = list(filter(PROGRAM.search, paths)) or paths
    for path in paths[:: len(paths) // MOST_FILES + 1]:
        # A file that cannot be read is reported when it is checked.
        with suppress(OSError):
            yield read_entry(path).content


def unchecked_images(reports: Iterable[FileReport]) -> list[str]:
    """Says which programs are older than the tables of flags."""
    if not (names := too_old(component for report in reports for component in report.summary.versions)):
        return []
    hint = "; --upgrade-to checks them for a later release" if "kube-" in names else ""
    return [f"too old for their flags and gates to be checked: {names}{hint}"]


def too_old(versions: Iterable[ProgramVersion]) -> str:
    old = {
        (one.program, one.version)
        for one in versions
        if one.version < (OLDEST_ETCD if one.program == "etcd" else (1, OLDEST.minor))
    }
    return ", ".join(f"{program} {major}.{minor}" for program, (major, minor) in sorted(old))
