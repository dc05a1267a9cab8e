"""Changes to a kubeadm node that are modelled on public bug reports. Their expectations are model-labelled."""

import json

import pytest
import yaml

from tests.rules.certificates.pki import API_NAMES, ETCD_NAMES, issue, kubeconfig
from tests.rules.control_plane.manifests import container, kubeadm_pod, with_mount
from tests.support import CASES

INCIDENTS = {case["name"]: case for case in map(json.loads, (CASES / "node-incidents.jsonl").read_text().splitlines())}
EXPECTED = {
    "audit-policy-old-version": "error",
    "encryption-key-not-base64": "error",
    "encryption-key-wrong-length": "error",
    "scheduler-config-no-kubeconfig": "error",
    "authn-anonymous-twice": "error",
    "authn-bad-cel": "error",
    "haproxy-on-6443": "error host-port-clash",
    "authorization-without-node": "warning no-node-authorizer",
    "proxy-without-svc": "warning proxied-webhooks",
    "etcd-server-cert-expired": "error certificate-expired",
    "vip-missing-from-sans": "warning certificate-lacks-address",
    "serving-key-mismatch": "error key-mismatch",
    "node-address-changed": "error address-absent",
    "kube-vip-wrong-interface": "error interface-absent",
    "kube-vip-no-host-alias": "warning kube-vip-access",
    "kube-vip-no-kubeconfig": "error kube-vip-access",
    "kube-vip-services-only-old": "error kube-vip-access",
    "kube-vip-1.2.2-dials-own-address": "error kube-vip-access",
    "etcd-ciphers-without-http2": "error flag-value",
    "etcd-ciphers-inner-quotes": "error",
    "etcd-servers-wrong-port": "error server-mismatch",
    "etcd-no-data-dir": "error etcd-no-data-dir",
}
# These need a running cluster. test_on_control_plane.py has them, but for the one about stored data.
LIVE = {"cluster-cidr-moved", "renewed-cert-not-loaded", "kube-vip-admin-conf-at-init", "encryption-old-key-dropped"}
VIP = "192.0.2.100"


def stage(plane, case):
    if case["name"] != "vip-missing-from-sans":
        plane.put_pair("apiserver", issue("kube-apiserver", plane.ca, [*API_NAMES, VIP]))
    if case["name"] == "etcd-server-cert-expired":
        plane.put_pair("etcd/server", issue("node1", plane.etcd_ca, ETCD_NAMES, (-9, -1)))
    if case["name"] == "kube-vip-1.2.2-dials-own-address":
        plane.put("admin.conf", kubeconfig(plane.ca, issue("admin", plane.ca), f"https://{VIP}:6443"))
    if case["name"] == "node-address-changed":
        plane.host.has = {"192.0.2.20"}
    for path, text in case.get("files", {}).items():
        plane.put(path.removeprefix("/etc/kubernetes/"), text)
    if "component" in case:
        pod = kubeadm_pod(case["component"], *(f"!{name}" for name in case.get("unset", ())), *case.get("set", ()))
        container(pod)["env"] = [{"name": name, "value": value} for name, value in case.get("env", {}).items()]
        plane.put_pod(with_mount(pod, "/etc/kubernetes/extra"))


@pytest.mark.parametrize("name", sorted(INCIDENTS.keys() - LIVE))
def test_the_incident_is_caught_and_its_culprit_named(plane, name):
    stage(plane, INCIDENTS[name])
    caught = [one for one in plane.findings() if f"{one.severity} {one.rule}".startswith(EXPECTED[name])]
    shown = " ".join(f"{one.path} {one.message} {one.fix} {one.place and one.place.source}" for one in caught)
    assert INCIDENTS[name]["culprit"] in shown, plane.findings()


def test_a_right_kube_vip_has_no_finding(plane):
    stage(plane, INCIDENTS["kube-vip-admin-conf-at-init"])
    assert plane.found() == []


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("kube-vip-services-only-old", "v0.4.4", "v0.5.0", []),
        # In v0.3.3's source, only `manager` reads the service account.
        ("kube-vip-services-only-old", "v0.4.4\n    args: [manager]", "v0.3.3\n    args: [start]", []),
        ("kube-vip-1.2.2-dials-own-address", "v1.2.2", "v1.2.3", []),
        ("kube-vip-1.2.2-dials-own-address", "name: port,", "name: kubernetes_addr,", []),
        ("kube-vip-1.2.2-dials-own-address", "name: cp_enable,", "name: vip_ddns,", ["warning"]),
    ],
)
def test_kube_vip_with_one_setting_changed(plane, name, old, new, expected):
    case = INCIDENTS[name]
    stage(plane, case | {"files": {path: text.replace(old, new) for path, text in case["files"].items()}})
    assert [one.severity for one in plane.findings() if one.rule == "kube-vip-access"] == expected


def test_clients_that_know_the_virtual_address_by_name_need_only_the_name(plane):
    stage(plane, INCIDENTS["vip-missing-from-sans"])
    plane.put("admin.conf", kubeconfig(plane.ca, issue("admin", plane.ca), "https://api.example:6443"))
    plane.put_pair("apiserver", issue("kube-apiserver", plane.ca, [*API_NAMES, "api.example"]))
    assert plane.found() == []


@pytest.mark.parametrize(
    ("name", "variable", "value"),
    [
        ("kube-vip-wrong-interface", "vip_interface", "eth0"),
        ("kube-vip-wrong-interface", "vip_wireguard", "true"),
        ("kube-vip-no-host-alias", "kubernetes_addr", "https://127.0.0.1:6443"),
        ("kube-vip-no-host-alias", "cp_detect", "true"),
        ("kube-vip-no-kubeconfig", "k8s_config_file", "/elsewhere"),
    ],
)
def test_other_settings_of_kube_vip_make_up_for_it(plane, name, variable, value):
    stage(plane, INCIDENTS[name])
    pod = yaml.safe_load((plane.folder / "manifests/kube-vip.yaml").read_text())
    kept = [entry for entry in container(pod)["env"] if entry["name"] != variable]
    container(pod)["env"] = [*kept, {"name": variable, "value": value}]
    plane.put_pod(pod)
    assert plane.found() == []
