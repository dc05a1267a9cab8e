"""Finds files that define the same pod."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from manifestctl.findings import Finding

NAME = ("metadata", "name")
TIDY = "manifestctl tidy takes the stray out safely; deleting either file by hand stops the pod until the next rescan"


def _groups(files: Iterable[tuple[str, str]]) -> Iterator[tuple[str, list[str]]]:
    by_claim = defaultdict(list)
    for name, claim in files:
        by_claim[claim].append(name)
    return ((claim, names) for claim, names in by_claim.items() if len(names) > 1)


def same_name(files: Iterable[tuple[str, str]], is_node: bool) -> Iterator[tuple[str, Finding]]:
    """`files` pairs file names, in the kubelet's order, with their pods."""
    fix = TIDY if is_node else "keep one of the files, or give each pod a name of its own"
    for pod, (*losers, winner) in _groups(files):
        for loser in losers:
            message = f"{winner} also defines {pod}, and wins because its name sorts last"
            yield loser, Finding("duplicate-pod", "error", message, NAME, fix, f"each rescan runs {winner} instead")
        others = losers[0] if len(losers) == 1 else f"{losers[0]} and {len(losers) - 1} more"
        message = f"{pod} is also defined by {others}; {winner} sorts last and wins"
        effect = f"this file runs, and a change to {losers[0]} lasts only until the next rescan"
        yield winner, Finding("duplicate-pod", "error", message, NAME, fix, effect)


def same_uid(files: Iterable[tuple[str, str]]) -> Iterator[tuple[str, Finding]]:
    effect = "the kubelet takes the two for one pod, and picks either at each rescan"
    for _, (first, *others) in _groups(files):
        for name in others:
            message = f"{first} has the same uid"
            yield name, Finding("duplicate-uid", "error", message, ("metadata", "uid"), "remove metadata.uid", effect)
