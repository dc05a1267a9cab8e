"""Finds files that define the same pod."""

from collections.abc import Iterable, Iterator, Sequence

from manifestctl.findings import Finding

NAME = ("metadata", "name")
TIDY = "manifestctl tidy takes the stray out safely; deleting either file by hand stops the pod until the next rescan"


def same_name(pod: str, winner: str, losers: Sequence[str], is_node: bool) -> Iterator[tuple[str, Finding]]:
    """Yields a finding for each of the files that define `pod`, after the file's name."""
    fix = TIDY if is_node else "keep one of the files, or give each pod a name of its own"
    for loser in losers:
        message = f"{winner} also defines {pod}, and wins because its name sorts last"
        yield loser, Finding("duplicate-pod", "error", message, NAME, fix, f"each rescan runs {winner} instead")
    others = losers[0] if len(losers) == 1 else f"{losers[0]} and {len(losers) - 1} more"
    message = f"{pod} is also defined by {others}; {winner} sorts last and wins"
    effect = f"this file runs, and a change to {losers[0]} lasts only until the next rescan"
    yield winner, Finding("duplicate-pod", "error", message, NAME, fix, effect)


def same_uid(files: Iterable[tuple[str, str]]) -> Iterator[tuple[str, Finding]]:
    """Reports each file that repeats a fixed uid. `files` pairs names with uids."""
    effect = "the kubelet takes the two for one pod, and picks either at each rescan"
    holders: dict[str, str] = {}
    for name, uid in files:
        if (first := holders.setdefault(uid, name)) != name:
            message = f"{first} has the same uid"
            yield name, Finding("duplicate-uid", "error", message, ("metadata", "uid"), "remove metadata.uid", effect)
