"""What the guard makes of pods that fail, under a real kubelet."""

import pytest

from tests.support import pod, wait_until
from tests.writing.tools import (
    CRASHING,
    ONE,
    TWO,
    apply_on,
    ended,
    has_process,
    kill_terminal,
    listing,
    on_node,
    outcomes,
    restart_command,
    settled_history,
    start_pod,
    state_of,
    terminal,
)

PROBE = "    readinessProbe:\n      httpGet: {host: 127.0.0.1, port: 8080, path: /bin/sh}\n"
SERVING = pod(command="httpd -f -p 8080 -h /") + PROBE
NEVER_READY = pod(command="echo warming up; sleep 1002") + PROBE
ABSENT_PATH = """\
    volumeMounts: [{name: policy, mountPath: /policy}]
  volumes: [{name: policy, hostPath: {path: /no/such/file, type: File}}]
"""
LOST_SERVER = """\
{"apiVersion": "v1", "kind": "Config", "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
 "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:6443"}}]}
"""


def applying(node, text, *arguments, **options):
    (node.folder / "new.yaml").write_text(text)
    return terminal("apply", "-f", node.folder / "new.yaml", "-y", *arguments, node=node, **options)


@pytest.mark.parametrize(
    ("text", "options", "cause", "log"),
    [
        (CRASHING, [], "exited again with code 7", ["the cause"]),
        (TWO.replace("busybox:1", "absent:1"), [], "the image lab.local/absent:1 is not on the node", []),
        (TWO + ABSENT_PATH, ["--force"], "/no/such/file does not exist", []),
        (NEVER_READY, ["--timeout", "5"], "readinessProbe does not pass", ["warming up"]),
    ],
    ids=["crash", "image", "hostPath", "probe"],
)
def test_a_pod_that_fails_is_rolled_back_and_the_cause_is_shown(node, text, options, cause, log):
    start_pod(node)
    if "--force" in options:
        assert apply_on(node, text)["outcome"] == "refused"
    result = apply_on(node, text, *options)
    assert (result["exit"], result["outcome"], result["content"]) == (4, "rolled-back", "previous"), result
    assert (cause in result["message"], result["log"]) == (True, log), result
    assert (listing(node.manifests), has_process(node, "sleep 1001")) == ({"web.yaml": ONE}, True)
    assert outcomes(on_node(node, "history", "web"))[1:] == [("apply", "rolled-back"), ("auto-rollback", "running")]
    assert (state_of(node.manifests) / "history/web.yaml/000002.log").stat().st_mode & 0o777 == 0o600


def test_health_is_only_what_the_pod_itself_answers(node):
    assert apply_on(node, SERVING.replace("name: web", "name: other"))["outcome"] == "healthy"
    result = apply_on(node, NEVER_READY)
    assert (result["outcome"], "port 8080 is held by" in result["message"]) == ("rolled-back", True), result
    assert list(listing(node.manifests)) == ["other.yaml"]


def test_there_is_no_way_back_to_a_failing_revision_or_against_orders(node):
    start_pod(node)
    first = apply_on(node, CRASHING, "--no-rollback")
    second = apply_on(node, CRASHING.replace("exit 7", "exit 8"))
    assert [(result["exit"], result["content"]) for result in (first, second)] == [(5, "new")] * 2
    assert "already failing" in second["message"]
    assert on_node(node, "rollback", "web", "-y")["outcome"] == "running"
    assert listing(node.manifests) == {"web.yaml": ONE}


def test_the_guard_outlives_its_terminal(node):
    start_pod(node)
    with applying(node, NEVER_READY, "--timeout", "8") as child:
        child.expect("the new pod is starting")
        kill_terminal(child)
    assert settled_history(node)[1:] == [("apply", "rolled-back"), ("auto-rollback", "running")]
    assert listing(node.manifests) == {"web.yaml": ONE}


def test_ctrl_c_detaches_and_a_waiting_guard_gives_way_only_to_rollback_or_force(node):
    start_pod(node)
    with applying(node, NEVER_READY, in_shell=True) as child:
        child.expect("the new pod is starting")
        child.sendintr()
        child.expect("pending: detached.*has the new content")
    assert outcomes(on_node(node, "history", "web"))[-1] == ("apply", "pending")

    busy = node.manifestctl("apply", "-f", "-", "-y", input=pod("other"))
    assert (busy.returncode, "web.yaml by root is being verified" in busy.stderr) == (3, True)
    assert on_node(node, "rollback", "web", "-y")["outcome"] == "running"
    assert settled_history(node)[1:] == [("apply", "unknown"), ("rollback", "running")]
    assert listing(node.manifests) == {"web.yaml": ONE}


def test_a_file_that_another_program_has_changed_is_not_rolled_back(node):
    start_pod(node)
    with applying(node, NEVER_READY) as child:
        child.expect("the new pod is starting")
        node.put("web.yaml", TWO)
        assert ended(child) == 3
        assert "has been changed by someone else" in child.before
    assert listing(node.manifests) == {"web.yaml": TWO}


def test_a_kubelet_that_stops_before_the_answer_is_no_change_by_another_program(node):
    start_pod(node)
    with terminal("set", "web", "--env=A=b", node=node) as child:
        child.expect("Go ahead")
        node.call("kubelet", "stop")
        child.sendline("y")
        child.expect("the kubelet is not running, so nothing was verified")
    assert "name: A" in listing(node.manifests)["web.yaml"]


def test_a_kubelet_that_never_heard_from_its_server_is_restarted_only_with_consent(node):
    start_pod(node)
    apply_on(node, CRASHING, "--no-rollback")
    (node.folder / "kubelet/lost.conf").write_text(LOST_SERVER)
    (node.folder / "kubelet/flags").write_text("--kubeconfig=/var/lib/kubelet/lost.conf")
    node.call("kubelet", "restart")
    wait_until(lambda: "web" in node.pods())

    result = on_node(node, "rollback", "web", "-y", *restart_command(node))
    assert (result["exit"], "has not heard from the API server" in result["message"]) == (5, True), result
    assert (listing(node.manifests), has_process(node, "sleep 1001")) == ({"web.yaml": ONE}, False)

    with terminal("rollback", "web", "-y", *restart_command(node), node=node) as child:
        child.expect("Restart the kubelet")
        child.sendline("y")
        assert ended(child) == 0
    assert (listing(node.manifests), has_process(node, "sleep 1001")) == ({"web.yaml": ONE}, True)

    # Now a container runs, and another restart would put the new one beside it.
    result = apply_on(node, TWO, "--restart-kubelet", *restart_command(node))
    assert (result["exit"], has_process(node, "sleep 1002")) == (3, False), result
