import os

import pytest

from tests.support import CASES, manifestctl, pod
from tests.writing.tools import ONE, REJECTED, TWO, apply, ended, listing, run, state_of, terminal

MISSPELT = ONE.replace("hostNetwork", "hostnetwork")


def test_the_first_manifest_is_private_and_a_second_run_does_nothing(directory):
    first = apply(directory, ONE)
    assert (first["exit"], first["changed"], first["outcome"]) == (0, True, "installed")
    assert first["effects"] == [{"action": "start", "pod": "default/web"}]
    assert "nothing was verified" in first["message"]
    before = (directory / "web.yaml").stat()
    assert before.st_mode & 0o777 == 0o600

    second = apply(directory, ONE)
    assert (second["exit"], second["changed"], second["outcome"], second["diff"]) == (0, False, "unchanged", "")
    assert (directory / "web.yaml").stat().st_ctime_ns == before.st_ctime_ns


def test_a_dry_run_shows_the_change_and_creates_nothing(directory):
    (directory / "web.yaml").write_text(ONE)
    result = run(directory, "apply", "-f", "-", "--dry-run", input=TWO)
    assert (result["exit"], result["changed"], result["outcome"]) == (0, True, "dry-run")
    assert "-    - trap exit TERM; sleep 1001 & wait\n+    - trap exit TERM; sleep 1002 & wait\n" in result["diff"]
    assert listing(directory) == {"web.yaml": ONE}
    assert not state_of(directory).parent.exists()


@pytest.mark.parametrize(
    ("text", "effects"),
    [
        ("# why\n" + ONE, []),
        (ONE + "  restartPolicy: Always\n", []),
        (TWO, [("restart", "default/web")]),
        (ONE.replace("    - sh\n    - -c\n", "    - sh -c\n"), [("restart", "default/web")]),
        (pod("shop"), [("start", "default/shop"), ("stop", "default/web")]),
    ],
    ids=["comment", "default", "command", "same uid", "name"],
)
def test_it_says_what_the_kubelet_will_do(directory, text, effects):
    (directory / "web.yaml").write_text(ONE)
    result = apply(directory, text, "--name", "web.yaml", "--dry-run", "--force")
    assert [(effect["action"], effect["pod"]) for effect in result["effects"]] == effects


@pytest.mark.parametrize(
    ("present", "source", "chosen"),
    [
        ({}, "site.yml", "site.yml"),
        ({}, "tmp83k", "web.yaml"),
        ({"10-web.yaml": ONE}, "new.yaml", "10-web.yaml"),
        ({"10-web.yaml": ONE + "a: [\n"}, "new.yaml", "10-web.yaml"),
        ({"web.yaml": ""}, "new.yaml", "web.yaml"),
    ],
)
def test_the_file_name_never_makes_a_duplicate(directory, tmp_path, present, source, chosen):
    for name, text in present.items():
        (directory / name).write_text(text)
    (tmp_path / source).write_text(TWO)
    run(directory, "apply", "-f", tmp_path / source, "-y")
    assert listing(directory) == {chosen: TWO}


@pytest.mark.parametrize("name", ["../web.yaml", ".web.yaml", "", "x" * 256])
def test_a_name_that_the_kubelet_would_not_read_is_wrong_usage(directory, name):
    assert manifestctl("apply", "-f", "-", "-y", "--name", name, "--dir", directory, input=ONE).returncode == 2
    assert os.listdir(directory.parent) == ["manifests"]


@pytest.mark.parametrize("content", [b"", b"\x7fELF\x00\x1b[2J\xff" * 50, REJECTED.encode(), b"a: [\n"])
def test_force_never_overrides_a_rejection(directory, tmp_path, content):
    (directory / "web.yaml").write_text(ONE)
    (tmp_path / "web.yaml").write_bytes(content)
    result = manifestctl("apply", "-f", tmp_path / "web.yaml", "-y", "--force", "--dir", directory)
    assert result.returncode == 1
    assert "refused: the kubelet would reject it" in result.stdout
    assert "\x1b" not in result.stdout
    assert listing(directory) == {"web.yaml": ONE}


def test_only_an_error_that_the_change_brings_in_blocks_it(directory):
    (directory / "web.yaml").write_text(ONE)
    (directory / "other.yaml").write_text("a: [\n")
    assert apply(directory, MISSPELT)["outcome"] == "refused"
    assert apply(directory, MISSPELT, "--force")["outcome"] == "installed"

    result = apply(directory, "# moved down a line\n" + MISSPELT.replace("1001", "7"))
    assert result["outcome"] == "installed"
    assert [finding["rule"] for finding in result["findings"]] == ["unknown-field"]


def test_a_file_that_would_be_shadowed_is_refused(directory):
    for name in ("web.yaml", "web.yaml.bak"):
        (directory / name).write_text(ONE)
    result = apply(directory, TWO, "--force")
    assert (result["exit"], result["changed"]) == (1, False)
    assert "shadow" in result["message"]
    assert listing(directory) == {"web.yaml": ONE, "web.yaml.bak": ONE}


def test_without_a_terminal_or_yes_nothing_is_written(directory):
    result = run(directory, "apply", "-f", "-", input=ONE)
    assert (result["exit"], result["outcome"]) == (1, "refused")
    assert listing(directory) == {}


@pytest.mark.parametrize(
    ("answer", "code", "text"), [("y", 0, TWO), ("", 1, ONE), ("\x03", 130, ONE)], ids=["yes", "enter", "ctrl-c"]
)
def test_the_question_goes_to_the_terminal(directory, tmp_path, answer, code, text):
    (directory / "web.yaml").write_text(ONE)
    (tmp_path / "web.yaml").write_text(TWO)
    with terminal("apply", "-f", tmp_path / "web.yaml", "--dir", directory) as child:
        child.expect(r"would restart default/web.*Go ahead\? \[y/N\] ")
        child.sendintr() if answer == "\x03" else child.sendline(answer)
        assert ended(child) == code
    assert listing(directory) == {"web.yaml": text}


def test_a_yes_holds_only_for_what_was_shown(directory, tmp_path):
    (directory / "web.yaml").write_text(ONE)
    (tmp_path / "web.yaml").write_text(TWO)
    with terminal("apply", "-f", tmp_path / "web.yaml", "--dir", directory) as child:
        child.expect("Go ahead")
        (directory / "web.yaml").write_text("# theirs\n" + ONE)
        child.sendline("y")
        assert ended(child) == 1
        assert "changed by someone else" in child.before
    assert listing(directory) == {"web.yaml": "# theirs\n" + ONE}


@pytest.mark.parametrize(("source", "cause"), [("absent", "no such file"), ("/proc/self/mem", "input/output error")])
def test_a_source_that_cannot_be_read_is_named(directory, source, cause):
    result = manifestctl("apply", "-f", source, "-y", "--dir", directory, cwd=directory)
    assert (result.returncode, result.stdout) == (3, "")
    assert f"cannot read {source}: {cause}" in result.stderr


def test_special_files_block_nothing(directory, tmp_path):
    for folder in (tmp_path, directory):
        os.mkfifo(folder / "pipe.yaml")
    assert run(directory, "apply", "-f", tmp_path / "pipe.yaml", "-y", "--name", "a.yaml")["outcome"] == "refused"
    result = manifestctl("apply", "-f", "-", "-y", "--name", "pipe.yaml", "--dir", directory, input=ONE)
    assert (result.returncode, "not a regular file" in result.stderr) == (3, True)


def test_regeneration_is_mentioned_once_and_quorum_each_time(directory):
    text = (CASES / "kubeadm/1.34/etcd.yaml").read_text()
    (directory / "etcd.yaml").write_text(text)
    first, second = (apply(directory, text.replace("count=10000", f"count={count}"))["notices"] for count in (5, 6))
    assert ["quorum" in first[0], "kubeadm writes etcd.yaml anew" in first[1]] == [True, True]
    assert second == first[:1]


@pytest.mark.parametrize(
    ("folder", "namespace", "label", "owner"),
    [
        ("rancher/rke2/agent/pod-manifests", "kube-system", "tier: control-plane", "RKE2"),
        ("manifests", "openshift-etcd", 'revision: "7"', "OpenShift"),
        ("manifests", "kube-system", "tier: control-plane", None),
    ],
)
def test_other_owners_of_a_manifest_are_named(tmp_path, folder, namespace, label, owner):
    (directory := tmp_path / folder).mkdir(parents=True)
    text = pod(namespace=namespace).replace("spec:", f"  labels:\n    {label}\nspec:")
    (directory / "web.yaml").write_text(text)
    notices = apply(directory, text.replace("1000", "5"))["notices"]
    assert [notice.split()[0] for notice in notices] == ([owner] if owner else [])
