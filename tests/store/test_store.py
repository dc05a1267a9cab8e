"""What a write keeps, what it refuses, and how it copes with the file system."""

import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from manifestctl.store import lock
from manifestctl.store.revisions import KEPT, History, Revision
from manifestctl.store.state import Store
from tests.support import MANIFESTCTL, ROOT, manifestctl, missing, program, wait_until
from tests.writing.tools import ONE, TWO, apply, listing, state_of

NOBODY = 65534


@pytest.fixture(autouse=True)
def manifest(directory):
    (directory / "web.yaml").write_text(ONE)
    return directory / "web.yaml"


@pytest.fixture
def root():
    if os.geteuid() != 0:
        missing("needs root")


def try_apply(directory, *arguments):
    return manifestctl("apply", "-f", "-", "-y", "--dir", directory, *arguments, input=TWO)


def with_mounts(script, directory):
    """Runs `script` with mounts of its own, then applies TWO and lists the directory."""
    command = shlex.join([*MANIFESTCTL, "apply", "-f", "-", "-y", "--dir", str(directory)])
    whole = f"{script} && {{ {command}; echo exit $?; ls -A {directory}; cat {directory}/web.yaml; }} 2>&1"
    return subprocess.run(["unshare", "-m", "sh", "-c", whole], input=TWO, capture_output=True, text=True).stdout


def test_owner_mode_acl_and_label_are_carried_over(root, directory, manifest):
    os.chown(manifest, 12, 34)
    manifest.chmod(0o640)
    subprocess.run([program("setfacl"), "-m", "u:56:r", manifest], check=True)
    os.setxattr(manifest, "security.selinux", b"system_u:object_r:kubernetes_file_t:s0\0")

    def traits():
        status = manifest.stat()
        attributes = {name: os.getxattr(manifest, name) for name in os.listxattr(manifest)}
        return status.st_uid, status.st_gid, status.st_mode, attributes

    before = traits()
    apply(directory, TWO)
    assert (manifest.read_text(), traits()) == (TWO, before)
    for command in ("disable", "enable"):
        assert manifestctl(command, "web", "-y", "--dir", directory).returncode == 0
    assert traits() == before


def test_an_inherited_acl_does_not_reach_the_manifest(directory, manifest):
    subprocess.run([program("setfacl"), "-dm", "u:56:rwx", directory.parent], check=True)
    assert apply(directory, TWO)["exit"] == 0
    assert "system.posix_acl_access" not in os.listxattr(manifest)


def test_a_link_stays_a_link(directory, manifest, tmp_path):
    manifest.rename(tmp_path / "real.yaml")
    manifest.symlink_to("../real.yaml")
    apply(directory, TWO)
    for command in ("disable", "enable"):
        manifestctl(command, "web", "-y", "--dir", directory)
    assert (os.readlink(manifest), (tmp_path / "real.yaml").read_text()) == ("../real.yaml", TWO)


def test_a_directory_that_is_its_own_mount_is_staged_under_a_dot_name(root, directory, manifest):
    before = manifest.stat().st_ino
    output = with_mounts(f"mount --bind {directory} {directory}", directory)
    assert "staged under a dot name" in output
    assert output.endswith(f"exit 0\nweb.yaml\n{TWO}")
    assert manifest.stat().st_ino != before


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("mount --bind -o ro {0}/manifests {0}/manifests", "read-only file system"),
        ("mount --bind -o ro {0} {0}", "read-only file system"),
        ("mount --bind {0}/manifests/web.yaml {0}/manifests/web.yaml", "busy"),
        ("cd {0}; mount -t tmpfs -o size=64k x {0}; cp -r manifests {0}; ! cat /dev/zero >{0}/fill", "no space left"),
    ],
    ids=["read-only directory", "read-only disk", "file is a mount", "full disk"],
)
def test_a_disk_that_refuses_gives_one_message_and_an_untouched_manifest(root, directory, script, cause):
    output = with_mounts(script.format(directory.parent), directory)
    (message,) = [line for line in output.splitlines() if line.startswith("manifestctl:")]
    assert cause in message
    assert "untouched" in message or "nothing was changed" in message
    assert output.endswith(f"exit 3\nweb.yaml\n{ONE}")


def test_all_state_is_private_whatever_the_umask(directory):
    manifestctl("apply", "-f", "-", "-y", "--dir", directory, input=TWO, umask=0)
    manifestctl("disable", "web", "-y", "--dir", directory, umask=0)
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in state_of(directory).parent.rglob("*")}
    assert modes == {(True, 0o700), (False, 0o600)}
    assert (state_of(directory) / ".gitignore").read_text() == "*\n"


@pytest.mark.parametrize("level", [".manifestctl", ".manifestctl/manifests", "moved"])
@pytest.mark.parametrize("fault", ["belongs to another user", "can be written by other users", "is a symbolic link"])
def test_a_state_directory_that_others_control_is_refused(request, directory, tmp_path, level, fault):
    (folder := tmp_path / level).mkdir(parents=True)
    if "belongs" in fault:
        request.getfixturevalue("root")
        os.chown(folder, NOBODY, NOBODY)
    elif "written" in fault:
        folder.chmod(0o770)
    else:
        folder.symlink_to(folder.rename(tmp_path / "elsewhere"))
    result = try_apply(directory, "--state-dir", tmp_path / "moved")
    assert (result.returncode, f"{folder} {fault}" in result.stderr) == (3, True)
    assert (listing(directory), os.listdir(folder)) == ({"web.yaml": ONE}, [])


@pytest.mark.parametrize(("mode", "text"), [(0o600, TWO), (0o000, ONE)], ids=["readable", "unreadable"])
def test_a_user_needs_nothing_but_a_directory_of_their_own(root, mode, text):
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        (directory := Path(name, "manifests")).mkdir()
        for path, content in {directory / "web.yaml": ONE, Path(name, "new.yaml"): TWO}.items():
            path.write_text(content)
        for path in (directory, *Path(name).rglob("*.yaml")):
            os.chown(path, NOBODY, NOBODY)
        (directory / "web.yaml").chmod(mode)
        # Root's run loads every module, which the user may not be able to read.
        script = f"""
import os, sys
from tests.writing.faults import run_with_fault
arguments = ["apply", "-f", "{name}/new.yaml", "-y", "--dir"]
os.mkdir("{name}/warm"); run_with_fault(10**9, "KILL", [*arguments, "{name}/warm"])
os.setgid({NOBODY}); os.setuid({NOBODY})
run_with_fault(10**9, "KILL", [*arguments, "{directory}"])"""
        result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)
        assert (directory / "web.yaml").read_text() == text, result.stderr
        assert ("permission denied" in result.stderr) == (text == ONE)
        assert (directory / ".manifestctl/history").exists() == (text == TWO)


def test_state_dir_moves_what_is_stored_but_not_the_lock(directory, tmp_path):
    (tmp_path / "link").symlink_to(directory)
    apply(tmp_path / "link", TWO, "--state-dir", tmp_path / "moved")
    assert (tmp_path / "moved/history/web.yaml/000001.yaml").read_text() == ONE
    assert {"lock", "history"} & set(os.listdir(state_of(directory))) == {"lock"}


def test_a_state_dir_serves_one_directory_and_a_folder_in_use_keeps_its_mode(directory, tmp_path):
    (shared := tmp_path / "lib").mkdir()
    (shared / "dpkg").touch()
    shared.chmod(0o755)
    apply(directory, TWO, "--state-dir", shared)
    assert [path.stat().st_mode & 0o777 for path in (shared, shared / "history")] == [0o755, 0o700]
    (other := tmp_path / "other").mkdir()
    assert f"is that of {directory}" in try_apply(other, "--state-dir", shared).stderr


def test_a_busy_lock_names_its_holder(directory, monkeypatch):
    monkeypatch.setattr(lock, "PATIENCE_SECONDS", 0)
    holder = rf"locked by \S+ \(pid {os.getpid()}, edit etcd.yaml"
    with lock.locked(Store(directory), "edit etcd.yaml"), pytest.raises(lock.Busy, match=holder):
        lock.locked(Store(directory), "apply web.yaml").__enter__()


def test_a_guard_waits_for_the_lock_however_long_it_is_held(directory, monkeypatch):
    def wait_for_it():
        with lock.locked(Store(directory), "guard", is_patient=True):
            return "got it"

    looks = []
    monkeypatch.setattr(lock, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(lock, "_holder", lambda _: looks.append(None) or "the same")
    with ThreadPoolExecutor() as pool, lock.locked(Store(directory), "snapshot"):
        guard = pool.submit(wait_for_it)
        wait_until(lambda: len(looks) > 2 or guard.done())
    assert guard.result() == "got it"


def test_the_history_is_bounded_but_keeps_its_baseline_and_the_last_that_worked(directory):
    (store := Store(directory)).prepare()
    history = History(store, "web.yaml")
    for number in range(1, KEPT + 11):
        history.add(Revision(0, "", "apply", outcome="healthy" if number < 6 else "failed"), b"%d" % number)
    apply(directory, TWO)
    assert [revision.number for revision in history.revisions()] == [1, 5, *range(13, KEPT + 13)]
    assert len(os.listdir(history.folder)) == 2 * (KEPT + 2)


def test_a_later_format_is_left_alone_and_a_damaged_revision_is_never_installed(directory):
    apply(directory, TWO)
    folder = state_of(directory) / "history/web.yaml"
    (folder / "000001.yaml").write_text(ONE[:-9])
    assert "damaged" in manifestctl("rollback", "web", "-y", "--to", "1", "--dir", directory).stderr
    (folder / "000002.json").write_text('{"version": 2}')
    assert "is in format 2" in manifestctl("remove", "web", "-y", "--dir", directory).stderr
    assert listing(directory) == {"web.yaml": TWO}
