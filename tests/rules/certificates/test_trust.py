import pytest

from tests.rules.certificates.pki import ADDRESS, API_NAMES, CLIENT, ETCD_NAMES, SERVER, Pair, issue, kubeconfig

API_UNTRUSTED = ["error certificate-untrusted kube-apiserver.yaml"]


@pytest.mark.parametrize(
    "changes",
    [
        ["--etcd-cafile=/etc/kubernetes/pki/ca.crt"],
        [
            "--etcd-certfile=/etc/kubernetes/pki/apiserver-kubelet-client.crt",
            "--etcd-keyfile=/etc/kubernetes/pki/apiserver-kubelet-client.key",
        ],
    ],
)
def test_the_api_server_and_etcd_must_trust_each_other(plane, changes):
    plane.change("api", *changes)
    assert plane.found() == API_UNTRUSTED


def test_a_ca_of_the_same_name_is_not_the_same_ca(plane):
    plane.put_pair("apiserver-etcd-client", issue("client", issue("etcd-ca")))
    assert plane.found() == API_UNTRUSTED


def test_a_certificate_must_be_issued_for_its_use(plane):
    plane.put_pair("apiserver-etcd-client", issue("client", plane.etcd_ca, usages=[SERVER]))
    assert plane.found() == API_UNTRUSTED
    assert "clientAuth" in plane.findings()[0].message


def test_a_chain_needs_its_intermediate_in_the_file_or_in_the_bundle(plane):
    middle = issue("middle", plane.etcd_ca, is_ca=True)
    leaf = issue("client", middle, usages=[CLIENT])
    plane.put_pair("apiserver-etcd-client", leaf)
    assert plane.found() == API_UNTRUSTED
    plane.put_pair("apiserver-etcd-client", Pair(leaf.crt + middle.crt, leaf.key))
    assert plane.found() == []
    plane.put_pair("apiserver-etcd-client", leaf)
    plane.put("pki/etcd/ca.crt", middle.crt + plane.etcd_ca.crt)
    assert plane.found() == []


def test_a_kubeconfig_of_another_cluster_is_untrusted_only_if_it_leads_to_this_server(plane):
    other = issue("kubernetes")
    for ca, user in ((other, plane.ca), (plane.ca, other)):
        plane.put("scheduler.conf", kubeconfig(ca, issue("scheduler", user)))
        assert plane.found() == ["error certificate-untrusted kube-scheduler.yaml"]
    plane.put("scheduler.conf", kubeconfig(other, issue("scheduler", other), "https://other.example:6443"))
    assert plane.found() == []


def test_a_serving_certificate_without_the_nodes_address(plane):
    plane.put_pair("apiserver", issue("kube-apiserver", plane.ca, API_NAMES[:-1]))
    assert plane.found() == [
        f"{severity} certificate-lacks-address pki/apiserver.crt" for severity in ("error", "warning")
    ]
    assert all(f"does not list {ADDRESS}" in finding.message for finding in plane.findings())


@pytest.mark.parametrize(
    ("name", "hosts", "severity", "lacking"),
    [
        ("etcd/server", [ADDRESS, "localhost"], "error", "127.0.0.1"),
        ("etcd/server", ETCD_NAMES[:-1], "warning", ADDRESS),
        ("etcd/peer", ETCD_NAMES[:-1], "warning", ADDRESS),
        ("apiserver", [ADDRESS], "warning", "10.96.0.1"),
    ],
)
def test_other_addresses_that_clients_use(plane, name, hosts, severity, lacking):
    plane.put_pair(name, issue("server", plane.ca if name == "apiserver" else plane.etcd_ca, hosts))
    assert plane.found() == [f"{severity} certificate-lacks-address pki/{name}.crt"]
    assert f"does not list {lacking}," in plane.findings()[0].message


@pytest.mark.parametrize("program", ["manager", "scheduler"])
def test_the_host_of_master_takes_the_place_of_the_kubeconfigs(plane, program):
    plane.change(program, "--master=https://127.0.0.1:6443")
    assert plane.found() == ["error certificate-lacks-address pki/apiserver.crt"]
    assert "does not list 127.0.0.1, which --master uses" in plane.findings()[0].message
    for harmless in (f"https://{ADDRESS}:6443", "https://elsewhere.example:6443", ""):
        plane.change(program, f"--master={harmless}")
        assert plane.found() == []


def test_master_is_verified_by_the_kubeconfigs_server_name(plane):
    plane.change("scheduler", "--master=https://127.0.0.1:6443")
    plane.put("scheduler.conf", kubeconfig(plane.ca, issue("s", plane.ca), **{"tls-server-name": "kubernetes"}))
    assert plane.found() == []


def test_clients_that_use_a_name_need_only_that_name(plane):
    plane.put("admin.conf", kubeconfig(plane.ca, issue("admin", plane.ca), "https://API.example.com:6443"))
    assert plane.found() == ["warning certificate-lacks-address pki/apiserver.crt"]
    plane.put_pair("apiserver", issue("kube-apiserver", plane.ca, ["*.example.com", "10.96.0.1"]))
    for name in ("scheduler", "controller-manager"):
        settings = {"tls-server-name": "api.example.com"}
        plane.put(f"{name}.conf", kubeconfig(plane.ca, issue(name, plane.ca), "https://127.0.0.1:6443", **settings))
    assert plane.found() == []


def test_with_sni_another_certificate_may_serve_the_address(plane):
    plane.put_pair("apiserver", issue("kube-apiserver", plane.ca, ["10.96.0.1"]))
    plane.put_pair("sni", issue("sni", plane.ca, [ADDRESS]))
    plane.change("api", f"--tls-sni-cert-key=/etc/kubernetes/pki/sni.crt,/etc/kubernetes/pki/sni.key:{ADDRESS}")
    assert plane.found() == []


def test_a_peer_certificate_from_another_ca(plane):
    plane.put_pair("etcd/peer", issue("node1", plane.ca, ETCD_NAMES))
    assert plane.found() == ["warning certificate-untrusted etcd.yaml"]
