"""Control-plane pods that pass their probes and do not work. The tests share one control plane."""

import json
import threading
import time
from contextlib import contextmanager
from datetime import datetime, timezone

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from tests.lab import machine
from tests.lab.control_plane import ADDRESS, is_ready, kubectl, with_flag
from tests.node.kube_api.api_server import issue, pem
from tests.support import missing, wait_until
from tests.writing.tools import apply_on, on_node

pytestmark = [pytest.mark.slow, pytest.mark.lab]
MANAGER, SERVER, SCHEDULER = "kube-controller-manager", "kube-apiserver", "kube-scheduler"


@pytest.fixture(scope="module")
def control_plane():
    if reason := machine.unavailable():
        missing(reason)
    with machine.started() as node:
        node.call("control-plane")
        yield node, {file.name: file.read_text() for file in node.manifests.iterdir()}


@pytest.fixture
def plane(control_plane):
    node, manifests = control_plane
    for name, text in manifests.items():
        if not (node.manifests / name).exists() or (node.manifests / name).read_text() != text:
            node.put(name, text)
    node.wait_until_well()
    return node


def status(node):
    time.sleep(1)
    pods = json.loads(node.manifestctl("status", "-o", "json").stdout)["pods"]
    return {one["pod"].removeprefix("kube-system/"): one for one in pods}


def doctor(node):
    result = node.manifestctl("doctor", "-o", "json")
    return result.returncode, json.loads(result.stdout)["findings"]


def change(node, name, *flags):
    """Skips the checks beforehand, which would spare the guard these changes."""
    return on_node(node, "set", name, *(f"--flag={flag}" for flag in flags), "-y", "--force", "--no-rehearse")


def serving_pair(node, **fields):
    pki = node.folder / "kubernetes/pki"
    certificate = x509.load_pem_x509_certificate((pki / "ca.crt").read_bytes())
    key = load_pem_private_key((pki / "ca.key").read_bytes(), None)
    return pem(issue(SERVER, (certificate, key), **fields))


@contextmanager
def another_leader(node):
    done, lease = threading.Event(), ("-n", "kube-system", "lease", SCHEDULER)

    def renew():
        while not done.wait(2):
            now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            spec = {"holderIdentity": "node2_1", "renewTime": now, "leaseDurationSeconds": 120}
            kubectl(node, "patch", *lease, "--type=merge", "-p", json.dumps({"spec": spec}))

    thread = threading.Thread(target=renew)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        kubectl(node, "delete", *lease)


def test_a_controller_manager_that_crashes_once_it_leads(plane):
    good = change(plane, MANAGER, "allocate-node-cidrs=true", "cluster-cidr=10.244.0.0/16")
    assert good["outcome"] == "healthy", good
    wait_until(lambda: "10.244.0.0/24" in kubectl(plane, "get", "node", "node1", "-o", "json").stdout)
    bad = change(plane, MANAGER, "cluster-cidr=10.99.0.0/16")
    assert (bad["outcome"], "10.244.0.0/24" in bad["message"]) == ("rolled-back", True), bad


def test_a_scheduler_on_standby(plane):
    with another_leader(plane):
        result = change(plane, SCHEDULER, "v=1")
        assert (result["outcome"], "only on standby, as node2" in result["message"]) == ("healthy", True), result
        assert status(plane)[SCHEDULER]["reason"] == "it is on standby, as node2 leads"


def test_a_manifest_that_was_deleted(plane):
    (plane.manifests / f"{MANAGER}.yaml").unlink()
    assert (status(plane)[MANAGER]["state"], plane.manifestctl("status").returncode) == ("missing", 1)
    code, found = doctor(plane)
    assert (code, found[0]["rule"]) == (1, "component-missing")


@pytest.mark.parametrize(
    ("fields", "cause"), [({"hosts": [ADDRESS], "days": -1}, "expired"), ({"hosts": ["node1"]}, ADDRESS)]
)
def test_status_with_a_certificate_that_no_client_accepts(plane, fields, cause):
    files = [plane.folder / f"kubernetes/pki/apiserver.{kind}" for kind in ("crt", "key")]
    before = [file.read_bytes() for file in files]
    try:
        for file, content in zip(files, serving_pair(plane, **fields), strict=True):
            file.write_bytes(content)
        wait_until(lambda: cause in (status(plane)[SERVER]["reason"] or "").partition("not accepted")[2], 90)
        assert (status(plane)[SERVER]["state"], doctor(plane)[0]) == ("unhealthy", 1)
    finally:
        for file, content in zip(files, before, strict=True):
            file.write_bytes(content)


def test_a_change_to_a_certificate_that_lacks_the_address(plane):
    for kind, content in zip(("crt", "key"), serving_pair(plane, hosts=["node1"]), strict=True):
        (plane.folder / f"kubernetes/pki/other.{kind}").write_bytes(content)
    flags = "tls-cert-file=/etc/kubernetes/pki/other.crt", "tls-private-key-file=/etc/kubernetes/pki/other.key"
    result = change(plane, SERVER, *flags)
    assert (result["outcome"], ADDRESS in result["message"]) == ("rolled-back", True), result


def test_doctor_fails_while_the_api_server_is_not_ready(plane):
    plane.run("pkill", "-STOP", "-x", "etcd", check=True)
    try:
        wait_until(lambda: not is_ready(plane))
        wait_until(lambda: status(plane)[SERVER]["state"] != "healthy")
        assert doctor(plane)[0] == 1
    finally:
        plane.run("pkill", "-CONT", "-x", "etcd")


def test_a_restart_into_a_missing_file_is_refused(plane):
    file, process = plane.folder / "kubernetes/pki/sa.key", plane.run("pgrep", "-f", f"^{MANAGER}").stdout
    moved = file.rename(file.with_suffix(".moved"))
    try:
        assert "sa.key" in status(plane)[MANAGER]["reason"]
        for option in ("--dry-run", "-y"):
            result = on_node(plane, "restart", MANAGER, option)
            assert (result["exit"], "flag-file-missing" in result["message"]) == (1, True), result
    finally:
        moved.rename(file)
    assert plane.run("pgrep", "-f", f"^{MANAGER}", check=True).stdout == process


def test_etcd_is_named_as_the_cause(plane):
    on_node(plane, "snapshot")
    result = apply_on(plane, with_flag(plane, "etcd", "--no-such-flag"), "--force", "--no-rehearse", "--no-wait")
    assert result["outcome"] == "installed"

    def is_explained():
        found = status(plane)
        causes = {name: one.get("causedBy") for name, one in found.items() if name != "etcd"}
        is_named = (found["etcd"]["reason"] or "").endswith("not defined: -no-such-flag")
        return is_named and causes == dict.fromkeys((SERVER, MANAGER, SCHEDULER), "kube-system/etcd")

    wait_until(is_explained, 240)
    code, found = doctor(plane)
    down = [one for one in found if one["rule"] == "pod-down"]
    assert (code, "manifestctl logs etcd.yaml" in down[0]["fix"]) == (1, True)
    assert [one["message"].endswith("because kube-system/etcd is down") for one in down] == [False, True, True, True]

    plane.put(f"{SERVER}.yaml", with_flag(plane, SERVER, "--v=1"))
    assert "127.0.0.1:2379 does not answer" in plane.manifestctl("rollback", SERVER, "--dry-run").stdout
