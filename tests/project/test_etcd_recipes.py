"""The blocks of docs/etcd.md, run as they are written."""

import json
import re
import time

import pytest

from tests.lab import three_nodes
from tests.lab.control_plane import kubectl
from tests.lab.etcd_data import damage_etcd
from tests.project.test_recipes import blocks_in, paste
from tests.support import ROOT, wait_until
from tests.writing.tools import on_node

SECTIONS = re.split(r"^## ", (ROOT / "docs/etcd.md").read_text(), flags=re.MULTILINE)[1:]
BLOCKS = {section.partition("\n")[0]: blocks_in(section) for section in SECTIONS}
BACK_UP, RESTORE = BLOCKS["Back up and restore"]
RAISE_QUOTA, DEFRAGMENT = BLOCKS["etcd is full"]
LEAVE, JOIN, PROMOTE = BLOCKS["Replace a damaged member"]
(RESTORE_ALONE,) = BLOCKS["Restore three nodes"]
(ETCDCTL,) = BLOCKS["etcdctl"]


def with_etcdctl(working, *blocks):
    return "".join([ETCDCTL.replace("WORKING-NODE", working), *blocks])


def configmaps(node):
    return {item["metadata"]["name"] for item in json.loads(kubectl(node, "get", "cm", "-o=json").stdout)["items"]}


def test_every_block_of_the_page_is_run():
    assert sum(map(len, BLOCKS.values())) == 9


@pytest.mark.slow
def test_the_recipes_for_one_node(node):
    node.call("control-plane")
    (node.folder / "home").mkdir()
    kubectl(node, "create", "clusterrolebinding", "a", "--clusterrole=cluster-admin", "--group=kubeadm:cluster-admins")
    node.wait_until_well()
    assert on_node(node, "set", "etcd", "--flag=quota-backend-bytes=8000000", "-y", "--no-rehearse")["exit"] == 0
    (filler := node.folder / "filler").write_text("x" * 900_000)
    wait_until(lambda: kubectl(node, "create", "cm", f"f{time.time_ns()}", f"--from-file={filler}").returncode)
    assert "etcd-alarm" in node.manifestctl("status").stdout

    paste(node, BACK_UP)
    paste(node, RAISE_QUOTA)
    kubectl(node, "create", "configmap", "newer").check_returncode()
    assert "Finished defragmenting" in paste(node, with_etcdctl("node1", DEFRAGMENT))

    assert "NOSPACE alarm, which is disarmed" in paste(node, RESTORE)
    assert "newer" not in configmaps(node)
    kubectl(node, "create", "configmap", "newest").check_returncode()


@pytest.mark.slow
@pytest.mark.lab
def test_the_recipes_for_three_nodes():
    with three_nodes.started() as cluster:
        one, two, three = cluster.nodes
        for node in cluster.nodes:
            (node.folder / "home").mkdir(exist_ok=True)
        cluster.wait_until_well()
        kubectl(one, "create", "configmap", "older").check_returncode()
        paste(one, BACK_UP)
        kubectl(one, "create", "configmap", "newer").check_returncode()

        def members():
            return [one["healthy"] for one in on_node(one, "status")["cluster"]["etcdMembers"]]

        damage_etcd(one)
        assert "Replace a damaged member" in paste(one, RESTORE, exit_code=1)
        assert "two clusters" in paste(one, RESTORE_ALONE, exit_code=1)
        paste(one, LEAVE)
        assert "rollback" not in one.manifestctl("status").stdout
        assert "etcd's data is gone" in on_node(one, "rollback", "etcd", "-y")["findings"][0]["message"]
        paste(one, with_etcdctl("node2", JOIN, PROMOTE))
        cluster.wait_until_well()
        assert (members(), {"older", "newer"} <= configmaps(one)) == ([True] * 3, True)

        kubectl(one, "create", "configmap", "newest").check_returncode()
        for node in (two, three):
            damage_etcd(node)
        assert "etcd has no quorum" in one.manifestctl("doctor").stdout
        paste(one, BACK_UP)
        damage_etcd(one)
        assert "Restore three nodes" in paste(one, RESTORE, exit_code=1)
        for node in (two, three):
            paste(node, LEAVE)
        paste(one, RESTORE_ALONE)
        for node in (two, three):
            paste(node, with_etcdctl("node1", JOIN, PROMOTE))
        cluster.wait_until_well()
        assert (members(), "newest" in configmaps(three)) == ([True] * 3, True)
