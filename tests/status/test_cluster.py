import pytest

from manifestctl.status.cluster import ClusterState, MemberState


@pytest.mark.parametrize(("knows_leader", "severities"), [(False, ["error"]), (True, ["warning"])])
def test_a_read_that_fails_under_a_leader_is_no_lost_quorum(knows_leader, severities):
    own = MemberState("a", "it fails", is_own=True, size=1, knows_leader=knows_leader)
    state = ClusterState([own, MemberState("b", "nothing listens there"), own._replace(name="c", is_own=False)], [])
    assert [finding.severity for finding in state.findings()] == severities
