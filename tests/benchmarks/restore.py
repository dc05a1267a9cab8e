"""What `backup` and `restore` cost for databases of several sizes. Needs root.

    python -m tests.benchmarks.restore [MEGABYTES...]

Each restore mends a lone etcd whose database was damaged. The exit code is 1 where a figure misses its target.
"""

import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from manifestctl.node import proc
from manifestctl.node.etcd import EtcdClient
from manifestctl.node.rpc import Tls
from tests.lab import control_plane, machine
from tests.lab.etcd_data import damage_etcd
from tests.support import MANIFESTCTL, ROOT, wait_until

RESTORE_SECONDS, PEAK_MIB = 60, 100
# One object in a hundred is as large as Helm's record of a big release.
SMALL_BYTES, LARGE_BYTES = 4_000, 500_000


def fill(megabytes):
    """Runs on the node, and writes to etcd itself until its database has that size."""
    files = (Path(control_plane.ETCD_PKI, name).read_bytes() for name in ("ca.crt", "peer.key", "peer.crt"))

    def put(number):
        is_large = number % 100 == 0
        metadata = {"name": f"{'large' if is_large else 'small'}-{time.time_ns()}-{number}", "namespace": "default"}
        data = {"key": "x" * (LARGE_BYTES if is_large else SMALL_BYTES)}
        value = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        etcd.put(f"/registry/configmaps/default/{metadata['name']}".encode(), json.dumps(value).encode())

    with EtcdClient(["https://127.0.0.1:2379"], [Tls(*files)]) as etcd, ThreadPoolExecutor(8) as pool:
        while etcd.status().size < megabytes * 1e6:
            list(pool.map(put, range(200)))


def measured(node, *arguments):
    """The seconds, and the highest resident memory that any of manifestctl's own processes on the node has had."""
    began, peak = time.monotonic(), 0
    with subprocess.Popen(node.command(*MANIFESTCTL, *arguments), stdout=sys.stderr) as child:
        while child.poll() is None:
            for pid in proc.pids():
                words = proc.read(pid, "cmdline").split("\0")
                if words[0] == sys.executable and (arguments[-1] in words or "-I" in words):
                    peak = max([peak, *map(int, re.findall(r"VmHWM:\s*(\d+)", proc.read(pid, "status")))])
            time.sleep(0.2)
    assert child.returncode == 0
    return time.monotonic() - began, peak / 1024


def main(sizes):
    is_met = True
    with machine.started(seconds=3600) as node:
        # The node's own root lies in memory.
        (disk := node.folder / "etcd").mkdir(0o700)
        node.run("mount", "--mkdir", "--bind", disk, "/var/lib/etcd", check=True)
        node.call("control-plane")
        path = str(node.folder / "etcd.db")
        print("MB, seconds and MiB of backup, seconds and MiB of restore")
        for size in sizes:
            script = f"from tests.benchmarks.restore import fill; fill({size})"
            node.run("env", "-C", ROOT, sys.executable, "-c", script, check=True, timeout=1800)
            node.wait_until_well()
            backup = measured(node, "backup", path)
            damage_etcd(node)
            wait_until(lambda: "etcd-data-damaged" in node.manifestctl("status").stdout or time.sleep(2), 300)
            restore = measured(node, "restore", "-y", path)
            print(
                f"{Path(path).stat().st_size / 1e6:.0f}",
                *(f"{figure:.1f}" for figure in (*backup, *restore)),
                flush=True,
            )
            is_met &= max(backup[1], restore[1]) < PEAK_MIB and (size > 100 or restore[0] < RESTORE_SECONDS)
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main([int(word) for word in sys.argv[1:]] or [100, 300, 1000]))
