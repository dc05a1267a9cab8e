import json

from tests.repository.wrappers.samples import OPERATION
from tests.support import validated

DELETION = "spec:\n  containers:\n  - name: {}\n    $deleteFromPrimitiveList/command: [{}]\n"


def appended(flag):
    return OPERATION.format("/spec/containers/0/command/-", flag)


def found(folder, patches):
    for name, text in patches.items():
        (folder / name).write_text(text)
    _, files = validated("--discover", "-k", "1.34", folder)
    return [(name, finding["rule"]) for name, file in files.items() for finding in file["findings"]]


def test_a_finding_goes_to_the_patch_that_causes_it(tmp_path):
    patches = {"etcd0+json.yaml": appended("--snapshot-cont=1"), "etcd1+json.yaml": appended("--log-level=warn")}
    assert found(tmp_path, patches) == [("etcd0+json.yaml", "unknown-flag")]


def test_a_deletion_counts_only_for_what_comes_before_it(tmp_path):
    deletion = DELETION.format("etcd", "--snapshot-cont=1")
    assert found(tmp_path, {"etcd0+json.yaml": appended("--snapshot-cont=1"), "etcd1+strategic.yaml": deletion}) == []
    assert found(tmp_path, {"etcd2+json.yaml": appended("--snapshot-cont=1")}) == [("etcd2+json.yaml", "unknown-flag")]


def test_an_absent_flag_is_reported_once(tmp_path):
    patches = {
        "kube-apiserver0+strategic.yaml": DELETION.format("kube-apiserver", "--etcd-servers=x"),
        "kube-apiserver1+json.yaml": appended("--v=2"),
    }
    assert found(tmp_path, patches) == [("kube-apiserver0+strategic.yaml", "missing-flag")]


def test_a_broken_patch_does_not_hide_the_others(tmp_path):
    patches = {"etcd0+strategic.yaml": "spec:\n  containers: [\n", "etcd1+json.yaml": appended("--snapshot-cont=1")}
    assert found(tmp_path, patches) == [("etcd0+strategic.yaml", "yaml-syntax"), ("etcd1+json.yaml", "unknown-flag")]


def test_patches_that_cloud_init_writes_are_applied_together(tmp_path):
    patches = {
        "kube-scheduler0+strategic.yaml": DELETION.format("kube-scheduler", "--leader-elect=true"),
        "kube-scheduler1+json.yaml": appended("--leader-elect=false"),
    }
    files = [{"path": f"/etc/patches/{name}", "content": text} for name, text in patches.items()]
    assert found(tmp_path, {"user-data": f"write_files: {json.dumps(files)}"}) == []
    assert found(tmp_path, {"user-data": f"write_files: {json.dumps(files[1:])}"}) == [("user-data", "repeated-flag")]
