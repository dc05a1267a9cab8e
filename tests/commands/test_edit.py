import sys

import pytest

from tests.support import CASES, manifestctl, pod, program
from tests.writing.tools import ONE, REJECTED, THREE, TWO, editor, ended, listing, run, state_of, terminal


@pytest.fixture(autouse=True)
def manifest(directory):
    (directory / "web.yaml").write_text(ONE)
    return directory / "web.yaml"


@pytest.fixture
def edit(directory, tmp_path):
    def edit(code, *arguments, name="web"):
        return manifestctl("edit", name, "-y", "--dir", directory, *arguments, env=editor(tmp_path, code))

    return edit


def vim():
    """It names no file when it opens one, since a long path would make it wait for Enter."""
    return {"EDITOR": f"{program('vim')} -u NONE -i NONE --cmd 'set shortmess+=Ft'"}


def drafts(directory):
    return [path.read_text() for path in state_of(directory).glob("drafts/*/web.yaml")]


def test_the_draft_is_private_and_outside_the_directory_and_goes_once_installed(edit, directory):
    code = f"""
assert os.listdir({str(directory)!r}) == ["web.yaml"] and path.name == "web.yaml"
assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
save({TWO!r})"""
    assert edit(code).returncode == 0
    assert (listing(directory), drafts(directory)) == ({"web.yaml": TWO}, [])


@pytest.mark.parametrize("code", ["pass", "save('')", "save(' \\n')", "path.unlink()"])
def test_an_unchanged_or_emptied_draft_cancels(edit, directory, code):
    result = edit(code)
    assert (result.returncode, result.stdout.partition(":")[0]) == (0, "unchanged")
    assert (listing(directory), drafts(directory)) == ({"web.yaml": ONE}, [])


@pytest.mark.parametrize(
    ("text", "ending", "code"),
    [
        (REJECTED, "", 1),
        (TWO, "sys.exit(1)", 3),
        (TWO, "os.kill(os.getppid(), signal.SIGHUP); time.sleep(200)", 130),
        (TWO, "os.kill(os.getppid(), signal.SIGTERM); time.sleep(200)", 130),
        (TWO, "os.kill(os.getppid(), signal.SIGKILL)", -9),
    ],
    ids=["refusal", "failing editor", "SIGHUP", "SIGTERM", "SIGKILL"],
)
def test_the_draft_survives_and_is_offered_back(edit, directory, tmp_path, text, ending, code):
    assert edit(f"save({text!r}); {ending}").returncode == code
    assert (listing(directory), drafts(directory)) == ({"web.yaml": ONE}, [text])

    env = editor(tmp_path, f"assert text == {text!r}; save({THREE!r})")
    with terminal("edit", "web", "-y", "--dir", directory, env=env) as child:
        child.expect(r"Go on with that draft\? \[Y/n\]")
        child.sendline("")
        assert ended(child) == 0
    assert (listing(directory), drafts(directory)) == ({"web.yaml": THREE}, [])


def test_without_a_terminal_an_earlier_draft_is_used_only_on_request(edit, directory):
    edit(f"save({TWO!r}); sys.exit(1)")
    assert "--resume" in edit(f"assert text == {ONE!r}").stdout
    assert edit("pass", "--resume").returncode == 0
    assert listing(directory) == {"web.yaml": TWO}


def test_a_change_made_meanwhile_is_never_undone_unseen(edit, directory, manifest):
    result = edit(f"save({TWO!r}); open({str(manifest)!r}, 'w').write({THREE!r})")
    assert result.returncode == 1
    assert "changed by someone else" in result.stderr
    assert "your draft is kept" in result.stderr
    assert edit("pass", "--resume").returncode == 1
    assert (listing(directory), drafts(directory)) == ({"web.yaml": THREE}, [TWO])


def test_real_vim_is_reopened_at_the_faulty_line(directory):
    env = vim()
    with terminal("edit", "web", "--dir", directory, env=env) as child:
        child.expect("hostNetwork")
        child.send(":%s/name: main/name: Main/\r:wq\r")
        child.expect(r"web.yaml:9:11: error.*Edit again at line 9\?")
        assert listing(directory) == {"web.yaml": ONE}
        child.sendline("")
        child.expect("hostNetwork")
        child.send(":s/Main/other/\r:wq\r")
        child.expect(r"\+  - name: other.*Go ahead")
        child.sendline("y")
        assert ended(child) == 0
    assert listing(directory) == {"web.yaml": ONE.replace("main", "other")}


def test_a_broken_file_is_opened_at_its_fault(directory, manifest):
    manifest.write_text(ONE.replace("name: main", "name: Main"))
    with terminal("edit", "web", "-y", "--dir", directory, env=vim()) as child:
        child.expect("rejects web.yaml as it is, at line 9.*hostNetwork")
        child.send(":s/Main/main/\r:wq\r")
        assert ended(child) == 0
    assert listing(directory) == {"web.yaml": ONE}


def test_a_flag_that_the_program_refuses_is_opened_at_its_line_and_not_forgotten(directory):
    text = (CASES / "kubeadm/1.34/kube-scheduler.yaml").read_text().replace("--leader-elect=", "--leader-elekt=")
    (directory / "kube-scheduler.yaml").write_text(text)
    line = text.partition("--leader-elekt")[0].count("\n") + 1
    env = vim()
    with terminal("edit", "kube-scheduler", "-y", "--dir", directory, env=env) as child:
        child.expect(f"has an error, at line {line}.*apiVersion")
        child.send(":q\r")
        child.expect("unchanged.*the error is still there.*--leader-elekt")
    with terminal("edit", "kube-scheduler", "-y", "--dir", directory, env=env) as child:
        child.expect("apiVersion")
        child.send(":s/elekt/elect/\r:wq\r")
        assert ended(child) == 0
    assert "elekt" not in (directory / "kube-scheduler.yaml").read_text()


def test_the_editor_is_chosen_as_kubectl_does_and_gets_no_shell(directory, tmp_path):
    saving = editor(tmp_path, f"assert sys.argv[1:3] == ['$HOME', ';']; print('noise'); save({TWO!r})")["EDITOR"]
    env = {"KUBE_EDITOR": f"{saving} $HOME ;", "VISUAL": "false", "EDITOR": "false"}
    assert run(directory, "edit", "web", "-y", env=env)["outcome"] == "installed"


@pytest.mark.parametrize(
    ("setting", "code", "cause"), [("no-such-editor", 3, "cannot find"), ("vi 'x", 2, "quotation")]
)
def test_an_unusable_editor_is_named(directory, setting, code, cause):
    result = manifestctl("edit", "web", "--dir", directory, env={"EDITOR": setting})
    assert (result.returncode, cause in result.stderr) == (code, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_exactly_the_saved_bytes_are_installed(edit, manifest, encoding):
    content = TWO.replace("\n", "\r\n").removesuffix("\r\n").encode(encoding)
    assert "+    - trap exit TERM; sleep 1002 & wait" in edit(f"path.write_bytes({content!r})").stdout
    assert manifest.read_bytes() == content


@pytest.mark.parametrize("name", ["10-db.yml", "10-db", "postgres", "postgres-node7", "data/postgres", "PATH"])
@pytest.mark.parametrize("damage", ["", "\tbroken: [\n"])
def test_name_finds_the_file_even_when_it_is_broken(directory, name, damage):
    (directory / "10-db.yml").write_text(pod("postgres", namespace="data") + damage)
    name = directory / "10-db.yml" if name == "PATH" else name
    assert run(directory, "history", name, "--node-name", "node7")["file"] == "10-db.yml"


def test_name_means_the_broken_original_and_not_its_backup(directory, manifest):
    manifest.write_text("")
    (directory / "web.yaml.bak").write_text(ONE)
    assert run(directory, "history", "web")["file"] == "web.yaml"


def test_a_path_brings_its_directory(directory, tmp_path):
    assert (
        manifestctl("edit", "./web.yaml", "-y", cwd=directory, env=editor(tmp_path, f"save({TWO!r})")).returncode == 0
    )
    assert listing(directory) == {"web.yaml": TWO}


def test_an_unknown_or_ambiguous_name_is_explained(directory):
    env = {"EDITOR": sys.executable}
    assert "did you mean web?" in manifestctl("edit", "wep", "--dir", directory, env=env).stderr
    (directory / "other.yaml").write_text(pod(namespace="shop"))
    assert "default/web or shop/web" in manifestctl("edit", "web", "--dir", directory, env=env).stderr


def test_a_script_named_editor_needs_no_terminal_but_a_link_to_vim_does(directory, tmp_path):
    (directory / "web.yaml").write_text(ONE)
    script, arguments = tmp_path / "editor", ("edit", "web", "-y", "--dir", directory)
    script.write_text('#!/bin/sh\nsed -i s/1001/1002/ "$1"\n')
    script.chmod(0o700)
    assert (manifestctl(*arguments, env={"EDITOR": str(script)}).returncode, listing(directory)) == (
        0,
        {"web.yaml": TWO},
    )
    script.unlink()
    script.symlink_to(program("vim"))
    assert "there is no terminal for" in manifestctl(*arguments, env={"EDITOR": str(script)}).stderr
