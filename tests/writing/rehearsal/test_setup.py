"""What is worked out before a rehearsal starts, and what is read from a log afterwards."""

import json

import pytest
import yaml

from manifestctl.writing.rehearsal import judge
from manifestctl.writing.rehearsal.client import data_directories, isolated, stand_ins_for
from tests.support import CASES

PEERS = "node1=https://192.0.2.10:2380,node2=https://192.0.2.11:2380"
ALONE = "node1=https://192.0.2.10:2380"
NAMED = "--name=node1", "--initial-advertise-peer-urls=https://192.0.2.10:2380"


def kubeadm(name, *words):
    pod = yaml.safe_load((CASES / f"kubeadm/1.34/{name}.yaml").read_text())
    pod["spec"]["containers"][0]["command"] += words
    return pod


def etcd(folder, *words, **fields):
    mounts = [{"name": "all", "mountPath": "/mounted"}]
    container = {"name": "etcd", "image": "etcd", "command": ["etcd", *words], "volumeMounts": mounts, **fields}
    return {"spec": {"containers": [container], "volumes": [{"name": "all", "hostPath": {"path": str(folder)}}]}}


def as_only_member(pod, files, doubts):
    alone = isolated(pod, files)
    files |= alone.files
    doubts += alone.doubts
    return alone.pod


def container(pod):
    return pod["spec"]["containers"][0]


def test_each_program_gets_what_it_needs_in_order():
    store, server, scheduler = pods = [kubeadm(name) for name in ("etcd", "kube-apiserver", "kube-scheduler")]
    assert stand_ins_for(store, pods) == ([], [])
    assert stand_ins_for(server, pods) == ([store], [])
    assert stand_ins_for(scheduler, pods) == ([store, server], [])
    doubt = "etcd is no static pod of this node, so nothing can stand in for it"
    assert stand_ins_for(scheduler, pods[1:]) == ([server], [doubt])


def test_of_several_members_the_api_servers_own_stands_in():
    other = kubeadm("etcd", "--listen-client-urls=https://127.0.0.1:2479")
    assert stand_ins_for(kubeadm("kube-apiserver"), [other, kubeadm("etcd")])[0] == [kubeadm("etcd")]


def test_a_scratch_api_server_does_not_encrypt():
    flags = "--encryption-provider-config", "/etc/kms.yaml", "--encryption-provider-config-automatic-reload=true"
    server = kubeadm("kube-apiserver", *flags)
    assert isolated(server, {}, is_stand_in=True).pod == kubeadm("kube-apiserver")
    assert isolated(server, {}).pod == server
    assert server == kubeadm("kube-apiserver", *flags)


def test_a_member_becomes_the_only_one_wherever_its_settings_are(tmp_path):
    files, doubts = {}, []
    by_flags = etcd(tmp_path, *NAMED, "--initial-cluster", PEERS, "--initial-cluster-state=existing")
    words = container(as_only_member(by_flags, files, doubts))["command"]
    assert words == ["etcd", *NAMED, "--initial-cluster", ALONE, "--initial-cluster-state=new"]

    by_variable = etcd(tmp_path, *NAMED, env=[{"name": "ETCD_INITIAL_CLUSTER", "value": PEERS}])
    assert container(as_only_member(by_variable, files, doubts))["env"][0]["value"] == ALONE
    assert (files, doubts) == ({}, [])

    config = {"name": "node1", "initial-advertise-peer-urls": "https://192.0.2.10:2380", "initial-cluster": PEERS}
    (tmp_path / "etcd.yaml").write_text(yaml.safe_dump(config), encoding="utf-8-sig", newline="\r\n")
    as_only_member(etcd(tmp_path, "--config-file=/mounted/etcd.yaml"), files, doubts)
    assert json.loads(files[str(tmp_path / "etcd.yaml")]) == {**config, "initial-cluster": ALONE}


def test_a_member_that_cannot_be_made_the_only_one_is_in_doubt(tmp_path):
    doubts = []
    as_only_member(etcd(tmp_path, command=["sh", "-c", f"exec etcd --initial-cluster={PEERS}"]), {}, doubts)
    as_only_member(etcd(tmp_path, "--discovery-srv=example.test"), {}, doubts)
    assert len(doubts) == 2


def test_etcds_data_is_found_by_settings_and_by_layout(tmp_path):
    def found(pod):
        return {path.removeprefix(str(tmp_path)) for path in data_directories([pod], {}) - data_directories([], {})}

    variable = [{"name": "ETCD_WAL_DIR", "value": "/mounted/wal"}]
    assert found(etcd(tmp_path, "--data-dir=/mounted/data", env=variable)) == {"/data", "/wal"}
    (tmp_path / "old/member/snap").mkdir(parents=True)
    assert found(etcd(tmp_path, command=["sh", "-c", "exec etcd --data-dir=$(cat /where)"])) == {"/old"}
    assert found(etcd(tmp_path / "old", command=["backup"], image="backup")) == {"/old"}


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("dial unix /run/kms/socket: connect: connection refused", "the socket /run/kms/socket"),
        ("dial tcp 192.0.2.77:2379: connect: network is unreachable", "reach 192.0.2.77:2379"),
        ("dial tcp [::1]:8443: connect: connection refused", "reach [::1]:8443"),
        ("dial tcp: lookup etcd.example.test on 127.0.0.53:53: read: connection refused", "needs the network"),
    ],
)
def test_what_isolation_keeps_from_a_pod_is_named(line, named):
    assert named in judge.missing_connection(["starting", line, "giving up"], {8443})


def test_a_port_on_which_the_node_has_nothing_either_is_no_excuse():
    assert judge.missing_connection(["dial tcp 127.0.0.1:2399: connect: connection refused"], {2379}) == ""


def test_a_setting_that_is_called_timeout_is_no_timeout():
    assert not judge.is_timeout('hooks[0].timeout: Invalid value: "1h"')
    assert judge.is_timeout("no storage: context deadline exceeded")
