"""Drives the lab's three-node cluster (see `cluster`) from a test or a benchmark."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tests.lab import machine
from tests.lab.control_plane import kubectl
from tests.support import ROOT, missing, wait_until
from tests.writing.tools import on_node

CLUSTER, TRAFFIC = (Path(__file__).with_name(name) for name in ("cluster", "traffic"))


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.nodes = [machine.Node(folder / f"node{number}") for number in (1, 2, 3)]

    def command(self, *arguments):
        """The command line that runs `arguments` on the load balancer's host."""
        return [str(part) for part in (CLUSTER, "exec", self.folder, *arguments)]

    def at_once(self, *arguments):
        with ThreadPoolExecutor() as pool:
            return list(pool.map(lambda node: on_node(node, *arguments, timeout=1200), self.nodes))

    def in_turn(self, *arguments):
        return [on_node(node, *arguments) for node in self.nodes]

    def wait_until_well(self):
        for node in self.nodes:
            wait_until(lambda node=node: on_node(node, "status")["exit"] == 0 or time.sleep(2), 600)

    def connect(self, node, is_up):
        subprocess.run(self.command("ip", "link", "set", node.folder.name, "up" if is_up else "down"), check=True)

    @contextmanager
    def traffic(self):
        """Yields a list that has the words of each request's line once the block is left."""
        log, lines = self.folder / f"traffic-{time.time_ns()}", []
        log.touch()
        with subprocess.Popen(self.command(sys.executable, TRAFFIC, self.folder, log, 3600)):
            try:
                wait_until(lambda: " slow-1 ok " in log.read_text() or time.sleep(0.5), 300)
                yield lines
            finally:
                Path(f"{log}.stop").touch()
        lines += map(str.split, log.read_text().splitlines())

    def lost_writes(self, lines):
        """Also deletes what was written, so that each run starts with as little."""
        path = "--raw=/api/v1/namespaces/default/configmaps"
        stored = {item["metadata"]["name"] for item in json.loads(kubectl(self.nodes[0], "get", path).stdout)["items"]}
        kubectl(self.nodes[0], "delete", path)
        return {name for _, _, result, _, name in lines if result == "ok"} - stored


def own_server(node):
    """The option with which kubectl goes past the load balancer."""
    return f"--server=https://{(node.folder / 'ip').read_text().strip()}:6443"


@contextmanager
def started(retries=1):
    """CLUSTER_FOLDER names one that is up already, which is then left up."""
    if reason := machine.unavailable() or ("" if shutil.which("haproxy") else "a lab cluster needs haproxy"):
        missing(reason)
    if folder := os.environ.get("CLUSTER_FOLDER"):
        yield Cluster(Path(folder))
        return
    with tempfile.TemporaryDirectory(prefix="cluster-") as folder:
        shared = ":".join(sorted({str(ROOT), sys.prefix} - {"/usr", "/usr/local"}))
        settings = {"NODE_SHARE": shared, "NODE_SECONDS": "7200", "CLUSTER_RETRIES": str(retries)}
        try:
            subprocess.run([CLUSTER, "up", folder], check=True, env=os.environ | settings)
            yield Cluster(Path(folder))
        finally:
            subprocess.run([CLUSTER, "down", folder], check=True)
