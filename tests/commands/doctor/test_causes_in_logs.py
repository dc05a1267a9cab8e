"""Each cause in a log is given once. The logs of tests/cases/logs are composed, and their answers model-labelled."""

import json

import pytest

from tests.commands.doctor import lines
from tests.commands.doctor.lines import UID, at, diagnoses, verdicts
from tests.support import CASES, manifestctl

EXPIRED = '"The currently active client certificate has expired, but the server is not responsive."'
NO_BOOTSTRAP = (
    '"command failed" err="failed to run Kubelet: unable to load bootstrap kubeconfig: stat /b: no such file"'
)


def back_off(program):
    error = f'failed to "StartContainer" for "{program}" with CrashLoopBackOff'
    return f'"Error syncing pod" err="{error}" pod="kube-system/{program}-cp1" podUID={UID}'


def refused(pod, uid=""):
    return f'"Pod admission denied" podUID="{uid}" pod="{pod}" reason="OutOfcpu" message="too little cpu"'


@pytest.mark.parametrize(
    ("name", "rule", "words", "effect"),
    [
        ("kubelet-conf-expired", "kubelet-certificate-expired", "is rightly absent", "the kubelet failed to start"),
        ("kubelet-cert-expired-running", "kubelet-certificate-expired", "`kubeadm certs renew` does not cover", None),
        ("static-pod-not-admitted", "pod-not-admitted", "does not try a pod again", None),
        ("control-plane-crash-loop", "pod-down", "manifestctl logs etcd-node1", "a container of kube-apiserver-node1"),
    ],
)
def test_each_log_has_one_error(name, rule, words, effect):
    result = manifestctl("doctor", "--log", CASES / f"logs/{name}.log")
    first, *others, last = result.stdout.splitlines()
    assert (result.returncode, f" error[{rule}]: " in first, last.endswith(": 1 error.")) == (1, True, True)
    assert (words in result.stdout, "releases:" in result.stdout) == (True, False)
    assert [effect in line for line in others if line.startswith("  effects:")] == [True] * bool(effect)


def test_json_keeps_the_effect_and_so_does_a_silenced_cause():
    log = CASES / "logs/kubelet-conf-expired.log"
    found = json.loads(manifestctl("doctor", "--log", log, "-o", "json").stdout)["findings"]
    assert [(one["rule"], one["causedBy"]) for one in found] == [
        ("kubelet-certificate-expired", None),
        ("kubelet-down", "kubelet-certificate-expired"),
    ]
    result = manifestctl("doctor", "--log", log, "--ignore", "kubelet-certificate-expired")
    assert (result.returncode, "error[kubelet-down]" in result.stdout) == (1, True)


def test_a_crash_loop_is_an_error_only_while_it_lasts():
    loop = [at(second, back_off("etcd")) for second in range(0, 200, 15)]
    assert verdicts(*loop) == [("pod-down", "error")]
    assert verdicts(*loop[:5]) == verdicts(*loop, at(330, lines.USUAL)) == [("pod-down", "warning")]


def test_a_pod_that_has_come_back_is_no_cause():
    etcd = [at(second, back_off("etcd")) for second in (0, 200)]
    others = [at(second, back_off(name)) for second in (400, 600) for name in ("kube-apiserver", "kube-scheduler")]
    server, scheduler, member = diagnoses(*etcd, *others)
    assert (server.caused_by, scheduler.caused_by, member.caused_by) == (None, server.finding, None)


def test_only_a_static_pods_refusal_counts():
    assert verdicts(at(0, refused("shop/web-cp1", UID))) == [("pod-not-admitted", "error")]
    for pod in ("shop/web-x7", "kube-system/kube-proxy-x7", "tenant/kube-apiserver-x7"):
        assert verdicts(at(0, refused(pod, "0f0e0d0c-0b0a"))) == []


def test_a_refusal_ends_when_the_pods_volumes_are_set_up():
    pod = "kube-system/etcd-cp1"
    mount = f'"operationExecutor.VerifyControllerAttachedVolume started for volume \\"a\\"" pod="{pod}"'
    assert verdicts(at(0, refused(pod)), at(3600, lines.USUAL)) == [("pod-not-admitted", "error")]
    assert verdicts(at(0, refused(pod)), at(3600, mount)) == [("pod-not-admitted", "note")]


def test_an_expired_certificate_explains_only_the_want_of_a_bootstrap_file():
    other = '"command failed" err="failed to run Kubelet: swap is on"'
    log = [at(second, text) for second in (0, 10) for text in (EXPIRED, NO_BOOTSTRAP)]
    down = diagnoses(*log, at(20, other))[1]
    assert (down.finding.message.endswith("swap is on"), down.caused_by) == (True, None)


def test_a_windows_incident_is_named_only_in_a_log_from_windows():
    (windows,) = diagnoses(at(0, lines.SOCKET_TAKEN))
    (linux,) = diagnoses(at(0, "listen unix /d/kubelet.sock: bind: address already in use"))
    assert (windows.fault.issue, linux.fault.issue, "Windows" in str(linux.fault)) == (126965, 0, False)
