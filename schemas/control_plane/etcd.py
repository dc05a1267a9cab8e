"""Reads etcd's flags where its source registers them, at every release tag: etcd adds flags in patch releases."""

import re
from pathlib import Path

from .checkout import files_at, git
from .facts import KNOWN, Facts, flag_fact

SOURCES = ("etcdmain/config.go", "server/etcdmain/config.go", "server/embed/config.go", "server/features")
PLAIN_TYPES = {"Int64": "int", "Uint64": "uint", "Float64": "float"}
VALUE_TYPES = {"URLs": "urls", "Uint32": "uint"}


def release_tags(repository: Path) -> list[str]:
    return re.findall(r"(?m)^v(3\.(?:[4-9]|\d\d)\.\d+)$", git(repository, "tag"))


def source_facts(repository: Path, release: str) -> Facts:
    source = re.sub(r"(?m)^\s*//.*", "", "\n".join(files_at(repository, f"v{release}", *SOURCES)))
    kinds = {
        name: PLAIN_TYPES.get(kind, kind.lower())
        for kind, name in re.findall(r'\bfs\.(\w+)Var\(\s*[^,]+,\s*"([\w.-]+)"', source)
    }
    for value, name in re.findall(r'\bfs\.Var\(\s*([\w.]+)(?:\([^\n]*?\))?,\s*"([\w.-]+)"', source):
        kinds[name] = next((kind for mark, kind in VALUE_TYPES.items() if mark in value), "string")
    if "cors" in kinds:
        kinds["cors"] = "string"
    if "ServerFeatureGateFlagName)" in source:
        kinds["feature-gates"] = "gates"
    ignored = _names_in(source, r"ignored = \[\]string\{", r'"([\w.-]+)",')
    deprecated = _names_in(source, r"deprecatedFlags = map\[string\]string\{", r'"([\w.-]+)":')
    flags = {name: flag_fact(kind, name in deprecated) for name, kind in kinds.items()}
    flags |= dict.fromkeys(ignored, flag_fact("switch", True)) | dict.fromkeys(("h", "help"), "switch")
    gates = re.findall(r"(?m)^\s*(\w+): +\{Default: ", source)
    return {"flags": flags, "gates": dict.fromkeys([*gates, "AllAlpha", "AllBeta"] if gates else (), KNOWN)}


def without_withdrawn_deprecations(builds: dict[str, Facts]) -> dict[str, Facts]:
    """`builds` are in order. A flag that the newest one has in good standing is not going away."""
    newest = list(builds.values())[-1]["flags"]
    for facts in builds.values():
        flags = facts["flags"]
        flags |= {name: fact for name, fact in newest.items() if flags.get(name) == flag_fact(fact, True)}
    return builds


def _names_in(source: str, opening: str, item: str) -> list[str]:
    block = re.search(rf"(?s){opening}(.*?)\n\t\}}", source)
    return re.findall(item, block[1]) if block else []
