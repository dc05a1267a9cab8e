"""What a program's flags, variables and config file come to."""

import pytest
import yaml

from manifestctl.components.api_server import ApiServer
from manifestctl.components.controllers import Scheduler
from manifestctl.components.etcd import Etcd
from manifestctl.components.kubeconfig import current_context
from manifestctl.components.programs import COMPONENTS, start_order
from tests.writing.simulation import container, decoded

VOLUMES = [{"name": "v", "hostPath": {"path": "/srv"}}]


def pod(*command, **variables):
    env = [
        {"name": name, **({"value": value} if isinstance(value, str) else value)} for name, value in variables.items()
    ]
    spec = container(command=command, env=env, volumeMounts=[{"name": "v", "mountPath": "/in"}])
    return decoded(spec, volumes=VOLUMES, hostNetwork=True)


def config(settings):
    return {"/srv/config": yaml.safe_dump(settings).encode()}.get


@pytest.mark.parametrize(
    ("member", "expected"),
    [
        (pod("etcd"), ""),
        (pod("etcd", "--data-dir", "/a"), "/a"),
        (pod("etcd", "--data-dir=/a", ETCD_LOG_LEVEL="debug"), "/a"),
        (pod("etcd", ETCD_DATA_DIR="/b"), "/b"),
        (pod("etcd", ETCD_DATA_DIR=""), ""),
        (pod("etcd", TOP="/b", ETCD_DATA_DIR="$(TOP)/c"), "/b/c"),
        (pod("etcd", ETCD_DATA_DIR={"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}), None),
        (pod("etcd", "--data-dir=/a", "--config-file=/in/config", ETCD_DATA_DIR="/b"), "/c"),
        (pod("etcd", ETCD_CONFIG_FILE="/in/config"), "/c"),
        (pod("etcd", "--data-dir=/a", "--config-file=/in/absent"), None),
        (pod("sh", "-c", "ETCD_DATA_DIR=/d etcd"), "/d"),
        (pod("sh", "-c", "export ETCD_DATA_DIR=/d; exec etcd"), None),
        (pod("sh", "-c", "exec etcd $FLAGS"), None),
    ],
)
def test_where_etcd_takes_a_setting_from(member, expected):
    assert Etcd.of(member, config({"data-dir": "/c"})).setting("data-dir") == expected


def test_etcds_folders_have_defaults():
    member = Etcd.of(pod("etcd", "--name=one"))
    assert (member.folder("data-dir"), member.folder("wal-dir")) == ("/one.etcd", "/one.etcd/member/wal")


def test_a_config_file_nests_etcds_certificates():
    read = config({"peer-transport-security": {"cert-file": "/in/peer.crt", "client-cert-auth": True}})
    member = Etcd.of(pod("etcd", "--config-file=/in/config"), read)
    assert (member.host_path("peer-cert-file"), member.is_on("peer-client-cert-auth")) == ("/srv/peer.crt", True)
    assert member.host_path("cert-file") == ""


def test_every_use_of_etcd_servers_counts():
    server = ApiServer.of(
        pod("kube-apiserver", "--etcd-servers=https://a:1,https://[::1]:2", "--etcd-servers=http://c:3")
    )
    assert server.etcd_addresses == [("a", 1), ("::1", 2), ("c", 3)]
    assert (
        ApiServer.of(pod("kube-apiserver", "--etcd-servers=https://a:1", "--etcd-servers=$(MORE)")).etcd_servers == []
    )


@pytest.mark.parametrize(
    ("flags", "lease"),
    [
        ([], "kube-system/leases/kube-scheduler"),
        (["--leader-elect=false"], None),
        (["--config=/in/config"], "kube-system/leases/second"),
        (["--config=/in/config", "--leader-elect-resource-name=third"], "kube-system/leases/third"),
        (["--config=/in/absent"], None),
    ],
)
def test_the_schedulers_lease(flags, lease):
    scheduler = Scheduler.of(pod("kube-scheduler", *flags), config({"leaderElection": {"resourceName": "second"}}))
    assert scheduler.lease_path == (lease and f"/apis/coordination.k8s.io/v1/namespaces/{lease}")


def test_a_pod_starts_after_those_that_it_needs():
    assert [start_order(pod(program)) for program in (*COMPONENTS, "haproxy")] == [0, 1, 2, 2, 2]


@pytest.mark.parametrize("junk", [5, [5], [{"name": "other"}], None])
def test_a_kubeconfig_of_any_shape_can_be_asked(junk):
    chosen = {"name": "c", "context": {"cluster": "one", "user": "u"}}
    clusters = [{"name": "two"}, {"name": "one", "cluster": {"server": "s"}}]
    found = current_context({"current-context": "c", "contexts": [chosen], "clusters": clusters, "users": junk})
    assert (found.cluster, found.user) == ((("clusters", 1, "cluster"), {"server": "s"}), None)
