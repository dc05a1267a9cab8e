"""kubeadm's manifests with a few things changed, and what the rules make of them."""

import json
from functools import cache

import yaml

from manifestctl.checking.file import CheckSettings, check_content, read_manifest, subject_of
from manifestctl.checking.hosts import NodeHost
from manifestctl.kubelet.releases import NEWEST_RECORDED
from tests.support import CASES

POLICY = CheckSettings(NEWEST_RECORDED, "node1", 20)
SHORT = {"api": "kube-apiserver", "manager": "kube-controller-manager", "scheduler": "kube-scheduler", "etcd": "etcd"}


@cache
def _kubeadm(program, release):
    return json.dumps(yaml.safe_load((CASES / f"kubeadm/{release}/{program}.yaml").read_text()))


def kubeadm_pod(program, *changes, release="1.34", tag=None):
    """A change is an item that replaces the flag of that name, `+ITEM` to add one, or `!NAME` to take a flag out."""
    pod = json.loads(_kubeadm(SHORT.get(program, program), release))
    main = container(pod)
    for change in changes:
        name = "--" + change[1:] if change.startswith("!") else change.partition("=")[0]
        main["command"] = [item for item in main["command"] if item.partition("=")[0] != name]
        if not change.startswith("!"):
            main["command"].append(change.removeprefix("+"))
    if tag is not None:
        main["image"] = main["image"].partition(":")[0] + tag
    return pod


def container(pod):
    return pod["spec"]["containers"][0]


def with_mount(pod, path, source=None, **mount):
    name = f"extra-{len(pod['spec']['volumes'])}"
    pod["spec"]["volumes"].append({"name": name, **(source or {"hostPath": {"path": path, "type": "Directory"}})})
    container(pod)["volumeMounts"].append({"name": name, "mountPath": path, **mount})
    return pod


def policy_with(on_node=False, **policy):
    return POLICY._replace(**({"host": NodeHost()} if on_node else {}) | policy)


def findings(pod, **policy):
    return check_content("pod.json", json.dumps(pod, indent=1).encode(), policy_with(**policy)).findings


def rules(pod, **policy):
    return [f"{finding.severity} {finding.rule}" for finding in findings(pod, **policy)]


def subject(pod, **policy):
    return subject_of(read_manifest(json.dumps(pod).encode(), POLICY), policy_with(**policy))
