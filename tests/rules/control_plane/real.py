"""Starts the real control-plane programs in a network namespace that has only a loopback."""

import os
import re
import shutil
import subprocess
import threading
from contextlib import contextmanager

import pytest

from tests.lab.machine import NEWEST, RELEASES, suite_program
from tests.support import missing

IN_CI = ("1.29.4", NEWEST)
ALL = ("1.29.4", "1.30.3", "1.31.4", "1.32.3", "1.33.4", NEWEST)
ADDRESS = "192.0.2.10"
NETWORK = f"ip link set lo up && ip addr add {ADDRESS}/32 dev lo && ip route add default dev lo src {ADDRESS}"
SERVING = ("Serving securely on", "serving client requests on", "serving client traffic", "serving insecure client")


def releases(quick):
    return [pytest.param(release, marks=() if release in quick else pytest.mark.slow) for release in ALL]


def program_path(program, release):
    """`release` is a Kubernetes one; etcd is the lab's."""
    path = suite_program("etcd") if program == "etcd" else RELEASES / f"{release}-server/bin/{program}"
    if os.geteuid() != 0 or not path.exists():
        missing(f"needs root and {program} {release}")
    return str(path)


def output_of(*command):
    result = subprocess.run(["unshare", "-n", *command], capture_output=True, text=True, timeout=300)
    return result.stdout + result.stderr


def offline(*command):
    return ["unshare", "-n", "sh", "-c", f'{NETWORK} && exec "$@"', "sh", *map(str, command)]


def kubeadm_files(root, release, phases=("certs all", "kubeconfig all")):
    """Has kubeadm write its files to root/etc/kubernetes."""
    kubeadm, folder = program_path("kubeadm", release), root / "etc/kubernetes"
    folder.mkdir(parents=True)
    (root / "kubeadm.yaml").write_text(
        "apiVersion: kubeadm.k8s.io/v1beta3\nkind: InitConfiguration\n"
        f"localAPIEndpoint: {{advertiseAddress: {ADDRESS}}}\nnodeRegistration: {{name: node1}}\n---\n"
        f"apiVersion: kubeadm.k8s.io/v1beta3\nkind: ClusterConfiguration\nkubernetesVersion: v{release}\n"
    )
    for phase in phases:
        command = offline(kubeadm, "init", "phase", *phase.split(), "--config=/kubeadm.yaml", f"--rootfs={root}")
        subprocess.run(command, check=True, capture_output=True)
    return folder


@contextmanager
def started(command, folder, env=None):
    """Yields the process and its output up to the point at which it serves or exits."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "errors": "replace"}
    with subprocess.Popen(command, cwd=folder, env={**os.environ, **(env or {})}, **options) as process:
        watchdog = threading.Timer(240, process.kill)
        watchdog.start()
        try:
            lines = []
            for line in process.stdout:
                lines.append(line)
                if serves(line):
                    break
            watchdog.cancel()
            yield process, "".join(lines)
        finally:
            watchdog.cancel()
            process.kill()


def drain(process):
    """Keeps a server that is left running from blocking on its log."""
    threading.Thread(target=process.stdout.read, daemon=True).start()


def serves(output):
    return any(mark in output for mark in SERVING)


class Machine:
    """kubeadm's files below `root`, and an etcd for kube-apiserver to talk to."""

    def __init__(self, root, release, etcd):
        self.root, self.release = root, release
        self.inside = ["nsenter", f"--net=/proc/{etcd.pid}/ns/net"]

    def start(self, container):
        """Runs a container's command line, whose files are looked for below `root`."""
        program, *arguments = (re.sub(r"/(?=etc/|var/)", f"{self.root}/", word) for word in container["command"])
        path = program_path(program, self.release)
        if program == "etcd":
            shutil.rmtree(self.root / "var/lib/etcd", ignore_errors=True)
            command = offline(path, *arguments)
        else:
            command = [*self.inside, path, "--cert-dir=certs", *arguments]
        return started(command, self.root, {entry["name"]: entry["value"] for entry in container.get("env", ())})

    def status_of(self, url):
        """What a probe gets."""
        command = ["curl", "-sk", "--noproxy", "*", "-o", os.devnull, "-w", "%{http_code}", url]
        return subprocess.run([*self.inside, *command], capture_output=True, text=True).stdout


@contextmanager
def machine(root, release):
    pki = kubeadm_files(root, release) / "pki/etcd"
    url = "https://127.0.0.1:2379"
    options = [f"--{flag}-client-urls={url}" for flag in ("listen", "advertise")]
    options += [f"--cert-file={pki}/server.crt", f"--key-file={pki}/server.key", "--log-level=info", "--logger=zap"]
    with started(offline(program_path("etcd", release), *options, "--unsafe-no-fsync"), root) as (etcd, output):
        assert serves(output), output
        drain(etcd)
        yield Machine(root, release, etcd)
