"""A clock and a container runtime that follow a script, so that the guard's minutes pass in milliseconds."""

import json
import math
from datetime import datetime

from manifestctl.checking.file import policy_for
from manifestctl.checking.hosts import NO_HOST
from manifestctl.kubelet.manifest import Manifest
from manifestctl.kubelet.manifest_set import PodAction
from manifestctl.kubelet.releases import NEWEST_RECORDED
from manifestctl.node.cri import Container, ContainerState, Image, RuntimeUnavailable, Sandbox
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.discovery.site import Site
from manifestctl.node.node import Node
from manifestctl.store.state import Store
from manifestctl.writing.guard.rollout import Rollout
from manifestctl.writing.model import Effect, FileChange, Options, Workspace
from manifestctl.writing.observer import PodObserver
from manifestctl.writing.safeguards import safeguards_of
from manifestctl.writing.swap import Swapped
from tests.support import CASES

# The moment of the swap. Every time in a script is in seconds from it.
SWAP = datetime(2026, 6, 1, 12).timestamp()
IMAGE = "lab.local/busybox:1"
NEVER = math.inf
PROBED = {"livenessProbe": {"exec": {"command": ["live"]}}}


def container(name="main", **fields):
    return {"name": name, "image": IMAGE, **fields}


def decoded(*containers, name="web", **spec):
    spec = {"containers": containers or [container()], **spec}
    text = json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
    manifest = Manifest(text.encode(), NEWEST_RECORDED, "node1")
    assert not manifest.rejections
    return manifest.pod


def safeguards(old, new, host=NO_HOST, host_files=(), **options):
    """Those of a change from one pod to another, away from any node."""
    site = Site(str(CASES / "kubeadm/1.34"), NEWEST_RECORDED, "node1", 20)
    workspace = Workspace(site, policy_for(site)._replace(host=host), Store(site.directory), Options(**options))
    effect = Effect(PodAction.RESTART, "default/web", "web.yaml", old, new)
    return safeguards_of(workspace, FileChange("web.yaml", b"old", b"new", (effect,), host_files=host_files))


class SimulatedNode:
    """Stands in for the clock, the runtime, the pipe to the command and the guard's hold on the manifest."""

    def __init__(self, folder):
        self.folder, self.now = folder, 0.0
        (folder / "pods").mkdir()
        (folder / "manifests").mkdir()
        log_file = folder / "kubelet.log"
        log_file.touch()
        self.kubelet = Kubelet(
            2**22 + 1,
            str(folder / "manifests"),
            20,
            "node1",
            "v1.34.3",
            "",
            "",
            SWAP - 1000,
            "",
            str(folder),
            log_file=str(log_file),
        )
        self.kubelet_runs = True
        self.runtime_down = (NEVER, NEVER)
        self.passes = lambda probe: True
        self.consent = False
        self.told, self.asked, self.writes = [], [], []
        self._sandboxes, self._containers, self._events = [], [], []

    # The script.

    def sandbox(self, created, stopped=NEVER, name="web"):
        box = Sandbox(f"box{len(self._sandboxes)}", "default", f"{name}-node1", name, True, SWAP + created)
        self._sandboxes.append((box, created, stopped))
        return box

    def attempt(self, box, started, ended=NEVER, code=1, name="main", log=(), **fields):
        identifier = f"{name}{len(self._containers)}"
        path = self.folder / f"{identifier}.log"
        path.write_text("".join(f"2026-06-01T12:00:00Z stderr F {line}\n" for line in log))
        fields = {"created": SWAP + started, "started": SWAP + started, "image": IMAGE, "log_path": str(path), **fields}
        running = Container(identifier, box.id, name, 0, ContainerState.RUNNING, **fields)
        exited = running._replace(state=ContainerState.EXITED, finished=SWAP + ended, exit_code=code)
        self._containers.append((running, exited, started, ended))

    def pod(self, started, stopped=NEVER, name="web", **fields):
        box = self.sandbox(started, stopped, name)
        self.attempt(box, started, stopped, **fields)
        return box

    def at(self, moment, action):
        self._events.append((moment, action))

    def kubelet_logs(self, text, moment=None):
        stamp = datetime.fromtimestamp(SWAP + (self.now if moment is None else moment)).strftime("%m%d %H:%M:%S.%f")
        with open(self.kubelet.log_file, "a") as file:
            print(f"E{stamp} 1 kubelet.go:1] {text}", file=file)

    def observer(self, old, new, restarts=False, effects=None):
        verb = "restart" if old and new else "start" if new else "stop"
        effects = effects or (Effect(PodAction(verb), "default/web", "web.yaml", old, new),)
        change = FileChange("web.yaml", b"old", b"new", effects=effects, restarts=restarts)
        return PodObserver(Node(self.kubelet, self, self, lambda: self.kubelet if self.kubelet_runs else None), change)

    def run(self, old, new, swapped=None, restarts=False, effects=None, worked=(), **options):
        site = Site(self.kubelet.directory, NEWEST_RECORDED, "node1", 20, self.kubelet)
        workspace = Workspace(site, policy_for(site), Store(site.directory), Options(**options))
        observer = self.observer(old, new, restarts, effects)
        self.rollout = Rollout(workspace, observer, swapped or Swapped(SWAP), self, self, frozenset(worked))
        return self.rollout.run()

    # The clock.

    def monotonic(self):
        return self.now

    def time(self):
        return SWAP + self.now

    def sleep(self, seconds):
        self.now += seconds
        assert self.now < 3600, "the guard never ends"
        for event in [event for event in self._events if event[0] <= self.now]:
            self._events.remove(event)
            event[1]()

    # The runtime.

    def sandboxes(self):
        if self.runtime_down[0] <= self.now < self.runtime_down[1]:
            raise RuntimeUnavailable("the runtime is down", "start it", "UNAVAILABLE")
        return [box._replace(ready=self.now < end) for box, start, end in self._sandboxes if start <= self.now]

    def containers(self, sandbox_id):
        return [
            running if self.now < end else exited
            for running, exited, start, end in self._containers
            if running.sandbox_id == sandbox_id and start <= self.now
        ]

    def remove_sandbox(self, sandbox_id):
        self.writes.append("remove")
        self._sandboxes = [entry for entry in self._sandboxes if entry[0].id != sandbox_id]

    def address(self, sandbox_id):
        return ""

    def image(self, name):
        return Image("sha256:1", (IMAGE,)) if name == IMAGE else None

    def execute(self, container_id, command, seconds):
        return (0, b"") if self.passes(command[0]) else (1, b"not yet")

    # The pipe.

    def tell(self, text):
        self.told.append(text)

    def ask(self, question):
        self.asked.append(question)

    def answer(self):
        return self.consent

    # The manifest.

    def require_ownership(self):
        pass

    def silence(self):
        self.writes.append("silence")

    def announce(self):
        self.writes.append("announce")
