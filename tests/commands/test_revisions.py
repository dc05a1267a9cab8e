"""history, diff, rollback, disable, enable, remove and tidy, away from a node."""

import os

import pytest

from manifestctl.store.revisions import History
from manifestctl.store.state import Store
from tests.support import CASES, manifestctl, pod
from tests.writing.tools import ONE, REJECTED, THREE, TWO, apply, listing, run, state_of


@pytest.fixture(autouse=True)
def manifest(directory):
    (directory / "web.yaml").write_text(ONE)
    return directory / "web.yaml"


def test_history_says_who_and_why_and_keeps_what_others_wrote(directory, manifest):
    run(directory, "apply", "-f", "-", "-y", "-m", "slower \x1b[2J", input=TWO, env={"SUDO_USER": "ops"})
    manifest.write_text(THREE)
    assert run(directory, "history", "web")["current"] is None
    apply(directory, ONE)

    history = run(directory, "history", "web")
    assert [revision["action"] for revision in history["revisions"]] == ["found", "apply", "found", "apply"]
    assert [History(Store(directory), "web.yaml").path(n).read_text() for n in (1, 2, 3, 4)] == [ONE, TWO, THREE, ONE]
    assert (history["revisions"][1]["user"] == "ops") == (os.geteuid() == 0)
    assert "installed  slower \\x1b[2J" in manifestctl("history", "web", "--dir", directory).stdout


def test_looking_back_creates_nothing(directory):
    assert "no revisions yet" in manifestctl("history", "web", "--dir", directory).stdout
    for command in ("diff", "rollback"):
        assert "no earlier revision" in manifestctl(command, "web", "--dir", directory).stderr
    assert not state_of(directory).parent.exists()


def test_diff_shows_the_last_change_whoever_made_it(directory, manifest):
    def changed(*arguments):
        lines = run(directory, "diff", "web", *arguments)["diff"].splitlines()[2:]
        return [line[0] + line.split()[-3] for line in lines if line[0] in "+-"]

    apply(directory, TWO)
    assert changed() == ["-1001", "+1002"]
    manifest.write_text(THREE)
    assert changed() == ["-1002", "+1003"]
    assert changed("--from", "1") == ["-1001", "+1003"]
    assert changed("--to", "2") == ["-1001", "+1002"]
    assert manifestctl("diff", "web", "--from", "9", "--dir", directory).returncode == 2


def test_rollback_passes_over_what_failed_or_was_broken(directory, manifest):
    apply(directory, TWO)
    history = History(Store(directory), "web.yaml")
    history.close(history.latest(), "failed", "it crashed")
    manifest.write_text(REJECTED)
    apply(directory, THREE)
    run(directory, "rollback", "web", "-y")
    assert manifest.read_text() == ONE
    run(directory, "rollback", "web", "-y", "--to", "2")
    assert manifest.read_text() == TWO


@pytest.mark.parametrize("harm", ["remove", "disable", "unlink", "garble"])
def test_rollback_brings_back_a_file_that_is_gone_or_garbled(directory, manifest, harm):
    apply(directory, TWO)
    if harm in ("remove", "disable"):
        assert run(directory, harm, "web", "-y")["effects"] == [{"action": "stop", "pod": "default/web"}]
        assert listing(directory) == {}
        assert run(directory, harm, "web", "-y")["outcome"] == "unchanged"
    else:
        manifest.unlink() if harm == "unlink" else manifest.write_bytes(b"\0\xff")
    assert run(directory, "rollback", "web", "-y")["outcome"] == "installed"
    assert listing(directory) == {"web.yaml": TWO}
    assert list(state_of(directory).glob("disabled/*")) == []


def test_enable_never_overwrites_a_newer_file(directory, manifest):
    run(directory, "disable", "web", "-y")
    manifest.write_text(TWO)
    assert "another web.yaml" in manifestctl("enable", "web", "-y", "--dir", directory).stderr
    assert (manifest.read_text(), (state_of(directory) / "disabled/web.yaml").read_text()) == (TWO, ONE)


def test_restart_needs_a_kubelet(directory):
    result = manifestctl("restart", "web", "-y", "--dir", directory)
    assert (result.returncode, "no running kubelet" in result.stderr) == (3, True)


def test_tidy_takes_only_strays_and_keeps_them(directory):
    strays = {"web.yaml~": TWO, "web.yaml.bak": THREE, "0web.yaml": ONE, "web.yaml.swp": "junk", "4913": ""}
    others = {"db.yaml.orig": pod("db"), "broken.yaml": "a: [", "README": "notes", "etcd-backup.yaml": "b: ["}
    for name, text in {**strays, **others}.items():
        (directory / name).write_text(text)
    assert run(directory, "tidy", "--dry-run")["changed"]
    assert len(listing(directory)) == 10

    result = run(directory, "tidy", "-y")
    assert listing(directory) == {"web.yaml": ONE, **others}
    assert {entry["file"] for entry in result["left"]} == set(others)
    assert {name: (state_of(directory) / "history" / name / "000001.yaml").read_text() for name in strays} == strays
    assert run(directory, "tidy", "-y")["outcome"] == "unchanged"


def test_taking_out_a_copy_is_no_edit_that_an_upgrade_would_undo(directory):
    for name in ("etcd.yaml", "etcd.yaml.bak"):
        (directory / name).write_text((CASES / "kubeadm/1.34/etcd.yaml").read_text())
    result = manifestctl("tidy", "--dir", directory, "--dry-run")
    assert ("restart kube-system/etcd" in result.stdout, "kubeadm" in result.stdout) == (True, False)


def test_tidy_shows_how_the_manifest_differs_from_the_stray_that_runs(directory):
    (directory / "web.yaml.bak").write_text(TWO)
    (change,) = run(directory, "tidy")["changes"]
    assert change["outcome"] == "refused"
    assert "-    - trap exit TERM; sleep 1002 & wait\n+    - trap exit TERM; sleep 1001 & wait\n" in change["diff"]
    run(directory, "tidy", "--keep-running", "-y")
    assert listing(directory) == {"web.yaml": TWO}
