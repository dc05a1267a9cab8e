"""Directories modelled on public bug reports. What each should give is model-labelled."""

import json

import pytest

from tests.support import CASES, validated

INCIDENTS = {case["name"]: case for case in map(json.loads, (CASES / "incidents.jsonl").read_text().splitlines())}
EXPECTED = {
    "api-references": ["edge-relay.yaml:15 error api-reference", "log-shipper.yaml:16 error api-reference"],
    "arg-trailing-colon": ["kube-apiserver.yaml:18 error arg-is-mapping"],
    "backup-shadows": ["kube-apiserver.yaml:4 error duplicate-pod", "kube-apiserver.yaml.bak:4 error duplicate-pod"],
    "clean-control": [],
    "dangling-symlink": ["etcd.manifest:None error dangling-link"],
    "editor-leftovers": [".edge-relay.yaml.swp:None note editor-swap-file", "4913:1 error empty-file"],
    "env-integer": ["edge-relay.yaml:17 error wrong-type"],
    "explicit-uid": ["edge-relay.yaml:6 warning fixed-uid"],
    "hostpath-untyped-missing": ["edge-relay.yaml:21 warning untyped-host-file"],
    "mode-too-open": [],
    "multi-document": ["edge-relay.yaml:2 error not-a-pod"],
    "priority-class-only": ["edge-relay.yaml:8 note priority-class-only"],
    "truncated-write": ["edge-relay.yaml:1 error empty-file"],
}


def lay_out(name, directory):
    for file_name, file in INCIDENTS[name]["files"].items():
        if "link" in file:
            (directory / file_name).symlink_to(file["link"])
        else:
            (directory / file_name).write_text(file["text"])
            (directory / file_name).chmod(int(file["mode"], 8))


@pytest.mark.parametrize("name", EXPECTED)
def test_incident(name, directory):
    lay_out(name, directory)
    assert [
        f"{file_name}:{finding['line']} {finding['severity']} {finding['rule']}"
        for file_name, file in validated(directory)[1].items()
        for finding in file["findings"]
    ] == EXPECTED[name]


def test_on_a_node_the_kubelets_directory_and_release_are_used_and_modes_are_judged(start_node):
    node = start_node("1.29.4")
    lay_out("mode-too-open", node.manifests)
    result = node.manifestctl("validate")
    assert result.stdout.startswith("/etc/kubernetes/manifests/edge-relay.yaml: warning[loose-mode]: the mode is 0644")
    assert result.stdout.endswith("1 file: 1 accepted; 1 warning. Kubernetes 1.29 (this node's kubelet).\n")
