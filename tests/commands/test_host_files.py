"""Writing the files that pods read, away from a node: --put, edit, history, diff, rollback and purge."""

import os

import pytest

from tests.support import manifestctl, program
from tests.writing.tools import ONE, TWO, editor, listing, run, state_of

POLICY = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n- level: Metadata\n"
SECRET, OTHER_SECRET = "c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0", "b3RoZXJvdGhlcm90aGVyb3RoZXJvdGhl"
ENCRYPTION = f"""\
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: [secrets]
  providers:
  - aescbc:
      keys:
      - name: key1
        secret: {SECRET}
"""


def key(body):
    return f"-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\n"


@pytest.fixture(autouse=True)
def manifest(directory):
    (directory / "web.yaml").write_text(ONE)
    return directory / "web.yaml"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "etc/new/config.yaml"


def put(directory, path, text):
    return run(directory, "apply", "--put", f"{path}=-", "-y", input=text)


def stored(directory):
    return "".join(file.read_text() for file in state_of(directory).rglob("*") if file.is_file())


def test_set_writes_a_file_and_its_mount_and_one_rollback_undoes_both(directory, manifest, path):
    arguments = ["set", "web", "--put", f"{path}=-", "--mount", path, "-y"]
    result = run(directory, *arguments, input=POLICY)
    assert (result["outcome"], result["files"], path.read_text()) == ("installed", [str(path)], POLICY)
    assert ("type: File" in manifest.read_text(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert run(directory, *arguments, input=POLICY)["outcome"] == "unchanged"
    assert run(directory, "history", "web")["revisions"][-1]["files"] == [str(path)]
    assert "+- level: Metadata" in run(directory, "diff", "web")["diff"]
    assert run(directory, "rollback", "web", "-y")["files"] == [str(path)]
    assert (manifest.read_text(), path.exists()) == (ONE, False)
    run(directory, "rollback", path, "-y")
    assert path.read_text() == POLICY


def test_a_refused_manifest_keeps_its_file_out_too(directory, path):
    (source := directory.parent / "web.yaml").write_text(TWO.replace("name: main", "name: Main"))
    result = run(directory, "apply", "-f", source, "--put", f"{path}=-", "-y", input=POLICY)
    assert (result["outcome"], path.parent.exists()) == ("refused", False)


def test_a_config_that_no_pod_reads_yet_is_checked_by_itself(directory, path):
    result = put(directory, path, POLICY.replace("Metadata", "Metadat"))
    assert (result["exit"], path.exists()) == (1, False)
    assert [(finding["path"], finding["line"]) for finding in result["findings"]] == [(str(path), 4)]


def test_edit_creates_and_changes_a_file_without_a_state_directory_beside_it(directory, path):
    created = run(directory, "edit", path, "-y", env=editor(directory.parent, f"assert not text; save({POLICY!r})"))
    path.chmod(0o640)
    change = editor(directory.parent, "save(text.replace('Metadata', 'Request'))")
    changed = run(directory, "edit", path, "-y", env=change)
    assert [result["outcome"] for result in (created, changed)] == ["installed"] * 2
    assert (path.read_text(), path.stat().st_mode & 0o777) == (POLICY.replace("Metadata", "Request"), 0o640)
    assert [one.name for one in path.parent.parent.rglob("*")] == ["new", "config.yaml"]
    assert listing(directory) == {"web.yaml": ONE}


def test_a_broken_draft_of_a_file_is_kept_and_resumed(directory, path):
    put(directory, path, POLICY)
    slip = editor(directory.parent, "save(text.replace('Metadata', 'Reqest'))")
    assert "draft is kept" in run(directory, "edit", path, "-y", env=slip)["hint"]
    run(directory, "edit", path, "-y", "--resume", env=editor(directory.parent, "save(text.replace('qe', 'que'))"))
    assert "level: Request" in path.read_text()


def test_edit_does_not_start_vi_without_a_terminal(directory):
    reader, writer = os.pipe()
    result = manifestctl("edit", "web", "--dir", directory, env={"EDITOR": program("vim")}, stdin=reader, timeout=100)
    os.close(reader), os.close(writer)
    assert (result.returncode, "there is no terminal" in result.stderr) == (3, True)


@pytest.mark.parametrize(
    ("target", "source", "code", "said"),
    [
        ("relative.yaml", "-", 2, "not an absolute path"),
        ("{top}/manifests/policy.yaml", "-", 2, "takes every file for a pod"),
        ("{top}/.manifestctl/manifests/lock", "-", 2, "in the state directory"),
        ("{top}", "-", 2, "is a directory"),
        ("{top}/a", "{top}/absent", 3, "no such file"),
        ("{top}/a", "{top}/fifo", 3, "is empty"),
        ("{top}/a", "/dev/zero", 3, "10 MiB or more"),
        ("{top}/fifo", "-", 3, "not a regular file"),
        ("{top}/loop", "-", 2, "symbolic links"),
    ],
)
def test_bad_input_to_put_is_named_and_writes_nothing(directory, tmp_path, target, source, code, said):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "loop").symlink_to("loop")
    pair = f"{target}={source}".format(top=tmp_path)
    result = manifestctl("apply", "--put", pair, "-y", "--dir", directory, input=POLICY)
    assert (result.returncode, said in result.stderr) == (code, True), result.stderr
    assert (listing(directory), (tmp_path / "a").exists()) == ({"web.yaml": ONE}, False)


def test_no_output_shows_a_secret_and_purge_deletes_the_old_one(directory, path):
    put(directory, path, ENCRYPTION)
    arguments = ["--put", f"{path}=-", "-y", "--dir", directory]
    shown = manifestctl("apply", *arguments, input=ENCRYPTION.replace(SECRET, OTHER_SECRET)).stdout
    for output in ("text", "json"):
        for command in (["diff"], ["history"], ["rollback", "--dry-run"]):
            shown += manifestctl(*command, path, "--dir", directory, "-o", output).stdout
    assert (SECRET in shown, OTHER_SECRET in shown, "+        secret: <hidden" in shown) == (False, False, True)

    assert run(directory, "purge", path, "--keep", 1)["exit"] == 1
    assert SECRET in stored(directory)
    assert run(directory, "purge", "--keep", 1, "-y")["revisions"] == {str(path): [1]}
    assert (SECRET in stored(directory), OTHER_SECRET in stored(directory)) == (False, True)


def test_a_private_key_is_copied_only_when_it_is_replaced(directory, path):
    put(directory, path, key("FIRSTKEY"))
    assert "FIRSTKEY" not in stored(directory)
    assert "KEY\n" not in put(directory, path, key("SECONDKEY"))["diff"]
    assert ("FIRSTKEY" in stored(directory), "SECONDKEY" in stored(directory)) == (True, False)
    assert run(directory, "history", path)["damaged"] == []
    run(directory, "rollback", path, "-y")
    assert path.read_text() == key("FIRSTKEY")


def test_purge_keeps_the_content_of_a_removed_manifest(directory, manifest):
    run(directory, "apply", "-f", "-", "-y", input=TWO)
    run(directory, "remove", "web", "-y")
    assert run(directory, "purge", "web", "--keep", 1, "-y")["revisions"] == {"web.yaml": [1]}
    run(directory, "rollback", "web", "-y")
    assert manifest.read_text() == TWO


def test_a_snapshot_claims_nothing_away_from_a_node_and_is_no_change_of_ours(directory, manifest):
    (recorded,) = run(directory, "snapshot")["pods"]
    assert (recorded["revision"], recorded["outcome"]) == (1, None)
    assert run(directory, "status")["pods"][0]["lastChange"] is None
    manifest.unlink()
    run(directory, "rollback", "web", "-y")
    assert manifest.read_text() == ONE
