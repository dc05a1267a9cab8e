"""Pods that a real kubelet treats in ways that are easy to misjudge."""

import json

import pytest

from tests.commands.doctor.lines import findings
from tests.support import manifestctl, pod, wait_until
from tests.writing.tools import apply_on, on_node

PORT = "    ports: [{containerPort: 8099}]\n"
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
        mount = (
            "    volumeMounts: [{name: log, mountPath: /log}]\n  volumes: [{name: log, hostPath: {path: /var/log}}]\n"
        )
        return pod("job", command=f"echo {word} >>/log/runs; true") + mount + SIDECAR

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
    expected = {"server": "running", "done": "running", "answered": "running", "asking": "starting", "busy": "starting"}

    def is_as_expected():
        found = {file.removesuffix(".yaml"): one for file, one in status(node).items()}
        is_explained = all("hook of main is still" in (found[name]["reason"] or "") for name in ("asking", "busy"))
        return is_explained and {name: one["state"] for name, one in found.items()} == expected

    wait_until(is_as_expected)


@pytest.mark.slow
def test_doctor_blames_no_editor_for_a_swap_that_rescans_cut_into(start_node):
    node = start_node(rescan="1s")
    node.put("web.yaml", pod().replace("trap exit", "trap 'sleep 5.3; exit'"))
    wait_until(lambda: node.running("web"))
    assert apply_on(node, pod(command="sleep 1001"))["outcome"] == "running"
    assert findings(manifestctl("doctor", "--log", node.log, "-o", "json")) == {}
