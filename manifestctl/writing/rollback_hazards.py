"""When going back would do more harm than staying."""

from collections.abc import Iterator

from manifestctl.findings import Json
from manifestctl.pod.command_line import CommandLine, programs_of
from manifestctl.pod.mounts import Mounts

STATEFUL = ("etcd", "kube-apiserver")


def hazards(old: Json, new: Json, has_run: bool = True) -> Iterator[str]:
    """The reasons not to go back from the pod `new` to `old`, given how far `new` got."""
    before, after = programs_of(old), programs_of(new)
    for program in STATEFUL:
        if (was := before.get(program)) and (now := after.get(program)):
            yield from _versions(was, now, has_run)
            if program == "etcd" and _place(old, was, "data-dir") != _place(new, now, "data-dir"):
                yield "etcd's data directory has changed, and the two may hold different data"


def _versions(was: CommandLine, now: CommandLine, has_run: bool) -> Iterator[str]:
    risk = "the one may have stored what the other cannot read"
    if was.build and now.build:
        if was.build.version != now.build.version:
            old, new = ("{}.{}".format(*build.version) for build in (was.build, now.build))
            yield f"{was.program} has gone from {old} to {new}, and {risk}"
    elif has_run and was.container["image"] != now.container["image"]:
        yield f"{was.program} has gone to an image whose version cannot be compared, and {risk}"


def _place(pod: Json, line: CommandLine, flag: str) -> str | None:
    """Where on the host the flag's path is; the path itself where no hostPath is behind it."""
    found = line.flag(flag)
    if not (found and found.value):
        return None
    mounts = Mounts(pod, line.container)
    return mounts.host_path(found.value) or f"container:{mounts.absolute(found.value)}"
