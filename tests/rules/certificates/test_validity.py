import codecs
import os
import random
import ssl

import pytest
from cryptography.hazmat.primitives import serialization

from manifestctl.rules.host import MAX_FILE_BYTES
from tests.rules.certificates.pki import API_NAMES, ETCD_NAMES, PEM, KubeadmRoot, Pair, issue, kubeconfig
from tests.rules.control_plane.manifests import kubeadm_pod, with_mount


@pytest.mark.parametrize("release", ["1.29", "1.31", "1.34"])
def test_a_healthy_control_plane_has_no_finding(release, tmp_path):
    assert KubeadmRoot(tmp_path, release).found() == []


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        ((-9, -1), "error certificate-expired"),
        ((1, 99), "error certificate-not-yet-valid"),
        ((-9, 29.9), "warning certificate-expiring"),
        ((-9, 30.1), None),
    ],
)
def test_the_period_of_a_file_and_of_a_kubeconfig(plane, days, expected):
    plane.put_pair("etcd/server", issue("etcd", plane.etcd_ca, ETCD_NAMES, days))
    plane.put("scheduler.conf", kubeconfig(plane.ca, issue("scheduler", plane.ca, days=days)))
    assert plane.found() == ([f"{expected} pki/etcd/server.crt", f"{expected} scheduler.conf"] if expected else [])


def test_an_expired_certificate_is_named_with_its_date_its_line_and_the_command_that_renews_it(plane):
    plane.put("scheduler.conf", kubeconfig(plane.ca, issue("scheduler", plane.ca, days=(-9, -1))))
    [finding] = plane.findings()
    line = (plane.folder / "scheduler.conf").read_text().splitlines()[finding.place.line - 1]
    assert finding.message.startswith("client-certificate-data in /etc/kubernetes/scheduler.conf expired on 20")
    assert "kubeadm certs renew scheduler.conf" in finding.fix
    assert (line.split()[0], finding.place.source) == ("client-certificate-data:", "")


def test_a_bundle_expires_with_its_last_ca(plane):
    old = issue("old", days=(-9, -1)).crt
    plane.put("pki/front-proxy-ca.crt", old + issue("new").crt)
    assert plane.found() == []
    plane.put("pki/front-proxy-ca.crt", old)
    assert plane.found() == ["error certificate-expired pki/front-proxy-ca.crt"] * 2


def test_a_kubeconfig_that_names_files_is_followed_and_only_its_current_user_counts(plane):
    text = kubeconfig(plane.ca, issue("unused", plane.ca, days=(-9, -1))).replace("- name: u\n", "- name: unused\n")
    plane.put(
        "controller-manager.conf", text + "- {name: u, user: {client-certificate: pki/a.crt, client-key: pki/a.key}}\n"
    )
    plane.put_pair("a", issue("a", plane.ca))
    assert plane.found() == []
    plane.put_pair("a", Pair(issue("a", plane.ca, days=(-9, -1)).crt, issue("b").key))
    assert plane.found() == ["error certificate-expired pki/a.crt", "error key-mismatch pki/a.key"]


def test_a_kubeconfig_that_any_pod_mounts_is_checked(plane):
    pod = {**kubeadm_pod("scheduler"), "metadata": {"name": "agent"}}
    pod["spec"] = {"containers": [{"name": "agent", "image": "agent", "volumeMounts": []}], "volumes": []}
    plane.put_pod(with_mount(pod, "/config", {"hostPath": {"path": "/etc/kubernetes/agent.conf", "type": "File"}}))
    plane.put("agent.conf", kubeconfig(plane.ca, issue("agent", plane.ca, days=(-9, -1))))
    assert plane.found() == ["error certificate-expired agent.conf"]


@pytest.mark.parametrize(
    "name", ["apiserver", "apiserver-etcd-client", "apiserver-kubelet-client", "front-proxy-client", "etcd/peer", "ca"]
)
def test_a_key_that_does_not_match(plane, name):
    plane.put(f"pki/{name}.key", issue("other").key)
    assert plane.found() == [f"error key-mismatch pki/{name}.key"]


def test_each_sni_certificate_has_its_own_key(plane):
    flags = [f"+--tls-sni-cert-key=/etc/kubernetes/pki/{name}.crt,/etc/kubernetes/pki/{name}.key" for name in "ab"]
    plane.change("api", *flags)
    plane.put_pair("a", issue("a"))
    plane.put_pair("b", issue("b"))
    assert plane.found() == []
    plane.put("pki/b.key", issue("other").key)
    assert plane.found() == ["error key-mismatch pki/b.key"]


def test_the_signing_key_must_be_among_those_that_verify_tokens(plane):
    plane.put("pki/sa.key", (new := issue("new")).key)
    assert plane.found() == ["error key-mismatch kube-apiserver.yaml"]
    plane.put("pki/new.pem", new.key)
    plane.change("api", "+--service-account-key-file=/etc/kubernetes/pki/new.pem")
    assert plane.found() == []


def test_files_as_people_save_them_are_read_as_go_reads_them(plane):
    pair = issue("kube-apiserver", plane.ca, API_NAMES)
    for content in (pair.crt.replace(b"\n", b"\r\n"), b"subject=a\n" + pair.crt.rstrip(), pair.key + pair.crt):
        plane.put_pair("apiserver", Pair(content, pair.crt + pair.key.replace(b"\n", b"\r\n")))
        assert plane.found() == []
    for content, why in (
        (codecs.BOM_UTF8 + pair.crt, "byte order mark"),
        (ssl.PEM_cert_to_DER_cert(pair.crt.decode()), "DER"),
    ):
        plane.put("pki/apiserver.crt", content)
        [finding] = plane.findings()
        assert (finding.severity, finding.rule, why in finding.message) == ("error", "certificate-unreadable", True)


def test_an_encrypted_key_and_swapped_files_are_named_without_key_material(plane):
    pair = issue("kube-apiserver", plane.ca, API_NAMES)
    key, forms = serialization.load_pem_private_key(pair.key, None), serialization.PrivateFormat
    locked = [
        key.private_bytes(PEM, form, serialization.BestAvailableEncryption(b"x"))
        for form in (forms.PKCS8, forms.TraditionalOpenSSL)
    ]
    cases = [(Pair(pair.crt, one), "is encrypted") for one in locked]
    for files, said in (
        *cases,
        (Pair(pair.key, pair.crt), "no PEM certificate"),
        (Pair(pair.crt, pair.crt), "no PEM private"),
    ):
        plane.put_pair("apiserver", files)
        [finding] = plane.findings()
        assert (finding.severity, said in finding.message) == ("error", True)
        assert pair.key.splitlines()[1][10:30].decode() not in repr(plane.reports())


def _huge(path):
    with open(path, "wb") as file:
        file.truncate(MAX_FILE_BYTES * 100)


@pytest.mark.parametrize("name", ["apiserver.crt", "apiserver.key", "apiserver-etcd-client.key", "etcd/peer.key"])
@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda path: None, "not below the root"),
        (lambda path: path.touch(), "is empty|holds no PEM"),
        (lambda path: path.write_bytes(bytes(range(256))), "holds no PEM"),
        (lambda path: path.write_bytes(b"\n-----BEGIN CERTIFICATE-----" * 50_000), "holds no PEM"),
        (lambda path: path.symlink_to(path.name), "symbolic links"),
        (os.mkfifo, "FIFO"),
        (_huge, "more than 4 MiB"),
    ],
)
def test_bad_input_gets_one_clear_finding(plane, name, make, said):
    (plane.folder / "pki" / name).unlink()
    make(plane.folder / "pki" / name)
    [finding] = plane.findings()
    assert name in finding.message
    assert any(words in finding.message for words in said.split("|"))


def test_a_damaged_certificate_or_key_never_crashes_the_check(plane):
    pair, chance = issue("kube-apiserver", plane.ca, API_NAMES), random.Random(1)
    rules = set()
    for _ in range(30):
        der = bytearray(ssl.PEM_cert_to_DER_cert(pair.crt.decode()))
        der[chance.randrange(len(der))] = chance.randrange(256)
        key = bytearray(pair.key)
        key[chance.randrange(31, 90)] = chance.choice(b"Az0=!")
        plane.put_pair("apiserver", Pair(ssl.DER_cert_to_PEM_cert(bytes(der)).encode(), key))
        rules |= {finding.rule for finding in plane.findings()}
    assert {"certificate-unreadable", "certificate-untrusted"} <= rules


@pytest.mark.parametrize(
    ("name", "content", "rule", "prevents_start"),
    [
        ("apiserver.key", issue("other").key, "key-mismatch", True),
        ("apiserver.key", "text", "certificate-unreadable", True),
        ("etcd/server.crt", "text", "certificate-unreadable", True),
        ("sa.key", issue("other").key, "key-mismatch", False),
    ],
    ids=["another key", "no key", "no certificate", "another signing key"],
)
def test_a_pair_that_cannot_be_loaded_keeps_the_pod_from_starting(plane, name, content, rule, prevents_start):
    plane.put(f"pki/{name}", content)
    assert [(one.rule, one.prevents_start) for one in plane.findings()] == [(rule, prevents_start)]


def test_an_api_server_that_its_only_etcd_refuses_does_not_start(plane):
    plane.put_pair("apiserver-etcd-client", issue("client", plane.ca))
    assert [(one.rule, one.prevents_start) for one in plane.findings()] == [("certificate-untrusted", True)]
