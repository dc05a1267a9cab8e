"""Manifests that others wrote: kubeadm's, the incidents and the public ones."""

import json
from collections import Counter

import pytest

from manifestctl.checking.directory import check_directory
from manifestctl.checking.file import check_content, read_manifest, subject_of
from manifestctl.kubelet.releases import choose_release
from manifestctl.rules.control_plane import command_lines
from manifestctl.stages import run_alone
from tests.rules.control_plane import real
from tests.rules.control_plane.manifests import POLICY
from tests.support import CASES, SHARED


def findings_in(folder, release):
    reports = check_directory(str(folder), POLICY._replace(release=choose_release(release)[0]))
    assert len(reports) == 4
    return [finding for report in reports for finding in report.findings]


@pytest.mark.parametrize("folder", sorted((CASES / "kubeadm").iterdir()), ids=lambda folder: folder.name)
def test_recorded_kubeadm_manifests_are_clean(folder):
    assert findings_in(folder, folder.name) == []


@pytest.mark.lab
@pytest.mark.parametrize("release", real.releases(quick=real.IN_CI))
def test_what_real_kubeadm_writes_is_clean(release, tmp_path):
    folder = real.kubeadm_files(tmp_path, release, ("etcd local", "control-plane all"))
    assert findings_in(folder / "manifests", release) == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("arg-literal-quotes", [(18, "warning", "literal-quotes")]),
        ("clean-control", []),
        ("removed-feature-gate", [(16, "error", "unknown-feature-gate")]),
        (
            "flag-file-not-mounted",
            [(line, "warning" if line == 18 else "error", "unmounted-path") for line in (16, 17, 18, 21)],
        ),
    ],
)
def test_incidents(name, expected):
    cases = map(json.loads, (CASES / "incidents.jsonl").read_text().splitlines())
    text = next(case for case in cases if case["name"] == name)["files"]["kube-apiserver.yaml"]["text"]
    found = check_content("kube-apiserver.yaml", text.encode(), POLICY).findings
    assert [(finding.place.line, finding.severity, finding.rule) for finding in found] == expected


def test_public_manifests_have_only_the_findings_that_were_read_and_found_true():
    if not (folder := SHARED / "cases/public/static").exists():
        pytest.skip("needs the public manifests")
    found = Counter(
        f"{path.name.partition('--')[0]} {finding.severity} {finding.rule}"
        for path in folder.iterdir()
        if (subject := subject_of(read_manifest(path.read_bytes(), POLICY), POLICY))
        for finding in run_alone(command_lines(subject)).findings
    )
    assert found == {
        # An audit log, and etcd's data, that never reach the host.
        "astraw99 warning unmounted-path": 1,
        "luxas warning unmounted-path": 1,
        # Templates with placeholders where an address belongs, one of them with --insecure-port.
        "cihangir error flag-value": 1,
        "pires error flag-value": 1,
        "fusoya59 error flag-value": 1,
        "fusoya59 warning flag-value": 1,
        "fusoya59 warning unknown-flag": 1,
    }
