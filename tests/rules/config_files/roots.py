"""Builds a directory that stands for a kubeadm node with some more flags and files, and checks it."""

import json

from click.testing import CliRunner

from manifestctl.cli.main import program
from tests.rules.control_plane.manifests import container, kubeadm_pod, with_mount

EXTRA = "/etc/kubernetes/extra"


def pod_with(component, *flags, release="1.34"):
    """Takes flags as kubeadm_pod does. The pod is that of 1.34, with the release's image."""
    pod = with_mount(kubeadm_pod(component, *flags), EXTRA, readOnly=True)
    container(pod)["image"] = container(pod)["image"].partition(":")[0] + f":v{release}.3"
    return pod


def write(root, path, content):
    target = root / path.lstrip("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content if isinstance(content, bytes) else content.encode())
    return target


def output(root, pod, files, *options):
    """`files` have host paths, or names in EXTRA."""
    for path, content in files.items():
        write(root, path if path.startswith("/") else f"{EXTRA}/{path}", content)
    write(root, "/etc/kubernetes/manifests/pod.yaml", json.dumps(pod, indent=1))
    return CliRunner().invoke(program, ["validate", "--root", str(root), *options], catch_exceptions=False).output


def found(root, pod, files, notes=False):
    (file,) = json.loads(output(root, pod, files, "-o", "json"))["files"]
    return [finding for finding in file["findings"] if notes or finding["severity"] != "note"]


def errors_of_case(root, case, release):
    flags = [*(f"!{name}" for name in case.get("unset", ())), *(f"+{flag}" for flag in case["set"])]
    findings = found(root, pod_with(case["component"], *flags, release=release), case["files"])
    return [finding for finding in findings if finding["severity"] == "error"]
