"""The commands on a node that has kubeadm, and no API server."""

import json

from tests.lab.machine import NEWEST, RELEASES
from tests.support import CASES

# Real kubeadm, after an attempt to write where it must not.
MEDDLER = f"""#!/bin/sh
[ "$1" = version ] || touch /etc/kubernetes/meddled || touch /var/log/kept-out
exec {RELEASES}/{NEWEST}/bin/kubeadm "$@"
"""


def test_a_plan_warns_of_moved_data_and_kubeadm_cannot_write_to_the_node(node):
    node.put("etcd.yaml", (CASES / "kubeadm/1.34/etcd.yaml").read_text())
    node.run("sh", "-ec", "cd /usr/local/bin; rm kubeadm; cat >kubeadm; chmod 755 kubeadm", input=MEDDLER, check=True)
    move = "set", "etcd", "--mount=/var/lib/restored:/var/lib/etcd:rw", "--flag=heartbeat-interval=200"
    findings = json.loads(node.manifestctl(*move, "--dry-run", "-o", "json").stdout)["findings"]
    about_upgrades = [(one["rule"], one["severity"]) for one in findings if one["rule"].startswith("upgrade-")]
    assert about_upgrades == [("upgrade-loses-data", "warning")]
    assert [(node.folder / name).exists() for name in ("log/kept-out", "kubernetes/meddled")] == [True, False]
    for command in (["doctor"], ["validate", "--upgrade-to=1.35"]):
        assert "which edits the next upgrade drops was not checked" in node.manifestctl(*command).stdout
