"""Repeating a command finishes its job, under a real kubelet."""

import os

from tests.support import pod, wait_until
from tests.writing.test_files_on_node import SETTINGS, sleepers, start_readers
from tests.writing.test_readers import FOLDER, put, reader
from tests.writing.tools import ONE, apply_on, on_node, start_pod, terminal

# It crashes a little later than a look right after its start would show.
LATE_CRASH = pod().replace(
    "trap exit TERM; sleep 1000 & wait", "trap exit TERM; sleep 3 & wait; echo the cause; exit 7"
)


def kill_the_guard(node, *arguments):
    with terminal(*arguments, "-y", node=node) as child:
        child.expect("the new pod is starting")
        assert on_node(node, *arguments, "-y")["exit"] == 3
        node.run("pkill", "-KILL", "-f", "manifestctl-guard", check=True)
        child.expect("the guard was killed")


def test_after_a_killed_guard_the_same_command_sees_it_through(node):
    start_pod(node)
    (node.folder / "new.yaml").write_text(LATE_CRASH)
    kill_the_guard(node, "apply", "-f", node.folder / "new.yaml")
    result = apply_on(node, LATE_CRASH)
    assert (result["exit"], "the cause" in result["message"]) == (5, True), result
    assert "manifestctl rollback web.yaml" in result["hint"]
    assert on_node(node, "rollback", "web", "-y")["outcome"] == "running"
    assert apply_on(node, ONE)["outcome"] == "unchanged"


def test_a_file_that_is_on_disk_but_not_loaded_restarts_its_pod(node):
    start_readers(node, "web").write_text("2002")
    arguments = "apply", "--put", f"{SETTINGS}=-", "-y"
    result = on_node(node, *arguments, input="2002")
    assert (result["outcome"], sleepers(node)) == ("running", ["2002"]), result
    assert on_node(node, *arguments, input="2002")["outcome"] == "unchanged"


def test_so_does_one_that_was_copied_in_with_an_old_date(node):
    (settings := node.folder / "kubernetes/web/web.conf").parent.mkdir()
    settings.write_text("2001")
    start_pod(node, reader())
    on_node(node, "snapshot")
    settings.write_text("2002")
    os.utime(settings, (0, 0))
    assert (put(node, f"{FOLDER}/web.conf", "2002")["outcome"], sleepers(node)) == ("running", ["2002"])


def test_a_pod_that_still_runs_is_not_called_disabled(node):
    start_pod(node, ONE.replace("trap exit TERM; ", "").replace("spec:", "spec:\n  terminationGracePeriodSeconds: 600"))
    assert on_node(node, "disable", "web", "-y", "--no-wait")["outcome"] == "installed"
    assert on_node(node, "disable", "web", "-y")["exit"] == 3
    node.run("pkill", "-KILL", "-f", "sleep 1001")
    wait_until(lambda: on_node(node, "disable", "web", "-y")["outcome"] == "unchanged")
