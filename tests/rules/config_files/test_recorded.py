"""The checks agree with what the real programs did."""

import json

import pytest

from manifestctl.kubelet.releases import NEWEST_RECORDED
from manifestctl.rules.config_files.file import check_alone
from tests.lab.machine import NODE
from tests.rules.config_files.roots import errors_of_case
from tests.rules.control_plane.real import kubeadm_files
from tests.support import CASES, SHARED, validated

RECORDED = [json.loads(line) for line in (CASES / "configs.jsonl").read_text().splitlines()]


def disagreements(cases, folder):
    return [
        (case["name"], release, real["verdict"])
        for index, case in enumerate(cases)
        for release, real in case["real"].items()
        if real["verdict"] != "never-ready"
        and bool(errors_of_case(folder / str(index), case, release)) != (real["verdict"] == "exits")
    ]


def test_a_file_has_an_error_just_where_the_program_exits(tmp_path):
    assert disagreements(RECORDED, tmp_path) == []


def test_published_files_have_errors_only_where_the_program_exits(tmp_path):
    if not (SHARED / "cases/configs.jsonl").exists():
        pytest.skip("needs the published config files")
    cases = [
        case for case in map(json.loads, (SHARED / "cases/configs.jsonl").read_text().splitlines()) if "file" in case
    ]
    for case in cases:
        case["files"] = {"config.yaml": (SHARED / "cases" / case["file"]).read_bytes()}
    assert disagreements(cases, tmp_path) == []
    accepted = [case["files"]["config.yaml"] for case in cases if case["real"]["1.34"]["verdict"] != "exits"]
    assert [
        found for text in accepted for found in check_alone(text, NEWEST_RECORDED) if found.severity == "error"
    ] == []


@pytest.mark.slow
@pytest.mark.lab
@pytest.mark.parametrize("version", ["1.29.4", "1.30.3", "1.31.4", "1.32.3", "1.33.4", "1.34.3"])
def test_what_kubeadm_writes_has_no_finding(version, tmp_path):
    kubeadm_files(tmp_path, version, ("certs all", "kubeconfig all", "control-plane all", "etcd local"))
    files = list(validated("--root", tmp_path, "-k", version)[1].values())
    assert [[found for found in file["findings"] if found["severity"] != "note"] for file in files] == [[]] * 4
    assert "flag-file-missing" not in json.dumps(files)


@pytest.mark.slow
@pytest.mark.lab
def test_the_recorder_repeats_a_recording(start_node):
    node = start_node()
    node.call("control-plane")
    cases = [case for case in RECORDED if case["name"] in ("audit-good", "audit-v1beta1", "scheduler-unknown-key")]
    asked = "".join(json.dumps(case | {"real": {}}) + "\n" for case in cases)
    answers = node.run(NODE.with_name("starts"), "1.34", input=asked, timeout=400).stdout.splitlines()
    assert [json.loads(line)["real"]["1.34"]["verdict"] for line in answers] == ["ready", "exits", "exits"]
