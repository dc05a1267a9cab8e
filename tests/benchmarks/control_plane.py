"""What the control-plane rules cost for one manifest, and once for each run."""

import subprocess
import sys
import time
import timeit

from manifestctl.rules import control_plane
from manifestctl.workflows.check import read_manifest, subject_of
from tests.control_plane.manifests import POLICY, SHORT
from tests.support import CASES, pod


def subjects():
    texts = {program: (CASES / f"kubeadm/1.34/{program}.yaml").read_bytes() for program in SHORT.values()}
    texts["another pod"] = pod().encode()
    return {name: subject_of(read_manifest(text, POLICY), POLICY) for name, text in texts.items()}


def judge(subject):
    return list(control_plane.command_lines(subject)), control_plane.components(subject)


def first_use():
    """Importing the rules, loading four tables and judging kubeadm's four manifests."""
    ready, start = subjects(), time.process_time()
    for subject in ready.values():
        judge(subject)
    print(time.process_time() - start)


def main():
    command = [sys.executable, "-c", f"from {__spec__.name} import first_use; first_use()"]
    print(f"first use: {min(float(subprocess.check_output(command)) for _ in range(5)) * 1e3:.1f} ms")
    for name, subject in subjects().items():
        best = min(timeit.repeat(lambda subject=subject: judge(subject), number=20, repeat=100)) / 20
        print(f"{name}: {best * 1e6:.0f} microseconds")


if __name__ == "__main__":
    main()
