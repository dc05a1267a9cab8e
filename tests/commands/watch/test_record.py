"""`watch --record` keeps what other programs write, and nothing else."""

import os

import pytest

from tests.commands.watch.test_host_files import POLICY
from tests.commands.watch.watcher import Watcher, put, shell
from tests.support import MANIFESTCTL, manifestctl, pod, wait_until
from tests.writing.tools import CRASHING, ONE, THREE, TWO, apply, apply_on, on_node, outcomes, run, start_pod, state_of

# Root writes anywhere, unless it gives up the right to.
UNPRIVILEGED = [*(["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []), *MANIFESTCTL]


def contents(directory, *options):
    revisions = run(directory, "history", "web.yaml", *options)["revisions"]
    return [one["path"] and open(one["path"]).read() for one in revisions]


def test_edits_and_deletions_are_recorded_but_no_stray_and_no_half_of_a_save(directory):
    put(directory, "web.yaml", ONE)
    with Watcher("--dir", directory, "--record") as watcher:
        assert contents(directory) == [ONE]
        shell("sed -i s/1001/1002/ web.yaml; echo junk > notes", directory)
        watcher.expect(change="recorded", file="web.yaml", revision=2)
        with open(directory / "web.yaml", "w") as file:
            file.write(THREE[:-30])
            file.flush()
            # Once a later file is recorded, the half has stood for longer than any file has to.
            put(directory, "later.yaml", pod("later"))
            watcher.expect(change="recorded", file="later.yaml")
            file.write(THREE[-30:])
        watcher.expect(change="recorded", file="web.yaml", revision=3)
        (directory / "web.yaml").unlink()
        assert watcher.stop() == 0
    assert contents(directory) == [ONE, TWO, THREE, None]
    assert sorted(os.listdir(state_of(directory) / "history")) == ["later.yaml", "web.yaml"]
    assert run(directory, "rollback", "web.yaml", "-y")["exit"] == 0
    assert (directory / "web.yaml").read_text() == THREE


def test_our_own_changes_are_not_recorded_twice(directory):
    put(directory, "web.yaml", ONE)
    with Watcher("--dir", directory, "--record") as watcher:
        apply(directory, TWO)
        run(directory, "disable", "web", "-y")
        watcher.stop()
    assert [action for action, _ in outcomes(run(directory, "history", "web.yaml"))] == ["found", "apply", "disable"]


@pytest.mark.parametrize("has_lock", [False, True])
def test_it_writes_only_to_the_state_directory(directory, tmp_path_factory, has_lock):
    state = tmp_path_factory.mktemp("state")
    if has_lock:
        apply(directory, ONE, "--state-dir", state)
    else:
        put(directory, "web.yaml", ONE)
    others = [directory.parent, *directory.parent.rglob("*")]
    for path in others:
        path.chmod(0o500 if path.name != "web.yaml" else 0o600)
    with Watcher("--dir", directory, "--record", "--state-dir", state, program=UNPRIVILEGED) as watcher:
        (directory / "web.yaml").write_text(TWO)
        watcher.expect(change="recorded", revision=2)
    assert contents(directory, "--state-dir", state) == [ONE, TWO]
    assert sorted(directory.parent.rglob("*")) == sorted(others[1:])


def test_a_state_directory_that_cannot_be_used_ends_it_at_once(directory):
    (directory.parent / "file").touch()
    result = manifestctl("watch", "--record", "--dir", directory, "--state-dir", directory.parent / "file")
    assert (result.returncode, result.stdout, "is not a directory" in result.stderr) == (3, "", True)


def test_what_cannot_be_recorded_is_reported_and_the_watch_goes_on(directory):
    put(directory, "web.yaml", ONE)
    with Watcher("--dir", directory, "--record") as watcher:
        shell("rm web.yaml; mkdir web.yaml", directory)
        assert "not a regular file" in watcher.expect(change="not-recorded", severity="warning")["message"]
        put(directory, "db.yaml", pod("db"))
        watcher.expect(change="recorded", file="db.yaml")


@pytest.mark.slow
def test_on_a_node_hand_edits_are_recorded_and_a_rollback_undoes_the_one_that_failed(node):
    mount = "    volumeMounts: [{name: policy, mountPath: /policy.yaml}]\n"
    mount += "  volumes: [{name: policy, hostPath: {path: /etc/kubernetes/policy.yaml, type: File}}]\n"
    (policy := node.folder / "kubernetes/policy.yaml").write_text(POLICY)
    start_pod(node, ONE + mount)

    def history():
        return outcomes(on_node(node, "history", "web"))

    with Watcher("--record", program=node.command(*MANIFESTCTL)) as watcher:
        wait_until(lambda: history() == [("found", "running")], 180)
        assert apply_on(node, TWO + mount)["outcome"] == "running"
        put(policy.parent, policy.name, "edited")
        line = watcher.expect(change="host-file", path="/etc/kubernetes/policy.yaml")
        assert line["takesEffect"] == {"default/web": "next-restart"}
        watcher.expect(change="recorded", revision=3)
        node.put("web.yaml", CRASHING + mount)
        watcher.expect(change="recorded", revision=4)
        assert on_node(node, "rollback", "web", "-y")["outcome"] == "running"
        assert ((node.manifests / "web.yaml").read_text(), policy.read_text()) == (TWO + mount, "edited")
        assert on_node(node, "remove", "web", "-y")["outcome"] == "stopped"
        node.put("later.yaml", pod("later"))
        watcher.expect(change="recorded", file="later.yaml")
    assert [action for action, _ in history()] == ["found", "apply", "found", "found", "rollback", "remove"]
    assert "not-recorded" not in [line["change"] for line in watcher.lines]
