"""The three-node cluster of the lab."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.lab import machine
from tests.lab.control_plane import kubectl
from tests.support import missing, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.lab]
CLUSTER, TRAFFIC = (Path(__file__).with_name(name) for name in ("cluster", "traffic"))
CLIENTS = {"fresh", "kept-1", "kept-2", "kept-3"}


@pytest.fixture
def cluster():
    if reason := machine.unavailable() or ("" if shutil.which("haproxy") else "a lab cluster needs haproxy"):
        missing(reason)
    with tempfile.TemporaryDirectory(prefix="cluster-") as folder:
        try:
            subprocess.run([CLUSTER, "up", folder], check=True)
            yield Path(folder)
        finally:
            subprocess.run([CLUSTER, "down", folder], check=True)


def test_clients_write_through_the_load_balancer(cluster):
    log = cluster / "traffic.log"
    log.touch()
    with subprocess.Popen([CLUSTER, "exec", cluster, sys.executable, TRAFFIC, cluster, log, "300"]):
        try:
            wait_until(lambda: all(f" {name} ok " in log.read_text() for name in CLIENTS), 300)
        finally:
            Path(f"{log}.stop").touch()
    for name in ("node1", "node2", "node3"):
        node = machine.Node(cluster / name)
        server = f"--server=https://{(node.folder / 'ip').read_text().strip()}:6443"
        listing = kubectl(node, server, "get", "configmaps", "--output=jsonpath={.items[*].metadata.name}")
        assert set(listing.stdout.split()) >= CLIENTS, listing.stderr
