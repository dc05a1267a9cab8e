import pytest

from tests.control_plane.manifests import kubeadm_pod, rules
from tests.control_plane.mistakes import FATAL_MISTAKES, SERVED_CHANGES


@pytest.mark.parametrize("mistake", FATAL_MISTAKES + SERVED_CHANGES, ids=str)
def test_each_mistake_gives_one_finding(mistake):
    assert rules(kubeadm_pod(mistake.program, *mistake.changes)) == mistake.findings
