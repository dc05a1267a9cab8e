"""Security contexts that a node cannot meet, by the rules and on a real kubelet."""

import json

import pytest

from manifestctl.checking.hosts import NO_HOST, RootHost
from manifestctl.rules import confinement
from tests.lab import machine
from tests.writing.rehearsal.stage import busybox
from tests.writing.simulation import container, decoded
from tests.writing.tools import apply_on, start_pod

NON_ROOT = {"runAsNonRoot": True}
UNCONFINED, DEFAULT = {"type": "Unconfined"}, {"type": "RuntimeDefault"}
ANNOTATION = "container.apparmor.security.beta.kubernetes.io/main"


def local(name):
    return {"type": "Localhost", "localhostProfile": name}


def with_contexts(shared, own, **fields):
    return decoded(container(securityContext=own, **fields), securityContext=shared)


@pytest.mark.parametrize(
    ("shared", "own", "image_user", "said"),
    [
        (NON_ROOT, {}, 0, "runs as root"),
        ({}, NON_ROOT, "nobody", "only a number"),
        (NON_ROOT | {"runAsUser": 1}, {"runAsUser": 0}, None, "runAsUser is 0"),
        (NON_ROOT, {}, 65532, ""),
        (NON_ROOT, {}, None, ""),
        (NON_ROOT, {"runAsNonRoot": False}, 0, ""),
        ({"runAsUser": 0}, NON_ROOT | {"runAsUser": 1}, "nobody", ""),
    ],
)
def test_users(monkeypatch, shared, own, image_user, said):
    monkeypatch.setattr(NO_HOST, "image_user", lambda _: image_user)
    found = confinement.users(with_contexts(shared, own), NO_HOST)
    assert [(one.prevents_start, said in one.message) for one in found] == [(True, True)] * bool(said)


def test_a_tag_that_is_pulled_anew_may_bring_another_user(monkeypatch):
    monkeypatch.setattr(NO_HOST, "image_user", lambda _: 0)
    (finding,) = confinement.users(with_contexts(NON_ROOT, {}, imagePullPolicy="Always"), NO_HOST)
    assert (finding.severity, finding.prevents_start) == ("warning", False)


@pytest.fixture
def faults(tmp_path):
    def find(pod, apparmor="Y"):
        files = {"/kubelet/seccomp/good": "{}", "/kubelet/seccomp/bad": "a: b"}
        files |= {confinement.APPARMOR_SWITCH: f"{apparmor}\n", confinement.APPARMOR_PROFILES: "web (enforce)\n"}
        for path, text in files.items():
            (file := tmp_path / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        assert not list(confinement.profiles(pod, "/kubelet", NO_HOST))
        return [one.message for one in confinement.profiles(pod, "/kubelet", RootHost(str(tmp_path)))]

    return find


@pytest.mark.parametrize(
    ("shared", "own", "apparmor", "said"),
    [
        ({"seccompProfile": local("absent")}, {}, "Y", "/kubelet/seccomp/absent is absent"),
        ({}, {"seccompProfile": local("bad")}, "Y", "is not JSON"),
        ({"seccompProfile": local("absent")}, {"seccompProfile": local("good")}, "N", ""),
        ({"seccompProfile": local("absent")}, {"privileged": True}, "Y", ""),
        ({"appArmorProfile": local("we")}, {}, "Y", "is not loaded"),
        ({"appArmorProfile": local("absent")}, {"appArmorProfile": local("web")}, "Y", ""),
        ({}, {"appArmorProfile": DEFAULT}, "Y", ""),
        ({}, {"appArmorProfile": DEFAULT}, "N", "is not enabled"),
        ({"appArmorProfile": DEFAULT}, {"appArmorProfile": UNCONFINED}, "N", "is not enabled"),
        ({"appArmorProfile": UNCONFINED}, {}, "N", ""),
    ],
)
def test_profiles(faults, shared, own, apparmor, said):
    assert [said in message for message in faults(with_contexts(shared, own), apparmor)] == [True] * bool(said)


@pytest.mark.parametrize(("text", "count"), [("localhost/web", 0), ("localhost/absent", 1), ("runtime/default", 0)])
def test_an_apparmor_annotation(faults, text, count):
    pod = decoded()
    pod["metadata"]["annotations"] = {ANNOTATION: text}
    assert len(faults(pod)) == count


@pytest.mark.parametrize("release", [machine.NEWEST, pytest.param("1.29.4", marks=pytest.mark.slow)])
def test_what_the_kubelet_would_not_start_is_refused_and_if_forced_is_not_waited_for(start_node, release):
    node = start_node(release)
    start_pod(node)
    script = "trap exit TERM; sleep 1000 & wait"
    armored = busybox(script)
    armored["metadata"]["annotations"] = {ANNOTATION: "localhost/absent"}
    for pod, rule, cause in [
        (busybox(script, securityContext=NON_ROOT), "runs-as-root", "cannot be created"),
        (busybox(script, securityContext={"seccompProfile": local("absent")}), "security-profile", "cannot be created"),
        (armored, "security-profile", "apparmor"),
    ]:
        result = apply_on(node, json.dumps(pod), "--dry-run")
        assert (result["outcome"], rule in result["message"]) == ("refused", True), result
        result = apply_on(node, json.dumps(pod), "--force", "--timeout=40")
        assert (result["outcome"], cause in result["message"].lower()) == ("rolled-back", True), result
        assert not result["message"].startswith("after "), result
