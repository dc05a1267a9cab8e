"""Reads the feature gates of a release from Go source, for a release whose programs are not at hand."""

import re
from collections.abc import Iterable

from .facts import KNOWN, version_of

NAME = r'(?m)^\s*(?:const )?(\w+) +(?:featuregate\.)?Feature = "(\w+)"'
# An entry of a map of gates has either a list of versioned specs or a single spec.
ENTRY = r"(?m)^\t+(?:\w+\.)?(\w+): +\{(\n(?:\t+(?:\{Version|//).*\n)+|Default:.*)"
ALWAYS = ("AllAlpha", "AllBeta")


def source_gates(files: Iterable[str], release: str) -> dict[str, str]:
    """Returns each gate that the files register, with its lock. The first file to list a gate decides."""
    text = "\n".join(files)
    names, gates = dict(re.findall(NAME, text)), dict.fromkeys(ALWAYS, KNOWN)
    for constant, body in re.findall(ENTRY, text):
        specs = [line.partition("//")[0] for line in body.splitlines()]
        current = [spec for spec in specs if "Default:" in spec and _applies(spec, release)]
        if current:
            gates.setdefault(names.get(constant, constant), _fact(current[-1]))
    return gates


def _applies(spec: str, release: str) -> bool:
    since = re.search(r'\bVersion: version\.MustParse\("([\d.]+)"\)', spec)
    return not since or version_of(since[1]) <= version_of(release)


def _fact(spec: str) -> str:
    if "LockToDefault: true" not in spec:
        return KNOWN
    return "locked true" if re.search(r"\bDefault: true", spec) else "locked false"
