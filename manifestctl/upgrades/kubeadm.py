"""Asks this node's kubeadm what it would write. It runs without a network, and cannot write to /etc/kubernetes."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from manifestctl.components.component import mapping_in
from manifestctl.components.kubeadm import CLUSTER_CONFIGURATION, ENDPOINT_ANNOTATIONS, HOME, PODS, patch_target
from manifestctl.errors import ManifestctlError, describe
from manifestctl.node.discovery.distributions import only_root_can_write, version_in
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.files import read_bytes
from manifestctl.node.node import Node
from manifestctl.store.files import visible_names
from manifestctl.upgrades.outline import Outline

# sudo and systemd may leave these out of PATH.
USUAL_FOLDERS = ("/usr/bin", "/usr/local/bin", "/opt/bin", "/usr/sbin", "/sbin", "/bin")
ASK_SECONDS, RUN_SECONDS = 1.0, 10.0
# A command plans several times, and should wait only once for a server that hangs.
RETRY_SECONDS = 15.0
# kubeadm wants an address even for a pod that holds none. This one is reserved for examples.
ANY_ENDPOINT = ("192.0.2.1", 6443)
KUBEADM_FAILED = 90
ISOLATED = f"""
if [ -d {HOME} ]; then mount --rbind {HOME} {HOME}; mount -o remount,bind,ro {HOME}; fi
"$@" || exit {KUBEADM_FAILED}
"""
_unanswered: dict[str, float] = {}


class Unavailable(ManifestctlError):
    """What kubeadm would write cannot be had just now."""


class Kubeadm(NamedTuple):
    """`configuration` is the cluster's ClusterConfiguration. Where that is out of reach it is empty."""

    program: str
    node_name: str
    configuration: str

    @property
    def is_configured(self) -> bool:
        """Whether it writes with the cluster's configuration, and not with its defaults."""
        return bool(self.configuration)

    def manifest(self, pod: Outline, patches: Mapping[str, bytes]) -> bytes | None:
        """Returns what an upgrade would put in the pod's place, or None for an etcd that the cluster calls external."""
        if not only_root_can_write(self.program):
            raise Unavailable(f"{self.program} is not run, since a user other than root can change it")
        configuration = self.configuration or _defaults(self.program)
        cluster = mapping_in(configuration.encode()) or {}
        if pod.target == "etcd" and isinstance(etcd := cluster.get("etcd"), dict) and etcd.get("external"):
            return None
        address, port = _endpoint(pod)
        init = {
            "apiVersion": cluster.get("apiVersion"),
            "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": address, "bindPort": port},
            # Without a socket it would look for runtimes, and fail where there are two.
            "nodeRegistration": {"name": self.node_name, "criSocket": "unix:///dev/null"},
            "patches": {"directory": "patches"},
        }
        lines = [f"{key}: {json.dumps(value)}" for key, value in init.items()]
        config = "\n".join([*lines, "---", configuration])
        try:
            return _run(self.program, os.stat(self.program).st_ctime_ns, pod.target, config, tuple(patches.items()))
        except OSError as error:
            raise Unavailable(f"kubeadm cannot be run: {describe(error)}") from None


def find_kubeadm(kubelet: Kubelet) -> Kubeadm | None:
    """Returns None where kubeadm does not upgrade this node."""
    program = shutil.which("kubeadm", path=_search_path())
    if kubelet.distribution != "kubeadm" or not program:
        return None
    is_due = time.monotonic() >= _unanswered.get(kubelet.directory, 0)
    if is_due and (answer := Node(kubelet).api_get(CLUSTER_CONFIGURATION, ASK_SECONDS)):
        text = (answer.json().get("data") or {}).get("ClusterConfiguration")
        return Kubeadm(program, kubelet.node_name, text) if text else None
    if is_due:
        _unanswered[kubelet.directory] = time.monotonic() + RETRY_SECONDS
    return Kubeadm(program, kubelet.node_name, "")


def _defaults(program: str) -> str:
    """Returns a configuration for kubeadm's own release, since it refuses one that is two releases older."""
    try:
        said = subprocess.run([program, "version", "-o", "short"], capture_output=True, timeout=RUN_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        raise Unavailable("`kubeadm version` fails") from None
    if not (release := version_in(os.fsdecode(said.stdout))):
        raise Unavailable("`kubeadm version` gives no release")
    minor = int(release.split(".")[1])
    version = "v1beta4" if minor >= 31 else "v1beta3"
    return f"apiVersion: kubeadm.k8s.io/{version}\nkind: ClusterConfiguration\nkubernetesVersion: v1.{minor}.0\n"


def patches_in(folder: str | None, target: str) -> dict[str, bytes]:
    """Returns the files of a folder that kubeadm applies to the pod, by name."""
    try:
        names = [name for name in visible_names(Path(folder)) if patch_target(name) == target] if folder else []
    except OSError as error:
        raise Unavailable(f"cannot read {folder}: {describe(error)}") from None
    return {name: content for name in names if (content := read_bytes(f"{folder}/{name}"))}


def _search_path() -> str:
    given = filter(os.path.isabs, os.environ.get("PATH", "").split(os.pathsep))
    return os.pathsep.join([*given, *USUAL_FOLDERS])


def _endpoint(pod: Outline) -> tuple[str, int]:
    """An upgrade takes the node's address from an annotation, whatever the flags say."""
    if not (key := ENDPOINT_ANNOTATIONS.get(pod.target)):
        return ANY_ENDPOINT
    with suppress(ValueError):
        url = urlsplit("//" + pod.fields["metadata"]["annotations"].get(key, "").removeprefix("https://"))
        if url.hostname and url.port:
            return url.hostname, url.port
    raise Unavailable(f"{pod.target} has no address in its annotation {key}")


@lru_cache(maxsize=16)
def _run(program: str, _installed: int, target: str, config: str, patches: tuple[tuple[str, bytes], ...]) -> bytes:
    """Runs one phase of `kubeadm init`. `_installed` ends the cache's use once the program has been replaced."""
    phase = ["init", "phase", *PODS[target].phase.split()]
    command = ["unshare", "--mount", "--net", "sh", "-ec", ISOLATED, "sh", program, *phase]
    with tempfile.TemporaryDirectory(prefix="manifestctl-") as name:
        folder = Path(name)
        (folder / "config").write_text(config, "utf-8")
        (folder / "patches").mkdir()
        for patch, content in patches:
            (folder / "patches" / patch).write_bytes(content)
        try:
            # Its output is not shown, since it may quote a secret of the configuration or a patch.
            code = subprocess.run(
                [*command, "--config=config", "--dry-run"],
                cwd=folder,
                env={"PATH": _search_path(), "KUBEADM_INIT_DRYRUN_DIR": f"{folder}/out"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=RUN_SECONDS,
                check=False,
            ).returncode
        except subprocess.TimeoutExpired:
            raise Unavailable(f"kubeadm gave no answer in {RUN_SECONDS:g} s") from None
        if code not in (0, KUBEADM_FAILED):
            raise Unavailable("kubeadm cannot be given namespaces of its own, which takes root")
        if code or not (written := next((folder / "out").rglob(f"{target}.yaml"), None)):
            inputs = "the cluster's configuration" + (" and the patches" if patches else "")
            raise Unavailable(f"`kubeadm {' '.join(phase)} --dry-run` fails with {inputs}")
        return written.read_bytes()
