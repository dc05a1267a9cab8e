"""The process that unpacks a snapshot with the tool in etcd's own image, and starts a scratch etcd on the result.

It is cut off as a rehearsal is. Of the host, it can write only to the folder that it unpacks into.
"""

import json
import os
import secrets
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from manifestctl.commands.restore.contents import Contents, read_contents
from manifestctl.components.etcd import Etcd
from manifestctl.components.programs import COMPONENTS
from manifestctl.errors import ManifestctlError
from manifestctl.findings import Json
from manifestctl.node.etcd import EtcdClient
from manifestctl.node.logs.fatal_line import fatal_line
from manifestctl.node.node import Node
from manifestctl.status.checks.cluster import Cluster
from manifestctl.status.checks.model import Access, CheckResult, Skips
from manifestctl.status.checks.sample import take_sample
from manifestctl.store.files import sync_directory
from manifestctl.writing.rehearsal.containers import ScratchContainer
from manifestctl.writing.rehearsal.model import RehearsalSetup
from manifestctl.writing.rehearsal.monitor import Monitor
from manifestctl.writing.rehearsal.namespaces import BIND, REMOUNT, mount
from manifestctl.writing.rehearsal.process import Isolation, serve
from manifestctl.writing.rehearsal.volumes import PodVolumes, copy_of

# Kubernetes' images of etcd 3.5 lack the first, and in 3.6 the second no longer restores.
TOOLS = ("etcdutl", "etcdctl")
# Where the tool sees the snapshot, and the folder to unpack into.
SNAPSHOT, FOLDER = "/snapshot.db", "/restore"
# It refuses a directory that exists, so it makes this one inside the folder.
DATA = "data"
# No etcd writes as often, so a revision that follows the clock lies above any that a client has seen, even where the
# old data cannot be asked, or came from an earlier restore.
REVISIONS_PER_SECOND = 10_000
LEAST_BUMP = 1_000_000_000


class Job(NamedTuple):
    """`pods` are the node's. `revision` is that of the present data, or 0. `owner` is a uid and a gid."""

    setup: RehearsalSetup
    pods: tuple[Json, ...]
    snapshot: Path
    has_checksum: bool
    folder: Path
    revision: int
    owner: tuple[int, int]


class Unpacked(NamedTuple):
    """`sample` is for the rehearsal, and `no_sample` says why there is none."""

    contents: Contents
    is_bumped: bool
    had_alarm: bool
    sample: Mapping[bytes, bytes]
    no_sample: str

    def __repr__(self) -> str:
        return "Unpacked()"


def main() -> None:
    serve(_unpack)


def _unpack(job: Job, monitor: Monitor, tell: Callable[[str], None]) -> Unpacked:
    isolation = Isolation(job.setup, monitor)
    cluster = Cluster(Node(job.setup.kubelet), job.pods, Access.SCRATCH, frozenset(COMPONENTS))
    member = cluster.etcd
    assert member
    mount(job.folder, job.folder, "", BIND)
    mount("", job.folder, "", REMOUNT | BIND)
    tool = Tool(job, member, isolation)
    tell(f"unpacking it with the {tool.name} of etcd's image")
    tool.restore()
    _give_away(job.folder / DATA, job.owner)

    tell("starting a scratch etcd on it")
    (target := copy_of(member.host_folder("data-dir")) / "member").mkdir(parents=True)
    mount(job.folder / DATA / "member", target, "", BIND)
    if (started := isolation.run(job.setup.pod)).result is not CheckResult.PASSED:
        raise ManifestctlError(f"etcd does not start on it: {started.reason}")
    with cluster.scratch_etcd() as etcd:
        contents = read_contents(etcd, cluster.server, member.pod["metadata"]["name"])
        had_alarm = _disarm(etcd)
    try:
        return Unpacked(contents, tool.can_bump, had_alarm, {**take_sample(cluster), **contents.secrets}, "")
    except Skips as reason:
        return Unpacked(contents, tool.can_bump, had_alarm, {}, str(reason))


class Tool:
    """etcdutl or etcdctl. It runs as root, who can read the snapshot."""

    def __init__(self, job: Job, member: Etcd, isolation: Isolation) -> None:
        self._job, self._member, self._isolation = job, member, isolation
        for self.name in TOOLS:
            if "--initial-cluster" in (usage := "".join(self._run("restore", "--help").log())):
                self.can_bump = "--bump-revision" in usage
                return
        raise ManifestctlError(f"the image {member.line.container['image']} has neither {' nor '.join(TOOLS)}")

    def restore(self) -> None:
        # This also checks every page of the database.
        status = next(line for line in self._output("status", SNAPSHOT, "--write-out=json") if '"totalKey"' in line)
        revision = json.loads(status)["revision"]
        wanted = max(int(time.time() * REVISIONS_PER_SECOND), self._job.revision + 1_000_000)
        name, urls = (self._member.setting(flag) or "" for flag in ("name", "initial-advertise-peer-urls"))
        flags = {
            "data-dir": f"{FOLDER}/{DATA}",
            "name": name,
            "initial-advertise-peer-urls": urls,
            "initial-cluster": ",".join(f"{name}={url}" for url in urls.split(",")),
            # The cluster's id follows from this. With the old one, a former member that came back would be let in.
            "initial-cluster-token": secrets.token_hex(8),
            "skip-hash-check": str(not self._job.has_checksum).lower(),
        }
        if self.can_bump:
            flags |= {
                "bump-revision": str(wanted - revision if wanted > revision else LEAST_BUMP),
                "mark-compacted": "true",
            }
        self._output("restore", SNAPSHOT, *(f"--{flag}={value}" for flag, value in flags.items()))

    def _output(self, *words: str) -> list[str]:
        container = self._run(*words)
        if container.exit_code:
            raise ManifestctlError(f"{self.name} fails on it: {container.start_error() or fatal_line(container.log())}")
        return container.log()

    def _run(self, *words: str) -> ScratchContainer:
        job, pod = self._job, {"metadata": self._member.pod["metadata"], "spec": {}}
        spec = {
            "name": self.name,
            "image": self._member.line.container["image"],
            "command": [self.name, "snapshot", *(word.replace("$", "$$") for word in words)],
            "securityContext": {"runAsUser": 0},
        }
        binds = [(job.snapshot, SNAPSHOT, True), (job.folder, FOLDER, False)]
        container = ScratchContainer(pod, spec, PodVolumes(pod), self._isolation.parts, job.setup, binds)
        while container.exit_code is None:
            time.sleep(0.02)
        return container


def _give_away(top: Path, owner: tuple[int, int]) -> None:
    """Hands the files to etcd's user, and has them on disk before they can go live."""
    for path in (top, *top.rglob("*")):
        os.chown(path, *owner)
        if path.is_dir():
            sync_directory(path)
        else:
            with path.open("rb") as file:
                os.fsync(file.fileno())


def _disarm(etcd: EtcdClient) -> bool:
    """An alarm is part of the data, and would stop every write in the name of a member that is gone."""
    alarms = [alarm for alarm in etcd.alarms() if alarm.name == "NOSPACE"]
    for alarm in alarms:
        etcd.disarm(alarm)
    return bool(alarms)
