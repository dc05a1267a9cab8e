"""Writes one table for each control-plane program. Needs root, to take the network away from the programs."""

import argparse
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import etcd, programs, website
from .facts import KNOWN, Facts, Version, facts_at, flag_fact, render, timelines, version_of
from .paths import path_role
from .source import source_gates

TABLES = Path(__file__).resolve().parents[2] / "manifestctl/components/tables"
KUBERNETES = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy")
OLDEST = (1, 29)
# The origin of a release whose programs were not run.
UNRUN = "sources"
Spans = Mapping[str, tuple[Version, Version | None]]


def read(program: str) -> Any:
    return json.loads((TABLES / f"{program}.json").read_text())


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


def write_kubernetes(folders: list[Path], site: Path) -> None:
    versions = {programs.version(folder / "kube-scheduler"): folder for folder in folders}
    gates = {
        version: programs.registered_gates(folder / "kube-scheduler")
        for version, folder in versions.items()
        if version_of(version) >= OLDEST
    }
    spans = website.gate_spans(site, "HEAD")
    for program in KUBERNETES:
        builds, origins = early_gates(spans), {}
        for version in sorted(versions, key=version_of):
            release, path = version.rpartition(".")[0], versions[version] / program
            if version in gates:
                builds[release], origins[release] = programs.full_facts(path, gates[version]), f"program {version}"
            elif path.exists():
                builds[release] |= programs.past_facts(path)
                origins[release] = "names"
        table = read(program)
        for release, origin in table["origins"].items():
            if origin == UNRUN and release not in builds:
                builds[release], origins[release] = facts_at(table, release), UNRUN
        write(program, builds, origins)


def write_gates(release: str, files: list[Path]) -> None:
    """Sets the gates of the newest release, or of a new one, which starts with the other names of the one before."""
    gates = source_gates([file.read_text() for file in files], release)
    for program in KUBERNETES:
        table = read(program)
        if version_of(release) < max(map(version_of, table["origins"])):
            raise SystemExit(f"the table of {program} has a later release than {release}")
        table["origins"][release] = UNRUN
        for name in {*table["gates"], *gates}:
            line = table["gates"].setdefault(name, {})
            line.pop(release, None)
            if gates.get(name, "") != next(reversed(line.values()), ""):
                line[release] = gates.get(name, "")
        table["gates"] = {name: line for name, line in table["gates"].items() if line}
        (TABLES / f"{program}.json").write_text(render(table))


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
    gates = sources.add_parser("gates")
    gates.add_argument("release", help="such as 1.38")
    gates.add_argument("files", nargs="+", type=Path, help="the Go files that register gates, the main one first")
    sources.add_parser("etcd").add_argument("repository", type=Path, help="a clone of etcd-io/etcd with its tags")
    options = parser.parse_args()
    if options.source == "etcd":
        write_etcd(options.repository)
    elif options.source == "gates":
        write_gates(options.release, options.files)
    else:
        write_kubernetes([path.resolve() for path in options.folders], options.website)


if __name__ == "__main__":
    main()
