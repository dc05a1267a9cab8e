"""Reads the commonest command lines of `validate`, for which importing click would be a third of the run.

It gives up on anything else, mistakes included, so it decides nothing: where it has a result, click has the same one.
"""

import os
from collections.abc import Sequence
from typing import Any

SWITCHES = {"--strict": "strict", "-r": "recursive", "--recursive": "recursive", "--whole-directory": "whole_directory"}
FORMATS = ("text", "json", "sarif", "junit", "github")


def plain_validation(words: Sequence[str]) -> dict[str, Any] | None:
    """The arguments of `validating.validate_and_report`."""
    # On Windows, click also expands wildcards.
    if words[:1] != ["validate"] or os.name == "nt" or any("MANIFESTCTL_" in name for name in os.environ):
        return None
    arguments: dict[str, Any] = {"paths": (), "versions": ()}
    rest, paths = iter(words[1:]), []
    for word in rest:
        if word == "-" or (word and word[0] != "-"):
            paths.append(word)
        elif word in SWITCHES:
            arguments[SWITCHES[word]] = True
        elif word in ("-k", "--kubernetes-version") and (version := next(rest, ""))[:1].isalnum():
            arguments["versions"] += (version,)
        elif word in ("-o", "--output") and (output := next(rest, "")) in FORMATS:
            arguments["output"] = output
        else:
            return None
    return arguments | {"paths": tuple(paths)}
