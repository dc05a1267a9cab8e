import re

import pytest

from manifestctl.commands.doctor.diagnosis import FAULTS
from manifestctl.commands.doctor.symptoms import SYMPTOMS
from manifestctl.rules.catalog import EXAMPLE, pages
from tests.commands.doctor import lines
from tests.commands.doctor.lines import DIRECTORY, UID, at, diagnoses, sync_loop, verdicts, watch_event

GONE = "open it: no such file or directory"
OLD_POD = f'"etcd-cp1_kube-system({UID})"'
WORDINGS = [
    ("editor-in-directory", f'can\'t process config file "{DIRECTORY}/.etcd.yaml.swp": {GONE}', ".etcd.yaml.swp"),
    ("editor-in-directory", f'can\'t process config file "{DIRECTORY}/.etcd.yaml.swx": not a pod', ".etcd.yaml.swx"),
    ("editor-in-directory", watch_event("4913", GONE), "4913"),
    ("editor-in-directory", watch_event("etcd.yaml~", "couldn't parse as pod"), "etcd.yaml~"),
    ("editor-in-directory", watch_event("sedQw3rTy", "couldn't parse as pod"), "sedQw3rTy"),
    ("manifest-rejected", lines.REJECTED, "etcd.yaml: invalid pod: [no name]"),
    (
        "manifest-rejected",
        f'Can\'t process manifest file "{DIRECTORY}/a.yaml": invalid pod: [x]',
        "a.yaml: invalid pod",
    ),
    (
        "manifest-rejected",
        f'"Could not process manifest file" err=<\n\tone\n\ttwo\n > path="{DIRECTORY}/a"',
        "a: one two",
    ),
    ("manifest-rejected", watch_event("a.yaml", "invalid pod: [x]"), "invalid pod: [x]"),
    ("stale-pod-kept", lines.NOT_DELETED, "etcd-cp1"),
    (
        "stale-pod-kept",
        f"Failed to delete pod {OLD_POD}, err: skipping delete because sources aren't ready yet",
        "etcd-cp1",
    ),
    ("stale-pod-kept", lines.NOT_TERMINATED, UID),
    ("stale-pod-kept", '"SyncLoop (housekeeping, skipped): sources aren\'t ready yet"', "API server"),
    ("api-server-too-old", lines.NO_SELECTOR, "spec.clusterIP"),
    ("api-server-too-old", "failed to list *v1.Service: field label not supported: spec.clusterIP", "spec.clusterIP"),
    ("api-server-too-old", lines.NO_SERVICES, "usual cause"),
    ("stale-kubelet-socket", lines.SOCKET_TAKEN, "kubelet.sock"),
    ("stale-kubelet-socket", "listen unix /d/kubelet.sock: bind: address already in use", "kubelet.sock"),
    ("plugin-socket-slow", lines.NOT_A_SOCKET, "disk.csi.example-reg.sock"),
    ("plugin-socket-slow", "Ignoring non socket file disk-reg.sock", "disk-reg.sock"),
    ("plugin-socket-dead", "RegisterPlugin error -- dial failed at socket /r/disk-reg.sock, err: x", "disk-reg.sock"),
    (
        "host-path-type",
        'for volume "v" pod "etcd-cp1" (UID: "1") : hostPath type check failed: /a is not a file',
        "/a is",
    ),
    ("mirror-pod-refused", f'Failed creating a mirror pod for {OLD_POD}: pods "x" is forbidden: no', "forbidden: no"),
    ("directory-missing", 'Unable to read config path "/m": path does not exist, ignoring', "/m"),
]
HARMLESS = [
    lines.USUAL,
    '"Failed creating a mirror pod" err="pods \\"etcd-cp1\\" already exists" pod="kube-system/etcd-cp1"',
    '"Failed creating a mirror pod" err="dial tcp: connection refused" pod="kube-system/etcd-cp1"',
    '"Failed creating a mirror pod" err="forbidden: no PriorityClass with name system-node-critical" pod="a/b"',
    'failed to list *v1.Service: Get "/services?fieldSelector=spec.clusterIP%21%3DNone": connection refused',
    '"spec.nodeName" is not a known field selector',
    '"Ignoring non socket file" path="README"',
    "listen tcp :10250: bind: Only one usage of each socket address",
    '"command failed" err="unknown flag of another program"',
    '"Error syncing pod" err="\\"StartContainer\\" for \\"a\\" with CrashLoopBackOff" pod="a/b" podUID="0f0e0d0c-0b0a"',
]


@pytest.mark.parametrize(("rule", "text", "named"), WORDINGS)
def test_one_sign_is_a_warning_that_names_its_subject(rule, text, named):
    (found,) = diagnoses(at(0, lines.USUAL), at(1, text), at(2, lines.USUAL))
    assert (found.finding.rule, found.finding.severity, found.finding.place.line) == (rule, "warning", 2)
    assert named in found.finding.message
    assert found.evidence[0].startswith("line 2: E0312 00:00:01")


@pytest.mark.parametrize("text", HARMLESS)
def test_lines_that_only_resemble_a_sign_give_nothing(text):
    assert verdicts(at(0, text), at(30, text)) == []


def test_a_sign_that_goes_on_is_one_error():
    (found,) = diagnoses(
        *(at(second, text) for second in range(900) for text in (lines.NO_SERVICES, lines.NO_SELECTOR))
    )
    assert (found.finding.severity, found.lines, len(found.evidence)) == ("error", 1800, 2)
    assert "spec.clusterIP" in found.finding.message


def test_two_lines_of_one_moment_are_one_occurrence():
    assert verdicts(at(5, lines.SOCKET_TAKEN), at(5, lines.SOCKET_TAKEN)) == [("stale-kubelet-socket", "warning")]
    assert verdicts(at(5, lines.SOCKET_TAKEN), at(15, lines.SOCKET_TAKEN)) == [("stale-kubelet-socket", "error")]


def test_a_fault_that_stopped_being_logged_is_no_error():
    (found,) = diagnoses(at(0, lines.REJECTED), at(20, lines.REJECTED), at(3620, lines.USUAL))
    assert (found.finding.severity, found.cleared) == ("warning", False)
    assert found.finding.message.endswith("(not in the log's last 60 minutes)")


@pytest.mark.parametrize(
    ("symptom", "remedy", "other"),
    [
        (lines.REJECTED, sync_loop("ADD"), sync_loop("ADD", pod="default/web-cp1")),
        (lines.REJECTED, f'SyncLoop (ADD, "file"): {OLD_POD}', sync_loop("ADD", "api")),
        (lines.NOT_DELETED, '"SyncLoop ADD" source="api" pods=[]', sync_loop("ADD")),
        (lines.NO_SELECTOR, '"Caches populated" type="*v1.Service"', "Caches populated for *v1.ServiceAccount"),
        (lines.SOCKET_TAKEN, '"Starting Kubelet Plugin Manager"', '"Started kubelet"'),
    ],
)
def test_only_its_own_remedy_clears_a_sign_and_only_until_it_returns(symptom, remedy, other):
    def severities(*texts):
        return [severity for _, severity in verdicts(*(at(20 * turn, text) for turn, text in enumerate(texts)))]

    assert severities(symptom, symptom, remedy) == ["note"]
    assert severities(symptom, symptom, other) == ["error"]
    assert severities(remedy, symptom) == ["warning"]
    assert severities(symptom, remedy, symptom) == ["warning"]


def test_an_earlier_line_clears_nothing_in_a_log_that_runs_backwards():
    assert verdicts(at(60, lines.REJECTED), at(10, sync_loop("ADD"))) == [("manifest-rejected", "warning")]


def test_a_fault_lasts_across_new_year():
    log = at(86390, lines.REJECTED, day="1231"), at(10, lines.REJECTED, day="0101")
    assert verdicts(*log) == [("manifest-rejected", "error")]


def test_a_burst_is_told_from_an_ordinary_change():
    change = at(0, sync_loop("REMOVE")), at(0, sync_loop("ADD"))
    assert verdicts(*change, at(30, sync_loop("REMOVE")), at(30, sync_loop("ADD"))) == []
    assert verdicts(*change, at(0, sync_loop("REMOVE", pod="default/web-cp1"))) == []
    assert verdicts(*change, at(0, sync_loop("REMOVE"))) == [("editor-in-directory", "warning")]


def test_our_own_swap_is_no_burst():
    first, rescan = at(0, sync_loop("REMOVE")), at(2, sync_loop("ADD"))
    second = [at(5, sync_loop(verb)) for verb in ("REMOVE", "ADD", "REMOVE")]
    assert verdicts(first, rescan, *second) == []
    assert verdicts(first, rescan, *second, *second[1:]) == [("editor-in-directory", "warning")]


@pytest.mark.parametrize("seconds", [(5, 5, 6), (2.5, 3), (12, 12, 13, 15, 15)])
def test_nor_are_its_later_exchanges_whenever_they_come(seconds):
    lines = (at(int(one), sync_loop("REMOVE")).replace(".0", f".{one % 1 * 10:.0f}", 1) for one in (0, *seconds))
    assert verdicts(*lines) == []


def test_advice_names_the_pod():
    error = 'failed to "StartContainer" for "a" with CrashLoopBackOff'
    line = f'"Error syncing pod" err="{error}" pod="a/web-cp1" podUID={UID}'
    assert "manifestctl logs web-cp1 shows" in diagnoses(at(0, line))[0].finding.fix
    assert [rule for rule, fault in FAULTS.items() if "NAME" in fault.fix] == []


def test_unread_services_are_blamed_on_the_server_only_from_1_31():
    def rule(version):
        return verdicts(at(0, f'"Kubelet version" kubeletVersion="{version}"'), at(1, lines.NO_SERVICES))[0][0]

    assert (rule("v1.30.3"), rule("v1.31.0+k3s1")) == ("services-unread", "api-server-too-old")


def test_a_socket_that_was_retried_is_dead_and_not_slow():
    retried = rf'"Failed all attempts to dial the socket" filePath="{lines.WINDOWS_ROOT}\\disk.csi.example-reg.sock"'
    assert verdicts(at(0, retried), at(0, lines.NOT_A_SOCKET)) == [("plugin-socket-dead", "warning")]


def test_endless_subjects_are_bounded_and_all_counted():
    found = diagnoses(*(at(0, lines.REJECTED.replace("etcd", f"pod{number}")) for number in range(1000)))
    assert (len(found), sum(one.lines for one in found)) == (101, 1000)


def test_every_fault_has_a_page_and_every_sign_a_fault():
    assert {symptom.rule for symptom in SYMPTOMS} <= FAULTS.keys() <= pages().keys()


@pytest.mark.parametrize("rule", sorted({symptom.rule for symptom in SYMPTOMS}))
def test_the_examples_of_its_page_are_true(rule):
    blocks = re.findall(EXAMPLE, pages()[rule].body, re.MULTILINE | re.DOTALL)
    logs = {quality: text for language, quality, _, text in blocks if language == "log"}
    assert verdicts(logs["bad"]) == [(rule, "error" if rule == "pod-not-admitted" else "warning")]
    assert verdicts(logs.get("good", "")) in ([], [(rule, "note")])
