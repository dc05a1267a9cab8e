"""Finds the arguments with which each distribution starts its kubelet, and that kubelet's version."""

import os
import re
import subprocess
from collections.abc import Iterator
from glob import glob

from manifestctl.components.kubeadm import KUBELET_CONFIG, KUBELET_FLAG_FILES
from manifestctl.node import proc
from manifestctl.node.discovery.settings import KubeletLaunch, command_of, flag_pairs, parse_flags, words
from manifestctl.node.files import read_bytes, read_mapping, read_text
from manifestctl.node.proc import HostProcess

KUBEADM_KUBECONFIG = "/etc/kubernetes/kubelet.conf"
MICROK8S_ARGUMENTS = "/var/snap/microk8s/current/args/kubelet"
K0S_UNITS = ("k0sworker.service", "k0scontroller.service")
# kOps and OpenShift share a kubeconfig path, and differ in that of the kubelet's config file.
NAME_BY_FILES = {
    ("/var/lib/kubelet/kubeconfig", "/var/lib/kubelet/kubelet.conf"): "kops",
    ("/var/lib/kubelet/kubeconfig", "/etc/kubernetes/kubelet.conf"): "openshift",
}
KUBELET_PROGRAMS = ("/usr/bin/kubelet", "/usr/local/bin/kubelet")


def launch_of(process: HostProcess) -> KubeletLaunch | None:
    """Says how a running kubelet was started. Returns None for a wrapper script or `kubelet --version`."""
    flags = parse_flags(process.arguments)
    program = os.path.basename(process.program or process.name)
    if not program.startswith(("kubelet", "kubelite", "k3s")) or flags.keys() & {"version", "help"}:
        return None
    if process.name == "kubelite":
        launch = _microk8s(flags.get("kubelet-args-file", MICROK8S_ARGUMENTS))
    elif process.name == "kubelet":
        launch = _standalone(process, flags)
    else:
        data_dir = re.fullmatch(r"(.+)/data/[^/]+/bin/[^/]+", process.program)
        launch = _rancher("k3s", data_dir[1] if data_dir else "")
    return launch and launch._replace(
        unit=_unit_of(process.pid) or launch.unit,
        version=launch.version or running_version(process),
        working_dir=proc.link(process.pid, "cwd") or "/",
    )


def installed_launch() -> KubeletLaunch | None:
    return _kubeadm() or _rancher("rke2") or _rancher("k3s") or _microk8s(MICROK8S_ARGUMENTS) or _k0s() or _service()


def _standalone(process: HostProcess, flags: dict[str, str]) -> KubeletLaunch:
    kubeconfig = flags.get("kubeconfig", "")
    if kubeconfig.endswith("/agent/kubelet.kubeconfig"):
        data_dir = kubeconfig.removesuffix("/agent/kubelet.kubeconfig")
        arguments = [*process.arguments, *_rke2_log_flag(data_dir)]
        return KubeletLaunch("rke2", _rancher_unit("rke2", data_dir), arguments)
    if "/k0s/" in flags.get("config", "") or _unit_of(process.pid) in K0S_UNITS:
        return KubeletLaunch("k0s", next(filter(command_of, K0S_UNITS), K0S_UNITS[0]), process.arguments)
    return KubeletLaunch(_name_by_files(flags), "kubelet.service", process.arguments)


def _name_by_files(flags: dict[str, str]) -> str:
    return NAME_BY_FILES.get((flags.get("kubeconfig", ""), flags.get("config", "")), "kubeadm")


def _service() -> KubeletLaunch | None:
    """Reads kubelet.service, as kOps and OpenShift write it. A unit whose config file is not there yet is no node."""
    command = command_of("kubelet.service")
    flags = parse_flags(command)
    if not os.path.exists(flags.get("config") or flags.get("pod-manifest-path", "")):
        return None
    programs = (word for word in command if word.endswith("/kubelet"))
    return KubeletLaunch(_name_by_files(flags), "kubelet.service", command, installed_version(*programs))


def _k0s() -> KubeletLaunch | None:
    """Rebuilds the kubelet's arguments from the unit of k0s. A controller that is no worker has no kubelet.conf."""
    unit = next(filter(command_of, K0S_UNITS), K0S_UNITS[0])
    options = parse_flags(command_of(unit))
    data_dir = options.get("data-dir", "/var/lib/k0s")
    if not os.path.exists(f"{data_dir}/kubelet.conf"):
        return None
    configs = filter(os.path.exists, ("/run/k0s/kubelet/config.yaml", f"{data_dir}/kubelet-config.yaml"))
    arguments = [
        f"--config={next(configs, '')}",
        f"--kubeconfig={data_dir}/kubelet.conf",
        f"--root-dir={options.get('kubelet-root-dir', f'{data_dir}/kubelet')}",
        *words(options.get("kubelet-extra-args", "")),
    ]
    socket = options.get("cri-socket", "").partition(":")[2] or "/run/k0s/containerd.sock"
    version = installed_version(f"{data_dir}/bin/kubelet")
    return KubeletLaunch("k0s", unit, arguments, version, defaults={"containerRuntimeEndpoint": socket})


def _kubeadm() -> KubeletLaunch | None:
    if not os.path.exists(KUBELET_CONFIG):
        return None
    arguments = [f"--config={KUBELET_CONFIG}"]
    if os.path.exists(KUBEADM_KUBECONFIG):
        arguments.append(f"--kubeconfig={KUBEADM_KUBECONFIG}")
    for file in KUBELET_FLAG_FILES:
        for value in re.findall(r"^KUBELET_\w+_ARGS=(.*)", read_text(file), re.MULTILINE):
            arguments += " ".join(words(value)).split()
    return KubeletLaunch("kubeadm", "kubelet.service", arguments, installed_version(*KUBELET_PROGRAMS))


def _microk8s(arguments_file: str) -> KubeletLaunch | None:
    if not os.path.exists(arguments_file):
        return None
    data = os.path.dirname(os.path.dirname(arguments_file))
    places = {"SNAP_DATA": data, "SNAP_COMMON": f"{os.path.dirname(data)}/common", "SNAP": "/snap/microk8s/current"}
    text = re.sub(r"\$\{?(\w+)\}?", lambda name: places.get(name[1], name[0]), read_text(arguments_file))
    version = version_in(read_text(f"{places['SNAP']}/meta/snap.yaml"))
    return KubeletLaunch("microk8s", "snap.microk8s.daemon-kubelite.service", words(text), version)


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
        *(_rke2_log_flag(data_dir) if name == "rke2" else []),
    ]
    defaults = {
        "staticPodPath": f"{agent}/pod-manifests",
        "containerRuntimeEndpoint": "/run/k3s/containerd/containerd.sock",
    }
    version = installed_version(f"{data_dir}/bin/kubelet") if name == "rke2" else ""
    return KubeletLaunch(name, _rancher_unit(name, data_dir), arguments, version, defaults=defaults)


def _rke2_log_flag(data_dir: str) -> list[str]:
    """RKE2 takes the log flags off the kubelet's command line, and copies the kubelet's output to the file itself."""
    flags = parse_flags([f"--{value.lstrip('-')}" for key, value in _rancher_options("rke2") if key == "kubelet-arg"])
    if flags.get("logtostderr") == "true":
        return []
    return [f"--log-file={flags.get('log-file', f'{data_dir}/agent/logs/kubelet.log')}"]


def _rancher_options(name: str) -> Iterator[tuple[str, str]]:
    config = f"/etc/rancher/{name}/config.yaml"
    for file in [config, *sorted(glob(f"{config}.d/*.y*ml"))]:
        for key, value in (read_mapping(file) or {}).items():
            yield from ((key.rstrip("+"), str(item)) for item in (value if isinstance(value, list) else [value]))
    for unit in sorted(glob(f"/etc/systemd/system/{name}*.service")):
        for command in re.findall(r"^ExecStart=(.*)", read_text(unit).replace("\\\n", " "), re.MULTILINE):
            yield from flag_pairs(words(command))


def _rancher_unit(name: str, data_dir: str) -> str:
    if not os.path.isdir(f"{data_dir}/server"):
        return f"{name}-agent.service"
    return "k3s.service" if name == "k3s" else "rke2-server.service"


def _certified_name(path: str) -> str:
    """Reads NAME from the subject `system:node:NAME` of a kubelet's certificate."""
    if not (content := read_bytes(path)):
        return ""
    from manifestctl.components import pem

    names = (one.common_name for one in pem.certificates(content) if one)
    return next((name.removeprefix("system:node:") for name in names if name.startswith("system:node:")), "")


def _unit_of(pid: int) -> str:
    """Returns the process's systemd unit if it is named for a kubelet. One started by hand may be in sshd's."""
    unit = re.search(r"/([^/\n]*(?:kubelet|kubelite|k3s|rke2|k0s)[^/\n]*\.service)$", proc.read(pid, "cgroup"), re.M)
    return unit[1] if unit else ""


def running_version(process: HostProcess) -> str:
    """Asks the program through /proc, which still has it after an upgrade has replaced its file."""
    if process.program:
        return _ask_version(f"/proc/{process.pid}/exe")
    return installed_version(process.arguments[0], *KUBELET_PROGRAMS)


def installed_version(*programs: str) -> str:
    """Asks the first of the programs that only root could have replaced."""
    program = next(filter(only_root_can_write, filter(os.path.isabs, programs)), None)
    return _ask_version(program) if program else ""


def only_root_can_write(program: str) -> bool:
    try:
        status = os.stat(program)
    except OSError:
        return False
    return status.st_uid == 0 and not status.st_mode & (0o022 if status.st_gid else 0o002)


def _ask_version(program: str) -> str:
    try:
        answer = subprocess.run([program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    except (OSError, subprocess.SubprocessError):
        return ""
    return version_in(os.fsdecode(answer.stdout))


def version_in(text: str) -> str:
    version = re.search(r"\bv1\.[0-9]{1,4}\.[0-9]+(?:[-+][\w.+-]+)?", text)
    return version[0] if version else ""
