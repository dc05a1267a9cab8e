"""Our findings on a kubeadm config equal those on the manifests that real kubeadm writes from it."""

import os
import random
import re
import subprocess

import pytest
import yaml

from manifestctl.checking.directory import check_directory
from tests.lab.machine import NEWEST, RELEASES
from tests.repository.wrappers.samples import POLICY, report
from tests.support import missing, program

pytestmark = pytest.mark.lab
API, MANAGER, SCHEDULER, ETCD = "apiServer", "controllerManager", "scheduler", "etcd"
AUDIT = {"audit-policy-file": "/etc/audit/policy.yaml", "audit-log-path": "/var/log/audit/log"}


def volume(name, path, **more):
    return {"name": name, "hostPath": path, "mountPath": path, **more}


# Flags and volumes, by section.
SETTINGS = {
    API: [
        (AUDIT, []),
        ({"secure-port": "8443"}, []),
        ({"anonymous-auth": "false"}, []),
        ({"audit-log-maxag": "3", "profiling": "", "--v": "2", "feature-gates": "NoSuchGate=true"}, []),
        (AUDIT, [volume("a", "/etc/audit/policy.yaml"), volume("b", "/var/log/audit", readOnly=True)]),
        ({"authorization-mode": "Node,Foo,Webhook"}, []),
        ({"authorization-config": "/etc/kubernetes/pki/authz.yaml"}, []),
        ({}, [volume("k8s-certs", "/other")]),
        (AUDIT, [volume("a", "/etc/audit", pathType="File"), volume("b", "/var/log/audit")]),
        ({"bind-address": "127.0.0.1", "oidc-issuer-url": "https://id.example"}, []),
        ({"enable-admission-plugins": "NodeRestriction, EventRateLimit", "cloud-provider": "external"}, []),
        ({"authorization-mode": "AlwaysAllow"}, []),
        ({}, [volume("Bad_Name", "/a", pathType="file"), volume("same", "/b"), volume("same", "/c")]),
        ({}, []),
    ],
    MANAGER: [
        ({"bind-address": "0.0.0.0", "secure-port": "1234"}, []),
        ({"allocate-node-cidrs": "true"}, []),
        ({"node-cidr-mask-size": "12", "controllers": "*,-nonesuch"}, []),
        ({"cloud-provider": "aws", "cloud-config": "/etc/cloud.conf"}, []),
        ({"flex-volume-plugin-dir": "/opt/flex", "leader-elect-lease-duration": "5s"}, []),
        ({"cluster-signing-kubelet-client-cert-file": "/etc/kubernetes/pki/a.crt"}, []),
    ],
    SCHEDULER: [
        ({"config": "/etc/scheduler.yaml"}, []),
        ({"config": "/etc/scheduler.yaml"}, [volume("config", "/etc/scheduler.yaml", pathType="File")]),
        ({"bind-address": "10.0.0.1", "secure-port": "0"}, []),
        ({"port": "0", "leader-elect": "maybe"}, []),
        ({}, [volume("twice", "/etc/kubernetes/scheduler.conf", pathType="File")]),
    ],
    ETCD: [
        ({"data-dir": "/data"}, []),
        ({"listen-metrics-urls": "https://0.0.0.0:2382,http://10.0.0.1:9"}, []),
        ({"election-timeout": "200", "force-new-cluster": "true"}, []),
        ({"experimental-compact-hash-check-enabled": "true", "quota-backend-bytes": "8Gi"}, []),
        ({"listen-metrics-urls": "http://0.0.0.0:2379"}, []),
        ({"listen-metrics-urls": "http://0.0.0.0:2381", "snapshot-cont": "1"}, []),
        ({"experimental-watch-progress-notify-interval": "9s"}, []),
    ],
}
CLUSTERS = [
    {},
    {"networking": {"podSubnet": "10.244.0.0/16"}},
    {"certificatesDir": "/certs", "networking": {"serviceSubnet": "10.96.0.0/16"}},
    {
        "etcd": {
            "external": {"endpoints": ["https://e:2379"], "caFile": "/e/ca", "certFile": "/e/a/c", "keyFile": "/k/k"}
        }
    },
]
PATCHES = {
    "kube-apiserver+json.yaml": [{"op": "add", "path": "/spec/containers/0/command/-", "value": "--audit-log-maxag=1"}],
    "kube-scheduler.yaml": {
        "spec": {"containers": [{"name": "kube-scheduler", "args": ["--v=x"], "imagePullPolicy": "No"}]}
    },
    "etcd+strategic.yaml": {"spec": {"containers": [{"name": "etcd", "ports": [{"containerPort": 70000}]}]}},
}


def config(release, number):
    """Successive numbers go through every setting."""
    is_new = release >= "1.31" and number % 2 == 0
    choose = random.Random(number)
    cluster = {"kind": "ClusterConfiguration", "kubernetesVersion": f"v{release}"}
    for name, choices in SETTINGS.items():
        flags, volumes = choices[number % len(choices)]
        section = {"extraArgs": flags, **({"extraVolumes": volumes} if volumes else {})}
        if is_new:
            pairs = [*flags.items(), *([("v", "4"), ("v", "2")] if name == SCHEDULER else ())]
            section["extraArgs"] = [{"name": flag, "value": value} for flag, value in pairs]
            section["extraEnvs"] = [{"name": choose.choice(["GOGC", "ETCD_DATA_DIR"]), "value": "1"}]
        cluster[name] = {"local": section} if name == ETCD else section
    return documents(cluster | choose.choice(CLUSTERS), "v1beta4" if is_new else "v1beta3")


def documents(cluster, api, **init):
    init |= {
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": "192.0.2.10", "bindPort": 7443},
        "nodeRegistration": {"name": "node1", "criSocket": "unix:///none"},
    }
    return yaml.safe_dump_all({"apiVersion": f"kubeadm.k8s.io/{api}", **each} for each in (init, cluster))


def written_by_kubeadm(release, text, root):
    """kubeadm runs without a network, and with `root` for its /."""
    paths = [RELEASES / f"{release}{suffix}/bin/kubeadm" for suffix in ("", "-server")]
    if os.geteuid() or not (kubeadm := next(filter(os.path.exists, paths), None)):
        missing(f"needs root and kubeadm {release}")
    (root / "config.yaml").write_text(text)
    for phase in (["control-plane", "all"], ["etcd", "local"]):
        command = [
            program("unshare"),
            "-n",
            kubeadm,
            "--rootfs",
            root,
            "init",
            "phase",
            *phase,
            "--config=/config.yaml",
        ]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
    reports = check_directory(str(root / "etc/kubernetes/manifests"), POLICY)
    return [finding for each in reports for finding in each.findings]


def gist(findings):
    """Two kinds of message are put in the config's own terms."""
    starts = {"flag-dashes": r".*", "invalid-value": r"\S+"}
    return sorted(
        {(each.rule, each.severity, re.sub(f"^{starts.get(each.rule, '')}", "", each.message)) for each in findings}
    )


CASES = [(NEWEST, number) for number in range(5)] + [
    pytest.param(release, number, marks=pytest.mark.slow)
    for release in ("1.29.4", "1.30.3", "1.31.4", "1.32.3", "1.33.4", NEWEST)
    for number in range(5 * (release == NEWEST), len(SETTINGS[API]))
]


@pytest.mark.parametrize(("release", "number"), CASES)
def test_a_config(release, number, tmp_path):
    text = config(release, number)
    real = gist(written_by_kubeadm(release, text, tmp_path))
    assert real
    assert gist(report(text).findings) == real


def test_patches(tmp_path):
    (tmp_path / "patches").mkdir()
    for name, patch in PATCHES.items():
        (tmp_path / "patches" / name).write_text(yaml.safe_dump(patch))
    cluster = {"kind": "ClusterConfiguration", "kubernetesVersion": f"v{NEWEST}"}
    real = written_by_kubeadm(NEWEST, documents(cluster, "v1beta4", patches={"directory": "/patches"}), tmp_path)
    ours = [found for name, patch in PATCHES.items() for found in report(yaml.safe_dump(patch), name, NEWEST).findings]
    assert len(real) == 5
    assert gist(ours) == gist(real)
