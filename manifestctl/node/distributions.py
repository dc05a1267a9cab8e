"""Finds the arguments with which kubeadm, k3s, RKE2 and MicroK8s start their kubelet."""

import base64
import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from glob import glob

from manifestctl.node import processes
from manifestctl.node.processes import HostProcess
from manifestctl.node.settings import KubeletLaunch, flag_pairs, parse_flags, read_bytes, read_mapping, read_text

KUBEADM_CONFIG = "/var/lib/kubelet/config.yaml"
KUBEADM_KUBECONFIG = "/etc/kubernetes/kubelet.conf"
KUBEADM_FLAG_FILES = ("/var/lib/kubelet/kubeadm-flags.env", "/etc/default/kubelet", "/etc/sysconfig/kubelet")
KUBELET_PROGRAMS = ("/usr/bin/kubelet", "/usr/local/bin/kubelet")
MICROK8S_ARGUMENTS = "/var/snap/microk8s/current/args/kubelet"


def launch_of(process: HostProcess) -> KubeletLaunch | None:
    """Says how a running kubelet was started. Returns None for a wrapper script or `kubelet --version`."""
    flags = parse_flags(process.arguments)
    program = os.path.basename(process.program or process.name)
    if not program.startswith(("kubelet", "kubelite", "k3s")) or flags.keys() & {"version", "help"}:
        return None
    if process.name == "kubelite":
        launch = _microk8s(flags.get("kubelet-args-file", MICROK8S_ARGUMENTS))
    elif process.name == "kubelet":
        launch = _standalone(process, flags.get("kubeconfig", ""))
    else:
        data_dir = re.fullmatch(r"(.+)/data/[^/]+/bin/[^/]+", process.program)
        launch = _rancher("k3s", data_dir[1] if data_dir else "")
    return launch and launch._replace(
        unit=_unit_of(process.pid) or launch.unit,
        version=launch.version or _running_version(process),
        working_dir=processes.link(process.pid, "cwd") or "/",
    )


def installed_launch() -> KubeletLaunch | None:
    return _kubeadm() or _rancher("rke2") or _rancher("k3s") or _microk8s(MICROK8S_ARGUMENTS)


def _standalone(process: HostProcess, kubeconfig: str) -> KubeletLaunch | None:
    if kubeconfig.endswith("/agent/kubelet.kubeconfig"):
        data_dir = kubeconfig.removesuffix("/agent/kubelet.kubeconfig")
        return KubeletLaunch("rke2", _rancher_unit("rke2", data_dir), process.arguments)
    return KubeletLaunch("kubeadm", "kubelet.service", process.arguments)


def _kubeadm() -> KubeletLaunch | None:
    if not os.path.exists(KUBEADM_CONFIG):
        return None
    arguments = [f"--config={KUBEADM_CONFIG}"]
    if os.path.exists(KUBEADM_KUBECONFIG):
        arguments.append(f"--kubeconfig={KUBEADM_KUBECONFIG}")
    for file in KUBEADM_FLAG_FILES:
        for value in re.findall(r"^KUBELET_\w+_ARGS=(.*)", read_text(file), re.MULTILINE):
            arguments += " ".join(_words(value)).split()
    return KubeletLaunch("kubeadm", "kubelet.service", arguments, _installed_version(*KUBELET_PROGRAMS))


def _microk8s(arguments_file: str) -> KubeletLaunch | None:
    if not os.path.exists(arguments_file):
        return None
    data = os.path.dirname(os.path.dirname(arguments_file))
    places = {"SNAP_DATA": data, "SNAP_COMMON": f"{os.path.dirname(data)}/common", "SNAP": "/snap/microk8s/current"}
    text = re.sub(r"\$\{?(\w+)\}?", lambda name: places.get(name[1], name[0]), read_text(arguments_file))
    version = _version_in(read_text(f"{places['SNAP']}/meta/snap.yaml"))
    return KubeletLaunch("microk8s", "snap.microk8s.daemon-kubelite.service", _words(text), version)


def _rancher(name: str, data_dir: str = "") -> KubeletLaunch | None:
    """Rebuilds the kubelet's arguments from the files of k3s or RKE2, which hide their command line."""
    options = list(_rancher_options(name))
    data_dir = data_dir or dict(options).get("data-dir") or f"/var/lib/rancher/{name}"
    agent = f"{data_dir}/agent"
    if not os.path.exists(f"{agent}/kubelet.kubeconfig"):
        return None
    arguments = [
        f"--kubeconfig={agent}/kubelet.kubeconfig",
        f"--config-dir={agent}/etc/kubelet.conf.d",
        f"--hostname-override={_certified_name(f'{agent}/client-kubelet.crt') or dict(options).get('node-name', '')}",
        *(f"--{key}={value}" for key, value in options if key in ("node-ip", "container-runtime-endpoint")),
        *(f"--{value.lstrip('-')}" for key, value in options if key == "kubelet-arg"),
        *([f"--log-file={agent}/logs/kubelet.log"] if name == "rke2" else []),
    ]
    defaults = {
        "staticPodPath": f"{agent}/pod-manifests",
        "containerRuntimeEndpoint": "/run/k3s/containerd/containerd.sock",
    }
    version = _installed_version(f"{data_dir}/bin/kubelet") if name == "rke2" else ""
    return KubeletLaunch(name, _rancher_unit(name, data_dir), arguments, version, defaults=defaults)


def _rancher_options(name: str) -> Iterator[tuple[str, str]]:
    config = f"/etc/rancher/{name}/config.yaml"
    for file in [config, *sorted(glob(f"{config}.d/*.y*ml"))]:
        for key, value in (read_mapping(file) or {}).items():
            yield from ((key.rstrip("+"), str(item)) for item in (value if isinstance(value, list) else [value]))
    for unit in sorted(glob(f"/etc/systemd/system/{name}*.service")):
        for command in re.findall(r"^ExecStart=(.*)", read_text(unit).replace("\\\n", " "), re.MULTILINE):
            yield from flag_pairs(_words(command))


def _rancher_unit(name: str, data_dir: str) -> str:
    if not os.path.isdir(f"{data_dir}/server"):
        return f"{name}-agent.service"
    return "k3s.service" if name == "k3s" else "rke2-server.service"


def _certified_name(certificate: str) -> str:
    """Reads NAME from the subject `system:node:NAME`. In DER, the byte before a short string is its length."""
    body = re.search(rb"CERTIFICATE-----([A-Za-z0-9+/=\s]+)", read_bytes(certificate) or b"")
    try:
        before, prefix, after = base64.b64decode(body[1] if body else b"").partition(b"system:node:")
        return after[: before[-1] - len(prefix)].decode() if prefix and before else ""
    except ValueError:
        return ""


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text, comments=True)
    except ValueError:
        return text.split()


def _unit_of(pid: int) -> str:
    """Returns the process's systemd unit if it is named for a kubelet. One started by hand may be in sshd's."""
    unit = re.search(r"/([^/\n]*(?:kubelet|kubelite|k3s|rke2)[^/\n]*\.service)$", processes.read(pid, "cgroup"), re.M)
    return unit[1] if unit else ""


def _running_version(process: HostProcess) -> str:
    """Asks the program through /proc, which still has it after an upgrade has replaced its file."""
    if process.program:
        return _ask_version(f"/proc/{process.pid}/exe")
    return _installed_version(process.arguments[0], *KUBELET_PROGRAMS)


def _installed_version(*programs: str) -> str:
    for program in filter(os.path.isabs, programs):
        try:
            status = os.stat(program)
        except OSError:
            continue
        if status.st_uid == 0 and not status.st_mode & (0o022 if status.st_gid else 0o002):
            return _ask_version(program)
    return ""


def _ask_version(program: str) -> str:
    try:
        answer = subprocess.run([program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    except (OSError, subprocess.SubprocessError):
        return ""
    return _version_in(os.fsdecode(answer.stdout))


def _version_in(text: str) -> str:
    version = re.search(r"\bv1\.[0-9]{1,4}\.[0-9]+(?:[-+][\w.+-]+)?", text)
    return version[0] if version else ""
