"""What is known of one build of a program, and how the builds merge into one table."""

import json
import re
from collections.abc import Mapping
from typing import Any

Version = tuple[int, ...]
# Section, then name, then what the name is: a flag's type, a gate's lock, or just "known".
Facts = dict[str, dict[str, str]]

KNOWN = "known"
PFLAG_TYPES = {
    "": "bool",
    "bool": "bool",
    "string": "string",
    "int": "int",
    "int32": "int32",
    "float": "float",
    "float32": "float",
    "duration": "duration",
    "ip": "ip",
    "ipport": "ip-port",
    "portRange": "port-range",
    "Level": "level",
    "quantity": "quantity",
    "strings": "list",
    "stringArray": "repeated",
    "stringToString": "repeated",
    "mapStringString": "repeated",
    "namedCertKey": "repeated",
    "mapStringBool": "gates",
    "colonSeparatedMultimapStringString": "component-gates",
    "version[=true]": "switch",
}


def version_of(text: str) -> Version:
    return tuple(map(int, text.split(".")))


def flag_fact(kind: str, is_deprecated: bool) -> str:
    return f"{kind} deprecated" if is_deprecated else kind


def help_flag(kind: str, description: str) -> str:
    return flag_fact(PFLAG_TYPES.get(kind, "any"), "(DEPRECATED: " in description)


def help_lists(text: str) -> Facts:
    """The gates, admission plugins, controllers and ciphers that a program's help names."""
    patterns = {
        "plugins": r"Comma-delimited list of admission plugins: ([\w, ]+)",
        "controllers": r"All controllers: ([\w, -]+)",
        "ciphers": r"(?:Preferred|Insecure|Possible) values: (TLS_[\w, ]+)",
    }
    facts = {
        section: {name.strip(): KNOWN for names in re.findall(pattern, text) for name in names.split(",")}
        for section, pattern in patterns.items()
    }
    return facts | {"gates": dict.fromkeys(re.findall(r"(\w+)=true\|false \(", text), KNOWN)}


def timelines(builds: Mapping[str, Facts]) -> dict[str, dict[str, dict[str, str]]]:
    """For each name, the versions at which it changes. A build that lacks a section says nothing about it."""
    merged: dict[str, dict[str, dict[str, str]]] = {}
    for version in sorted(builds, key=version_of):
        for section, names in builds[version].items():
            lines = merged.setdefault(section, {})
            for name in {*lines, *names}:
                line = lines.setdefault(name, {})
                if names.get(name, "") != next(reversed(line.values()), ""):
                    line[version] = names.get(name, "")
    return {section: lines for section, lines in merged.items() if lines}


def facts_at(table: Mapping[str, Mapping[str, Any]], release: str) -> Facts:
    """Reads one release's facts back from a table."""
    facts: Facts = {}
    for section in table.keys() - {"origins", "paths"}:
        earlier = {
            name: [fact for version, fact in line.items() if version_of(version) <= version_of(release)]
            for name, line in table[section].items()
        }
        facts[section] = {name: line[-1] for name, line in earlier.items() if line and line[-1]}
    return facts


def render(table: Mapping[str, Mapping[str, object]]) -> str:
    """JSON with one name on a line, so that a new release shows as a small diff."""

    def compact(value: object) -> str:
        return json.dumps(value, separators=(",", ":"))

    sections = (
        f'"{section}":{{\n' + ",\n".join(f'"{name}":{compact(names[name])}' for name in sorted(names)) + "\n}"
        for section, names in table.items()
    )
    return "{\n" + ",\n".join(sections) + "\n}\n"
