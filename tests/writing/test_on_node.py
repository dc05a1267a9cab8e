"""Changes under a real kubelet."""

import itertools
import json
import subprocess
import sys
import time

import pytest

from tests.support import ROOT, pod, program, wait_until
from tests.writing.faults import NOT_REACHED
from tests.writing.tools import (
    ONE,
    REJECTED,
    TWO,
    apply_on,
    editor,
    ended,
    has_process,
    listing,
    on_node,
    start_pod,
    terminal,
)

REPLACED = ["REMOVE default/web", "ADD default/web"]
EDITORS = {
    "vim": ("-u NONE -i NONE", ":%s/1001/1002/\r:wq\r"),
    "vim with backups": ("-u NONE -i NONE -c 'set nocp backup'", ":%s/1001/1002/\r:wq\r"),
    "nano": ("--ignorercfiles", "\x1c1001\r1002\rA\x0f\r\x18"),
}


def after_rescan(node):
    """Returns as a rescan ends. Only a rescan reads through a link, and it complains of a broken file."""
    link = node.manifests / "zz-marker"
    (node.folder / "kubernetes/marker").write_text("not a pod")
    link.symlink_to("../marker")
    wait_until(lambda: "zz-marker" in node.log.read_text())
    marker = "Could not process manifest file"
    before = node.log.read_text().count(marker)
    wait_until(lambda: node.log.read_text().count(marker) > before)
    link.unlink()


@pytest.mark.parametrize("name", [pytest.param("vim", marks=pytest.mark.slow), "vim with backups", "nano"])
def test_a_real_editor_replaces_the_pod_with_one_remove_and_one_add(node, name):
    options, keys = EDITORS[name]
    start_pod(node)
    with terminal("edit", "web", env={"EDITOR": f"{program(name.split()[0])} {options}"}, node=node) as child:
        child.expect("hostNetwork")
        child.send(keys)
        child.expect("The kubelet will restart default/web.*expected outage.*Go ahead")
        # A rescan in the two seconds of the swap would announce the old pod once more.
        after_rescan(node)
        child.sendline("y")
        assert ended(child) == 0
        assert "running: " in child.before
    assert node.operations() == ["ADD default/web", *REPLACED]
    assert listing(node.manifests) == {"web.yaml": TWO}
    assert has_process(node, "sleep 1002")


def test_a_comment_restarts_nothing_and_a_broken_edit_never_arrives(start_node):
    node = start_node(rescan="2s")
    start_pod(node)
    commented = on_node(node, "edit", "web", "-y", env=editor(node.folder, "save('# why\\n' + text)"))
    broken = on_node(node, "edit", "web", "-y", env=editor(node.folder, f"save({REJECTED!r})"))
    assert (commented["outcome"], broken["outcome"]) == ("installed", "refused")
    after_rescan(node)
    assert node.operations() == ["ADD default/web"]
    assert listing(node.manifests) == {"web.yaml": "# why\n" + ONE}


@pytest.mark.parametrize(
    "how", ["link", "fixed uid", "slow stop", pytest.param("--swap=rename", marks=pytest.mark.slow)]
)
def test_every_kind_of_swap_ends_in_the_new_pod(node, how):
    old, new = ONE, TWO
    if how == "fixed uid":
        old, new = (text.replace("metadata:", "metadata:\n  uid: fixed") for text in (old, new))
    if how == "slow stop":
        old = old.replace("trap exit", "trap 'sleep 7; exit'")
    if how == "link":
        (node.folder / "kubernetes/real.yaml").write_text(old)
        (node.manifests / "web.yaml").symlink_to("../real.yaml")
        wait_until(lambda: node.running("web"))
    else:
        start_pod(node, old)
    assert apply_on(node, new, *[how] * how.startswith("--"))["outcome"] == "running"
    assert (has_process(node, "sleep 1001"), has_process(node, "sleep 1002")) == (False, True)
    assert (node.manifests / "web.yaml").is_symlink() == (how == "link")
    if how in ("--swap=rename", "link"):
        assert node.operations() == ["ADD default/web", *REPLACED]


def test_restart_disable_and_enable_are_each_proven(node):
    def pids():
        return node.run("pgrep", "-fx", "sleep 1001").stdout.split()

    start_pod(node)
    first = pids()
    assert on_node(node, "restart", "web-node1", "-y")["outcome"] == "running"
    assert len(pids()) == 1
    assert pids() != first
    assert on_node(node, "disable", "web", "-y")["outcome"] == "stopped"
    assert (pids(), listing(node.manifests)) == ([], {})
    assert on_node(node, "enable", "web", "-y")["outcome"] == "running"
    assert (len(pids()), listing(node.manifests)) == (1, {"web.yaml": ONE})


def test_tidy_takes_losing_duplicates_without_the_pod_noticing(start_node):
    node = start_node(rescan="1h")
    for name, text in [("web.yaml~", TWO), ("web.yaml~", REJECTED), ("0web.yaml", TWO), ("web.yaml", ONE)]:
        count = node.log.stat().st_size
        node.put(name, text)
        wait_until(lambda count=count: node.log.stat().st_size > count)
        time.sleep(0.5)
    wait_until(lambda: has_process(node, "sleep 1001"))
    before = len(node.operations())
    assert on_node(node, "tidy", "-y")["exit"] == 0
    wait_until(lambda: len(node.operations()) >= before + 4)
    assert {operation.split()[1] for operation in node.operations()[before:]} == {"default/manifestctl-decoy"}
    assert (listing(node.manifests), has_process(node, "sleep 1001")) == ({"web.yaml": ONE}, True)


@pytest.mark.parametrize(
    ("options", "text", "command"),
    [pytest.param((), ONE, "sleep 1001", marks=pytest.mark.slow), (("--keep-running",), TWO, "sleep 1002")],
    ids=["manifest", "keep running"],
)
def test_tidy_hands_over_from_a_stray_that_runs(node, options, text, command):
    node.put("web.yaml.bak", TWO)
    node.put("web.yaml", ONE)
    node.put("web.yaml.bak", TWO)
    wait_until(lambda: has_process(node, "sleep 1002"))
    assert on_node(node, "tidy", "-y", *options)["outcome"] == "running"
    assert (listing(node.manifests), has_process(node, command)) == ({"web.yaml": text}, True)


def test_a_rescan_finishes_a_swap_whose_writer_and_guard_were_killed(node):
    start_pod(node, ONE.replace("trap exit", "trap 'sleep 8; exit'"))
    (node.folder / "new.yaml").write_text(TWO)
    with terminal("apply", "-f", node.folder / "new.yaml", "-y", node=node) as child:
        child.expect("waiting for the old pod to stop")
        guard = json.loads((node.manifests.parent / ".manifestctl/manifests/guards/web.yaml").read_text())["pid"]
        node.run("kill", "-KILL", guard)
        assert ended(child) == 3
    wait_until(lambda: has_process(node, "sleep 1002"))
    assert on_node(node, "history", "web")["revisions"][-1]["outcome"] == "unknown"
    assert apply_on(node, "# a comment\n" + TWO)["outcome"] == "installed"


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["KILL", "EIO"])
@pytest.mark.parametrize("first", [1, 2], ids=["odd steps", "even steps"])
def test_a_fault_at_any_step_of_a_live_swap_ends_in_a_running_pod(start_node, fault, first):
    node = start_node(rescan="5s")
    start_pod(node, pod(command="sleep 2000"))
    claims = node.manifests.parent / ".manifestctl/manifests/guards"
    for step in itertools.count(first, 2):
        operations = node.operations()
        old, new = (node.manifests / "web.yaml").read_text(), pod(command=f"sleep {2000 + step}")
        arguments = ["-m", "tests.writing.faults", step, fault, "apply", "-f", "-", "-y"]
        result = node.run(sys.executable, *arguments, input=new, env={"PYTHONPATH": str(ROOT), "PATH": "/usr/bin:/bin"})
        assert "Traceback" not in result.stderr, result.stderr
        wait_until(lambda: not claims.exists() or node.run("pgrep", "-f", "manifestctl-guar[d]").returncode)
        (text,) = listing(node.manifests).values()
        assert text in (old, new)
        wait_until(lambda text=text: has_process(node, f"sleep {text.split()[-3]}"))
        if result.returncode == NOT_REACHED:
            break
        if text == old and node.operations() != operations:
            # A fresh pod also spares the next step the back-off of one that has been restarted again and again.
            assert apply_on(node, new)["outcome"] == "running"
    assert step > 50


def test_with_the_kubelet_down_the_change_is_written_and_nothing_is_claimed(node):
    start_pod(node)
    node.call("kubelet", "stop")
    result = apply_on(node, TWO)
    assert (result["exit"], result["outcome"]) == (3, "unknown")
    assert "kubelet-down" in [finding["rule"] for finding in result["findings"]]
    assert listing(node.manifests) == {"web.yaml": TWO}


def test_pull_fetches_the_image_before_anything_is_written(node):
    start_pod(node)
    command = node.command(sys.executable, ROOT / "tests/writing/registry.py", node.folder / "image.tar", 5000)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as registry:
        try:
            assert registry.stdout.readline() == b"ready\n"
            absent, served = (ONE.replace("lab.local/busybox:1", f"127.0.0.1:5000/other:{tag}") for tag in (2, 1))
            result = apply_on(node, absent, "--pull")
            assert (result["outcome"], "could not be pulled" in result["message"]) == ("refused", True)
            assert listing(node.manifests) == {"web.yaml": ONE}
            result = apply_on(node, served, "--pull")
            assert (result["outcome"], result["findings"]) == ("running", [])
        finally:
            registry.kill()
