import json

import pytest

from manifestctl.checking.directory import check_directory
from manifestctl.rules.control_plane import change_advice
from tests.rules.control_plane.manifests import POLICY, container, kubeadm_pod, rules, subject, with_mount


def advice(before, after, **policy):
    found = change_advice(subject(before, **policy), subject(after, **policy))
    return [f"{finding.severity} {finding.rule}" for finding in found]


def etcd_at(folder, *changes):
    pod = kubeadm_pod("etcd", *changes)
    pod["spec"]["volumes"][1]["hostPath"]["path"] = str(folder)
    return pod


def test_etcd_data_that_moves(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    (old / "member/wal").mkdir(parents=True)
    assert advice(etcd_at(old), etcd_at(new)) == ["warning etcd-data-moved"]
    assert advice(etcd_at(old), etcd_at(new), on_node=True) == ["error etcd-data-moved"]
    assert advice(etcd_at(old), etcd_at(tmp_path / "no/such"), on_node=True) == ["error etcd-data-moved"]
    assert advice(etcd_at(old), etcd_at(old, "--data-dir=/var/lib/etcd/new"), on_node=True) == ["error etcd-data-moved"]
    assert advice(etcd_at(old), etcd_at(old, "!data-dir")) == ["error etcd-data-moved"]
    assert advice(etcd_at(old), etcd_at(old, "--wal-dir=/var/lib/etcd/wal"), on_node=True) == ["error etcd-data-moved"]
    (new / "member/wal").mkdir(parents=True)
    assert advice(etcd_at(old), etcd_at(new), on_node=True) == ["note etcd-data-moved"]
    assert advice(etcd_at(new), etcd_at(old), on_node=True) == ["note etcd-data-moved"]


def with_variables(pod, **variables):
    container(pod)["env"] = [{"name": f"ETCD_{name}", "value": value} for name, value in variables.items()]
    return pod


def test_a_variable_hides_no_move(tmp_path):
    old, new = (with_variables(etcd_at(tmp_path / name), LOG_LEVEL="warn") for name in ("old", "new"))
    assert advice(old, new, on_node=True) == ["error etcd-data-moved"]
    old, new = (with_variables(etcd_at(tmp_path, "!data-dir"), DATA_DIR=f"/var/lib/etcd/{name}") for name in "ab")
    assert advice(old, new, on_node=True) == ["error etcd-data-moved"]
    assert advice(etcd_at(tmp_path, "--data-dir=/var/lib/etcd/a"), old, on_node=True) == []


def test_nor_does_a_config_file(tmp_path):
    def configured(name):
        (tmp_path / name).write_text(f"data-dir: /var/lib/etcd/{name}")
        return with_mount(etcd_at(tmp_path / "data", f"--config-file={tmp_path / name}"), str(tmp_path))

    assert advice(configured("a"), configured("b"), on_node=True) == ["error etcd-data-moved"]
    assert advice(configured("a"), configured("a"), on_node=True) == []


def test_a_variable_counts_as_its_flag_for_every_rule():
    without = "!listen-metrics-urls", "!data-dir"
    given = {"DATA_DIR": "/var/lib/etcd", "LISTEN_METRICS_URLS": "http://127.0.0.1:2381"}
    assert rules(with_variables(kubeadm_pod("etcd", *without), **given)) == []
    lacking = rules(kubeadm_pod("etcd", *without))
    assert "error etcd-no-data-dir" in lacking
    assert rules(with_variables(kubeadm_pod("etcd", *without), LOG_LEVEL="warn")) == lacking


def test_data_that_leaves_the_host_is_an_error_anywhere(tmp_path):
    emptied, unmounted, hidden = (etcd_at(tmp_path) for _ in range(3))
    emptied["spec"]["volumes"][1] = {"name": "etcd-data", "emptyDir": {}}
    del container(unmounted)["volumeMounts"][0]
    container(hidden)["command"] = ["sh", "-c", "exec etcd --data-dir=$WHERE"]
    assert advice(etcd_at(tmp_path), hidden) == []
    hidden["spec"]["volumes"] = emptied["spec"]["volumes"]
    assert [advice(etcd_at(tmp_path), new) for new in (emptied, unmounted, hidden)] == [["error etcd-data-moved"]] * 3


def test_etcd_data_that_stays(tmp_path):
    (tmp_path / "link").symlink_to("etcd")
    assert advice(etcd_at(tmp_path / "etcd"), etcd_at(tmp_path, "--data-dir=/var/lib/etcd/etcd/")) == []
    assert advice(etcd_at(tmp_path / "etcd"), etcd_at(tmp_path / "link"), on_node=True) == []


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (["--encryption-provider-config=/e.yaml"], [], ["warning stored-data-cut-off"]),
        ([], ["--encryption-provider-config=/e.yaml"], []),
        ([], ["--etcd-prefix=/other"], ["warning stored-data-cut-off"]),
        ([], ["--etcd-prefix=/registry"], []),
        ([], ["--service-account-issuer=https://new.example"], ["warning stored-data-cut-off"]),
        ([], ["+--service-account-issuer=https://new.example"], []),
        ([], ["!etcd-servers", "!service-account-key-file"], ["error missing-flag"] * 2),
    ],
)
def test_flags_that_the_stored_data_depends_on(before, after, expected):
    assert advice(kubeadm_pod("api", *before), kubeadm_pod("api", *after)) == expected


@pytest.mark.parametrize(
    ("tag", "is_risky"), [("1.32.9", False), ("1.33.0", False), ("1.34.0", True), ("1.31.0", True)]
)
def test_a_server_goes_forward_one_release_at_a_time(tag, is_risky):
    found = advice(kubeadm_pod("api", tag=":v1.32.3"), kubeadm_pod("api", tag=f":v{tag}"))
    assert found == ["warning version-skew"] * is_risky


@pytest.mark.parametrize(
    ("tag", "is_skewed"), [("1.34.0", True), ("1.33.9", False), ("1.32.0", False), ("1.31.0", True)]
)
def test_the_scheduler_stays_close_behind_the_server(directory, tag, is_skewed):
    (directory / "server.json").write_text(json.dumps(kubeadm_pod("api", tag=":v1.33.4")))
    (directory / "scheduler.json").write_text(json.dumps(kubeadm_pod("scheduler", tag=f":v{tag}")))
    found = [(report.name, one.rule) for report in check_directory(str(directory), POLICY) for one in report.findings]
    assert found == [("scheduler.json", "version-skew")] * is_skewed
