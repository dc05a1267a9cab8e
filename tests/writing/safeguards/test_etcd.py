"""Changes to one of several etcd members."""

import pytest

from manifestctl.components.api_server import ApiServer
from manifestctl.components.etcd import Etcd
from manifestctl.node.etcd import EtcdCluster, Member, MemberStatus, Voter
from tests.lab import control_plane
from tests.support import pod, wait_until
from tests.writing.simulation import container, decoded, safeguards
from tests.writing.tools import on_node


@pytest.mark.parametrize(
    ("others", "is_voting", "is_refused"),
    [
        ("", True, False),
        ("+", True, True),
        ("++", True, False),
        ("+-", True, True),
        ("+++", True, False),
        ("++-", True, True),
        ("+++-", True, False),
        ("++--", True, True),
        ("--", False, False),
    ],
)
def test_the_rest_must_be_a_majority_of_all(others, is_voting, is_refused):
    voters = [Voter(Member(2, "other", ()), "" if mark == "+" else "down") for mark in others]
    assert EtcdCluster(MemberStatus(1, 1, 0, 0, 0), is_voting, voters).would_lose_quorum == is_refused


@pytest.mark.parametrize(
    ("listens", "servers", "is_only"),
    [
        ("https://127.0.0.1:2379,https://192.0.2.10:2379", "https://192.0.2.10:2379,https://localhost:2379/", True),
        ("https://0.0.0.0:2379", "https://127.0.0.1:2379", True),
        ("https://127.0.0.1:2379", "https://127.0.0.1:2479", False),
        ("https://127.0.0.1:2379", "https://127.0.0.1:2379,https://192.0.2.11:2379", False),
        ("https://127.0.0.1:2379", "", False),
    ],
)
def test_whether_an_api_server_has_another_member(listens, servers, is_only):
    member = decoded(container(command=["etcd", f"--listen-client-urls={listens}"]))
    server = decoded(container(command=["kube-apiserver", f"--etcd-servers={servers}"]))
    assert ApiServer.of(server).uses_only(Etcd.of(member)) == is_only


def test_members_that_a_variable_lists_are_counted():
    peers = ",".join(f"{name}=https://{name}:2380" for name in "abc")
    member = decoded(container(command=["etcd"], env=[{"name": "ETCD_INITIAL_CLUSTER", "value": peers}]))
    (safeguard,) = safeguards(member, member)
    assert safeguard.assess_stop().notices[0].startswith("this stops one of at least 3 etcd members")


def test_only_a_member_that_runs_is_said_to_cost_quorum(node):
    def notice():
        return on_node(node, "disable", "etcd", "--dry-run", "--force")["notices"][0]

    # The image has no etcd, so this container runs and answers nobody, and the next one ends.
    node.put("etcd.yaml", pod("etcd", command="etcd --name=a; sleep 1000"))
    wait_until(lambda: node.running("etcd"))
    assert notice().startswith("the cluster could not be asked")
    node.put("etcd.yaml", pod("etcd", command="etcd --name=a"))
    wait_until(lambda: notice() == "this etcd member is not running, so stopping it costs no quorum")


def leader(node, ports):
    statuses = {name: control_plane.ask_etcd(node, "maintenance/status", port) for name, port in ports.items()}
    return next(name for name, status in statuses.items() if status["header"]["member_id"] == status["leader"])


@pytest.mark.slow
def test_three_members(node):
    node.call("control-plane")
    ports = control_plane.add_etcd_members(node)

    def change(name, number, *options):
        text = control_plane.with_flag(node, name, f"--snapshot-count=1000{number}")
        return node.manifestctl("apply", "-f", "-", "-y", "--no-rehearse", *options, input=text)

    with control_plane.traffic(node) as traffic:
        # The first change takes the API server's own member, and the second one that it does not use.
        first = control_plane.ask_etcd(node, "maintenance/status")["header"]["member_id"]
        control_plane.ask_etcd(node, "maintenance/transfer-leadership", ports[leader(node, ports)], targetID=first)
        for number in (1, 2):
            name = leader(node, ports)
            result = change(name, number)
            assert result.returncode == 0, result.stdout
            assert "this stops one of 3 etcd members, and 2 healthy ones keep quorum" in result.stdout
            assert ("leads now" in result.stdout, "has caught up" in result.stdout) == (True, True), result.stdout
            assert ("stopping the API server first" in result.stdout) == (name == "etcd")
        traffic.wait_until_steady()
        assert traffic.lost_writes() == set()

    assert on_node(node, "disable", "etcd-c", "-y")["outcome"] == "stopped"
    before = node.operations()
    for words in (["restart", "etcd"], ["set", "etcd-b", "--flag=snapshot-count=9"], ["disable", "etcd-b"]):
        result = on_node(node, *words, "-y")
        assert (result["exit"], result["outcome"]) == (1, "refused"), result
        assert "it needs 2 of its 3 members, and 1 would be left; etcd-c is down" in result["message"]
    assert node.operations() == before
    forced = on_node(node, "restart", "etcd-b", "--force", "--dry-run")
    assert (forced["outcome"], forced["notices"][0].startswith("etcd would lose quorum")) == ("dry-run", True)

    result = on_node(node, "enable", "etcd-c", "-y")
    assert (result["outcome"], "has caught up" in result["message"]) == ("healthy", True), result
