"""Times `doctor --log` on logs of 1 GB that it writes itself, and checks that each one's fault is found.

`quiet` has one fault in a busy kubelet's usual lines. In `flood` every other line is a sign, as in a real outage.
"""

import argparse
import gzip
import json
import random
import subprocess
import tempfile
from pathlib import Path

from tests.benchmarks.validate import measure
from tests.support import MANIFESTCTL

USUAL = [
    'kubelet.go:9] "SyncLoop (PLEG): event for pod" pod="shop/{pod}" event={{"ID":"{id}","Type":"ContainerStarted"}}',
    'reconciler_common.go:251] "operationExecutor.VerifyControllerAttachedVolume started" pod="shop/{pod}" uid="{id}"',
    'prober.go:120] "Probe failed" probeType="Readiness" pod="shop/{pod}" podUID="{id}" output="connection refused"',
    'scope.go:117] "RemoveContainer" containerID="{id}{id}"',
    'kubelet_volumes.go:163] "Cleaned up orphaned pod volumes dir" podUID="{id}" path="/var/lib/kubelet/pods/{id}"',
]
NOW_AND_THEN = [
    'kubelet.go:2515] "SyncLoop ADD" source="api" pods=["shop/{pod}"]',
    'kubelet.go:2525] "SyncLoop REMOVE" source="api" pods=["shop/{pod}"]',
    r'pod_workers.go:1324] "Error syncing pod, skipping" err="failed to \"StartContainer\" for \"app\" with '
    r'CrashLoopBackOff: \"back-off 5m0s\"" pod="shop/{pod}" podUID="0f0e0d0c-0b0a-0908-0706-050403020100"',
]
FAULT = 'reflector.go:561] failed to list *v1.Service: "spec.clusterIP" is not a known field selector'
SIGN = 'kuberuntime_manager.go:1274] "Unhandled Error" err="services have not yet been read at least once" pod="{pod}"'


def line(second, text):
    clock = f"{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}"
    return f"Mar 12 {clock} cp1 kubelet[811]: E0312 {clock}.000100     811 {text}\n"


def stretch(signs):
    """Some 4 MB, so that blocks of the log differ from each other."""
    chance = random.Random(1)
    templates = chance.choices([*USUAL, *NOW_AND_THEN, SIGN], [19] * 5 + [1, 1, 3, signs], k=20_000)
    return "".join(
        line(number // 10, template.format(pod=f"web-{chance.randrange(110)}", id=chance.randbytes(16).hex()))
        for number, template in enumerate(templates)
    )


def write(path, size, signs=0, encoding="utf-8", pack=bytes):
    piece = stretch(signs).encode(encoding)
    packed = pack(piece)
    with path.open("wb") as file:
        file.write("\ufeff".encode(encoding) if encoding != "utf-8" else b"")
        for _ in range(-(-size // len(piece))):
            file.write(packed)
        file.write(pack(line(2000, FAULT).encode(encoding)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bytes", type=int, default=10**9, help="the size of each log, unpacked")
    size = parser.parse_args().bytes
    logs = {"quiet": {}, "flood": {"signs": 100}, "gzip": {"pack": gzip.compress}, "utf-16": {"encoding": "utf-16-le"}}
    print("log      wall s  CPU s   MiB")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kubelet.log")
        for name, options in logs.items():
            command = [*MANIFESTCTL, "doctor", "--log", path]
            write(path, size // 100, **options)
            answer = json.loads(subprocess.run([*command, "-o", "json"], stdout=subprocess.PIPE).stdout)
            assert [finding["rule"] for finding in answer["findings"]] == ["api-server-too-old"]
            write(path, size, **options)
            cost = measure([*command, "--ignore", "api-server-too-old"])
            print(f"{name:8} {cost.wall:6.1f} {cost.cpu:6.1f} {cost.mebibytes:5.0f}", flush=True)


if __name__ == "__main__":
    main()
