import socket

import pexpect
import pytest

from manifestctl.commands.doctor import node
from manifestctl.node import sockets
from manifestctl.store.revisions import History, Revision
from manifestctl.store.state import Store
from tests.commands.doctor.lines import findings
from tests.support import manifestctl, pod, program, wait_until


@pytest.fixture
def bind(tmp_path, monkeypatch):
    """Makes a socket below a kubelet's root directory, however long the path."""
    made = []

    def make(name):
        path = tmp_path / ("root" * 30) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        made.append(socket.socket(socket.AF_UNIX))
        with monkeypatch.context() as inside:
            inside.chdir(path.parent)
            made[-1].bind(path.name)
        return made[-1]

    make.root = tmp_path / ("root" * 30)
    yield make
    for one in made:
        one.close()


def test_a_socket_without_a_listener_is_named(bind, directory):
    bind("device-plugins/kubelet.sock").close()
    bind("pod-resources/kubelet.sock").listen()
    bind("plugins_registry/dead-reg.sock").close()
    bind("plugins_registry/deep/live-reg.sock").listen()
    found = findings(manifestctl("doctor", "--dir", directory, "--root-dir", bind.root, "-o", "json"))
    assert {rule: finding["path"] for rule, finding in found.items()} == {
        "stale-kubelet-socket": f"{bind.root}/device-plugins/kubelet.sock",
        "plugin-socket-dead": f"{bind.root}/plugins_registry/dead-reg.sock",
    }


def test_a_socket_on_linux_is_no_windows_incident(bind, directory):
    bind("device-plugins/kubelet.sock").close()
    bind("plugins_registry/dead-reg.sock").close()
    text = manifestctl("doctor", "--dir", directory, "--root-dir", bind.root).stdout.replace(str(bind.root.parent), "")
    assert [word for word in ("Windows", "releases:", "kubernetes#") if word in text] == []
    assert text.endswith("2 warnings.\n")


def test_a_plugin_that_listens_late_is_slow_and_not_dead(bind, monkeypatch):
    late = bind("plugins_registry/late-reg.sock")
    # It begins to listen during the first pause, however loaded the machine is.
    monkeypatch.setattr(sockets.time, "sleep", lambda _: late.listen())
    monkeypatch.setattr(node, "DIAL_SECONDS", 600)
    assert [one.finding.rule for one in node.sockets(str(bind.root))] == ["plugin-socket-slow"]


def test_a_plugin_that_accepts_nothing_is_slow(bind, monkeypatch):
    bind("busy.sock").listen(0)
    monkeypatch.chdir(bind.root)
    with socket.socket(socket.AF_UNIX) as waiting:
        waiting.connect("busy.sock")
        assert [one.outcome for one in sockets.dial(["busy.sock", "absent.sock"], 0.2)] == ["slow", "gone"]


def test_a_live_editor_is_told_from_a_dead_one(directory):
    def editor():
        return findings(manifestctl("doctor", "--dir", directory, "-o", "json"))["editor-in-directory"]

    (directory / "web.yaml").write_text(pod())
    vim = pexpect.spawn(program("vim"), ["-N", "-u", "NONE", "-i", "NONE", str(directory / "web.yaml")])
    try:
        vim.expect("hostNetwork", timeout=60)
        wait_until((directory / ".web.yaml.swp").exists)
        found = editor()
        assert (found["severity"], f"(pid {vim.pid})" in found["evidence"][0]) == ("warning", True)
    finally:
        vim.kill(9)
        vim.wait()
    assert editor()["severity"] == "note"


def test_a_backup_is_an_editors_file_and_a_duplicate_and_nothing_is_changed(directory):
    for name in ("web.yaml", "web.yaml~"):
        (directory / name).write_text(pod())
    result = manifestctl("doctor", "--dir", directory, "-o", "json")
    assert (result.returncode, list(findings(result))) == (1, ["duplicate-pod", "editor-in-directory"])
    assert sorted(path.name for path in directory.parent.rglob("*")) == ["manifests", "web.yaml", "web.yaml~"]


def test_a_change_whose_guard_has_died_is_named(directory):
    store = Store(str(directory))
    store.prepare()
    History(store, "web.yaml").add(Revision(0, "2026-03-12T02:10:00Z", "edit", "ada", outcome="pending"), b"")
    found = findings(manifestctl("doctor", "--dir", directory, "-o", "json"))
    assert found["unfinished-change"]["evidence"] == ["revision 1, edit by ada at 2026-03-12T02:10:00Z"]


def test_without_a_node_or_a_directory_it_points_to_logs(tmp_path):
    result = manifestctl("doctor", "--dir", tmp_path / "none")
    assert (result.returncode, "--log" in result.stderr) == (3, True)
