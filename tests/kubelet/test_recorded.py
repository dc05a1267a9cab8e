"""Verdicts and fingerprints against what real kubelets were recorded to do."""

import pytest

from manifestctl.kubelet.releases import RELEASES
from tests.lab.agreement import disagreements
from tests.lab.record import content_of, read_cases
from tests.support import CASES, SHARED

RECORDED = [release for release in RELEASES if release.recorded]
OWN = [CASES / f"{name}.jsonl" for name in ("forms", "fields", "probes")]
PUBLIC = SHARED / "cases/public.jsonl"


def recorded(paths, release):
    for path in paths:
        for case in read_cases(path):
            yield f"{path.stem}:{case['name']}", content_of(case, path.parent), case["kubelet"][str(release)]


@pytest.mark.parametrize("release", RECORDED, ids=str)
def test_every_recorded_case_agrees(release):
    cases = list(recorded(OWN, release))
    assert {answer["verdict"] for _, _, answer in cases} == {"accepted", "rejected", "swallowed"}
    assert disagreements(cases, release) == {}


@pytest.mark.parametrize("release", RECORDED, ids=str)
def test_every_public_manifest_agrees(release):
    if not PUBLIC.exists():
        pytest.skip("the public manifests are not here")
    assert disagreements(recorded([PUBLIC], release), release) == {}


def test_the_comparison_notices_each_kind_of_difference():
    pod = "{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {containers: [{name: c, image: i}]}}"
    cases = [
        ("first", "a", {"verdict": "accepted", "uid": "1"}),
        ("same uid", "b", {"verdict": "accepted", "uid": "1"}),
        ("same pod", "a", {"verdict": "accepted", "uid": "2"}),
        ("refused", "c", {"verdict": "rejected"}),
    ]
    files = [(name, f"--- {pod % pod_name}".encode(), answer) for name, pod_name, answer in cases]
    assert disagreements(files, RECORDED[-1]) == {
        "same uid": "predicts a restart against first",
        "same pod": "misses a restart against first",
        "refused": "accepted, but rejected by the kubelet: ",
    }
