import pytest

from manifestctl.findings import rejection, start_failure
from tests.rules.control_plane.manifests import findings, kubeadm_pod


def test_a_doubt_is_shown_with_the_effect_and_can_be_taken_back():
    sure = start_failure("flag-value", "wrong", (), "", "it ends")
    doubted = sure.doubted("it is patched")
    assert (doubted.severity, doubted.full_effect) == ("warning", "it ends, unless it is patched")
    assert (sure.prevents_start, doubted.prevents_start, doubted.confirmed()) == (True, False, sure)


def test_the_wording_of_an_effect_decides_nothing():
    assert start_failure("a", "b", (), "", "")._replace(effect="").prevents_start
    assert not start_failure("a", "b", (), "", "").starts_but("exits at start").prevents_start
    assert not rejection("a", "b").doubted("it is patched").rejects


@pytest.mark.parametrize(
    ("change", "tag", "rule", "prevents_start"),
    [
        ("--profilng=false", None, "unknown-flag", True),
        ("--profilng=false", "", "unknown-flag", False),
        ("+\u2013profiling=false", None, "typographic-character", True),
        ("--v=2", ":{{ version }}", "unrendered-template", True),
        ("--v=2", ":no tag", "invalid-image", True),
        ("--oidc-username-claim=a --v=2", None, "flag-with-space", False),
        ("--secure-port=7443", None, "probe-mismatch", False),
    ],
)
def test_which_faults_keep_a_container_from_starting(change, tag, rule, prevents_start):
    found = findings(kubeadm_pod("api", change, tag=tag))
    assert {one.prevents_start for one in found if one.rule == rule} == {prevents_start}
