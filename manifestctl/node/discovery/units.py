"""Reads the command line of a systemd service from its files, so that it works with systemd or the service down."""

import os
import re
import shlex
from glob import glob

from manifestctl.node.files import read_text

# A file in an earlier folder hides one of the same name in a later folder.
UNIT_FOLDERS = ("/etc/systemd/system", "/run/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system")


def command_of(unit: str) -> list[str]:
    """Returns the service's ExecStart with its variables filled in, or nothing if there is no such unit."""
    settings = _settings(unit)
    assignments = [word for line in settings["Environment"] for word in words(line)]
    for file in settings["EnvironmentFile"]:
        assignments += [" ".join(words(line)) for line in _lines(file.removeprefix("-"))]
    variables = dict(assignment.partition("=")[::2] for assignment in assignments)
    command = []
    for word in words("".join(settings["ExecStart"][:1])):
        if re.fullmatch(r"\$\w+", word):
            command += words(variables.get(word[1:], ""))
        else:
            command.append(re.sub(r"\$\{(\w+)\}", lambda name: variables.get(name[1], ""), word))
    return command


def words(text: str) -> list[str]:
    try:
        return shlex.split(text, comments=True)
    except ValueError:
        return text.split()


def _settings(unit: str) -> dict[str, list[str]]:
    """Merges the unit's file and its drop-ins. An empty value clears the earlier ones."""
    files = [path for folder in UNIT_FOLDERS if os.path.exists(path := f"{folder}/{unit}")][:1]
    drop_ins = {
        os.path.basename(path): path for folder in reversed(UNIT_FOLDERS) for path in glob(f"{folder}/{unit}.d/*.conf")
    }
    settings: dict[str, list[str]] = {"Environment": [], "EnvironmentFile": [], "ExecStart": []}
    for file in files + [drop_ins[name] for name in sorted(drop_ins)]:
        for line in _lines(file):
            key, _, value = map(str.strip, line.partition("="))
            if key in settings:
                # k0s writes a space inside an argument as \x20.
                settings[key] = [*settings[key], value.replace("\\x20", "\\ ")] if value else []
    return settings


def _lines(path: str) -> list[str]:
    kept = (line for line in read_text(path).splitlines() if not line.lstrip().startswith(("#", ";")))
    return "\n".join(kept).replace("\\\n", " ").splitlines()
