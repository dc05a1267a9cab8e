"""Pods that a real kubelet treats in ways that are easy to misjudge."""

import json
import time

import pytest

from tests.commands.doctor.lines import findings
from tests.support import manifestctl, pod, wait_until
from tests.writing.tools import CRASHING, apply_on, on_node

PORT = "    ports: [{containerPort: 8099}]\n"
LOG_MOUNT = """\
    volumeMounts: [{name: log, mountPath: /log}]
  volumes: [{name: log, hostPath: {path: /var/log}}]
"""
SIDECAR = """\
  restartPolicy: Never
  initContainers:
  - name: side
    image: lab.local/busybox:1
    restartPolicy: Always
    command: [sh, -c, "trap 'exit 9' TERM; sleep 99 & wait"]
"""


def status(node):
    return {one["file"]: one for one in json.loads(node.manifestctl("status", "-o", "json").stdout)["pods"]}


@pytest.mark.slow
def test_a_job_with_a_sidecar_runs_again_for_each_command(node):
    def job(word):
        return pod("job", command=f"echo {word} >>/log/runs; true") + LOG_MOUNT + SIDECAR

    results = [apply_on(node, job("one"), "--timeout=40")]
    results.append(on_node(node, "restart", "job", "-y", "--timeout=40"))
    results.append(apply_on(node, job("two"), "--timeout=40"))
    results += [on_node(node, verb, "job", "-y", "--timeout=40") for verb in ("rollback", "disable", "enable")]
    assert [one["outcome"] for one in results] == [*["running"] * 4, "stopped", "running"], results
    assert (node.folder / "log/runs").read_text().split() == ["one", "one", "two", "one", "one"]
    wait_until(lambda: status(node)["job.yaml"]["state"] == "completed")


@pytest.mark.slow
@pytest.mark.parametrize(("release", "swap"), [("1.34.3", "auto"), ("1.29.4", "rename")])
def test_admission(start_node, release, swap):
    node = start_node(release)
    node.put("web.yaml", pod() + PORT)
    wait_until(lambda: node.running("web"))
    renamed = apply_on(node, pod("site") + PORT, "--name=web.yaml", f"--swap={swap}", "--timeout=40")
    assert (renamed["outcome"], node.running("site")) == ("running", True), renamed
    assert apply_on(node, pod("page") + PORT, "--name=web.yaml", "--no-wait")["outcome"] == "installed"
    wait_until(lambda: node.running("page"))
    for extra, cause in [
        ("  nodeSelector: {a: b}\n", "NodeAffinity"),
        ("    resources: {requests: {cpu: 9000}}\n", "cpu"),
    ]:
        result = apply_on(node, pod("other") + extra, "--force", "--timeout=40")
        assert (result["outcome"], result["message"].startswith("the kubelet refuses")) == ("rolled-back", True), result
        assert cause in result["message"]


@pytest.mark.slow
def test_a_post_start_hook_is_seen_through(node):
    def hooked(name, handler, command="sleep 1000"):
        return pod(name, command=command) + f"    lifecycle: {{postStart: {handler}}}\n"

    late = hooked("late", "{exec: {command: [sh, -c, 'sleep 15; echo no luck; exit 1']}}") + "  restartPolicy: Never\n"
    result = apply_on(node, late)
    assert (result["outcome"], "postStart hook of main failed" in result["message"]) == ("rolled-back", True), result

    node.put("server.yaml", pod("server", command="httpd -p 8081 -h /tmp; sleep 1000 | nc -l -p 8082"))
    wait_until(lambda: node.running("server"))
    node.put("done.yaml", hooked("done", "{exec: {command: [sh, -c, 'sleep 999 >/dev/null 2>&1 &']}}"))
    node.put("answered.yaml", hooked("answered", "{httpGet: {host: 127.0.0.1, port: 8081}}"))
    node.put("asking.yaml", hooked("asking", "{httpGet: {host: 127.0.0.1, port: 8082}}"))
    node.put("busy.yaml", hooked("busy", "{exec: {command: [sleep, '999']}}"))
    expected = {"server": "running", "done": "running", "answered": "running", "asking": "running", "busy": "starting"}
    reasons = {"busy": "hook of main is still", "asking": "was not seen", "answered": "was not seen"}

    def is_as_expected():
        found = {file.removesuffix(".yaml"): one for file, one in status(node).items()}
        is_explained = all(words in (found[name]["reason"] or "") for name, words in reasons.items())
        return is_explained and {name: one["state"] for name, one in found.items()} == expected

    wait_until(is_as_expected)


@pytest.mark.slow
def test_doctor_blames_no_editor_for_a_swap_that_rescans_cut_into(start_node):
    node = start_node(rescan="1s")
    node.put("web.yaml", pod().replace("trap exit", "trap 'sleep 5.3; exit'"))
    wait_until(lambda: node.running("web"))
    assert apply_on(node, pod(command="sleep 1001"))["outcome"] == "running"
    assert findings(manifestctl("doctor", "--log", node.log, "-o", "json")) == {}


def crash_loop(node, command, restarts):
    """Starts a pod that runs `command` until /var/log/mended exists, and waits until it has exited that often."""
    node.put("web.yaml", pod(command=f"test -e /log/mended || {{ {command}; }}; sleep 1000") + LOG_MOUNT)

    def is_waiting():
        found = status(node)["web.yaml"]
        return found["restarts"] >= restarts and found["state"] == "crashing"

    wait_until(lambda: is_waiting() or time.sleep(1), 200)
    (node.folder / "log/mended").touch()


@pytest.mark.slow
@pytest.mark.parametrize("release", ["1.29.4", "1.34.3"])
def test_a_restart_does_not_wait_for_the_crash_back_off(start_node, release):
    node = start_node(release)
    crash_loop(node, "exit 1", restarts=4)
    assert "web.yaml is left out: its pod is crashing" in node.manifestctl("restart", "--stale").stdout
    # The back-off is now 80 s or more.
    result = on_node(node, "restart", "web", "-y", "--timeout=40")
    assert result["outcome"] == "running", result


@pytest.mark.slow
def test_a_lost_lease_is_not_held_against_the_manifest(node):
    crash_loop(node, "echo leaderelection lost; exit 1", restarts=3)
    assert "the kubelet restarts it" in status(node)["web.yaml"]["reason"]
    (down,) = (one for one in on_node(node, "doctor")["findings"] if one["rule"] == "pod-down")
    assert (down["severity"], "rollback" in down["fix"]) == ("warning", False)
    assert on_node(node, "snapshot")["pods"][0]["outcome"] is None
    assert apply_on(node, CRASHING)["outcome"] == "rolled-back"


@pytest.mark.slow
def test_a_program_that_ends_well_has_no_fatal_line(node):
    crash_loop(node, "echo goodbye; exit 0", restarts=0)
    assert "goodbye" not in status(node)["web.yaml"]["reason"]
