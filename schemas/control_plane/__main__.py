"""Writes one table for each control-plane program. Needs root, to take the network away from the programs."""

import argparse
from collections.abc import Mapping
from pathlib import Path

from . import etcd, programs, website
from .facts import KNOWN, Facts, Version, flag_fact, render, timelines, version_of
from .paths import path_role

TABLES = Path(__file__).resolve().parents[2] / "manifestctl/rules/control_plane/tables"
KUBERNETES = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy")
OLDEST = (1, 29)
Spans = Mapping[str, tuple[Version, Version | None]]


def write(program: str, builds: Mapping[str, Facts], origins: Mapping[str, str]) -> None:
    lines = timelines(builds)
    valued = (name for name, line in lines["flags"].items() if flag_fact("switch", True) not in line.values())
    paths = {name: role for name in valued if (role := path_role(name))}
    (TABLES / f"{program}.json").write_text(render({"origins": origins, "paths": paths, **lines}))


def early_gates(spans: Spans) -> dict[str, Facts]:
    """The gates of each release before the oldest table, so that a finding can say when one was removed."""
    releases = [(1, minor) for minor in range(OLDEST[1])]
    return {
        f"1.{release[1]}": {
            "gates": {name: KNOWN for name, (first, last) in spans.items() if first <= release <= (last or release)}
        }
        for release in releases
    }


def write_kubernetes(folders: list[Path], site: Path, revisions: list[str]) -> None:
    versions = {programs.version(folder / "kube-scheduler"): folder for folder in folders}
    gates = {
        version: programs.registered_gates(folder / "kube-scheduler")
        for version, folder in versions.items()
        if version_of(version) >= OLDEST
    }
    spans = website.gate_spans(site, revisions[-1])
    for program in KUBERNETES:
        builds, origins = early_gates(spans), {}
        for version in sorted(versions, key=version_of):
            release, path = version.rpartition(".")[0], versions[version] / program
            if version in gates:
                builds[release], origins[release] = programs.full_facts(path, gates[version]), f"program {version}"
            elif path.exists():
                builds[release] |= programs.past_facts(path)
                origins[release] = "names"
        for revision in revisions:
            previous, release = builds[max(builds, key=version_of)], website.documented_release(site, revision)
            gone = {name for name, (_, last) in spans.items() if last and last < version_of(release)}
            if release not in builds:
                builds[release] = website.documented_facts(site, revision, program, previous, gone)
                origins[release] = "reference"
        write(program, builds, origins)


def write_etcd(repository: Path) -> None:
    tags = sorted(etcd.release_tags(repository), key=version_of)
    origins = {tag.rpartition(".")[0]: f"source {tag}" for tag in tags}
    builds = {tag: etcd.source_facts(repository, tag) for tag in tags}
    write("etcd", etcd.without_withdrawn_deprecations(builds), origins)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m schemas.control_plane", description=__doc__)
    sources = parser.add_subparsers(dest="source", required=True)
    kubernetes = sources.add_parser("kubernetes")
    kubernetes.add_argument("folders", nargs="+", type=Path, help="a folder of programs for each release")
    kubernetes.add_argument("--website", type=Path, required=True, help="a clone of kubernetes/website")
    kubernetes.add_argument("--revision", action="append", help="one for each later release, oldest first")
    sources.add_parser("etcd").add_argument("repository", type=Path, help="a clone of etcd-io/etcd with its tags")
    options = parser.parse_args()
    if options.source == "etcd":
        write_etcd(options.repository)
    else:
        write_kubernetes([path.resolve() for path in options.folders], options.website, options.revision or ["HEAD"])


if __name__ == "__main__":
    main()
