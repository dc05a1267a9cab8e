"""Drives a disposable node (see `node`) from a test or a benchmark."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support import MANIFESTCTL, ROOT, wait_until

NODE = Path(__file__).with_name("node")
RELEASES = Path(os.environ.get("NODE_RELEASES", "/var/cache/kubernetes-releases"))
NEWEST = "1.34.3"
# The Debian releases that containerd and etcd come from: 2 and 3.5, or the older 1.6 and 3.4.
SUITE = os.environ.get("NODE_SUITE") or "forky"
OLDER_SUITE = "bookworm"
OPERATION = re.compile(r'"SyncLoop (ADD|REMOVE|UPDATE)" source="file" pods=(\[.*\])')


def suite_program(name: str, suite: str = SUITE) -> Path:
    return RELEASES / suite / "usr/bin" / name


def unavailable(release: str = NEWEST, suite: str = SUITE) -> str:
    """Why no node can start here, or an empty string."""
    if os.geteuid() != 0:
        return "a lab node needs root"
    absent = [name for name in ("runc", "busybox", "ip", "curl", "jq", "pgrep") if not shutil.which(name)]
    if not suite_program("etcd", suite).exists():
        absent.append(f"containerd and etcd of Debian {suite}")
    if not (RELEASES / release / "bin/kubelet").exists():
        absent.append(f"kubelet {release}")
    return f"a lab node needs {', '.join(absent)}; .ci/install --all installs them" if absent else ""


class Node:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifests = folder / "kubernetes/manifests"
        self.log = folder / "log/kubelet.log"

    def call(self, verb: str, *arguments: str) -> str:
        return subprocess.run(
            [NODE, verb, self.folder, *arguments], check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def command(self, *arguments: object) -> list[str]:
        """The command line that runs `arguments` on the node."""
        return [str(part) for part in (NODE, "exec", self.folder, *arguments)]

    def run(self, *arguments: object, **options) -> subprocess.CompletedProcess[str]:
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        options.setdefault("timeout", 600)
        return subprocess.run(
            self.command(*arguments), capture_output=True, text=True, start_new_session=True, **options
        )

    def manifestctl(self, *arguments: object, **options) -> subprocess.CompletedProcess[str]:
        result = self.run(*MANIFESTCTL, *arguments, **options)
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def wait_until_well(self) -> None:
        wait_until(lambda: self.manifestctl("status").returncode == 0 or time.sleep(2), 600)

    def put(self, name: str, text: str) -> None:
        """Install a manifest with one rename, behind manifestctl's back."""
        staged = self.folder / "kubernetes/staged"
        staged.write_text(text)
        staged.chmod(0o600)
        staged.rename(self.manifests / name)

    def pods(self) -> dict[str, dict]:
        """The kubelet's own list, by name without the node's suffix."""
        items = json.loads(self.call("pods"))["items"] or []
        return {item["metadata"]["name"].removesuffix("-node1"): item for item in items}

    def running(self, name: str) -> bool:
        statuses = self.pods().get(name, {}).get("status", {}).get("containerStatuses", [])
        return bool(statuses) and all("running" in status["state"] for status in statuses)

    def operations(self) -> list[str]:
        """Everything that the kubelet has logged so far, such as `ADD default/web`."""
        return [
            f"{verb} {name.removesuffix('-node1')}"
            for verb, names in OPERATION.findall(self.log.read_text(errors="replace"))
            for name in sorted(json.loads(names) or [])
        ]


@contextmanager
def started(release: str = NEWEST, rescan: str = "20s", seconds: int = 1800, suite: str = SUITE) -> Iterator[Node]:
    with tempfile.TemporaryDirectory(prefix="node-") as folder:
        node = Node(Path(folder))
        shared = ":".join(sorted({str(ROOT), sys.prefix} - {"/usr", "/usr/local"}))
        try:
            settings = {"NODE_SHARE": shared, "NODE_RESCAN": rescan, "NODE_SUITE": suite}
            environment = {"NODE_SECONDS": str(seconds), **os.environ, **settings}
            subprocess.run([NODE, "up", folder, release], check=True, env=environment)
            yield node
        finally:
            node.call("down")
