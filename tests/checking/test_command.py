import json
import os
import subprocess

import pytest

from manifestctl.checking.batch import BYTES_AT_ONCE
from tests.support import CASES, MANIFESTCTL, ROOT, manifestctl, pod, validated

WARNED = pod() + "  volumes: [{name: a}]\n"


def verdicts(*arguments, **options):
    return {name: file["verdict"] for name, file in validated(*arguments, **options)[1].items()}


def rules(file):
    return [finding["rule"] for finding in file["findings"]]


@pytest.mark.parametrize("folder", sorted(CASES.glob("kubeadm/*")), ids=lambda folder: folder.name)
def test_what_kubeadm_writes_is_clean(folder):
    result = manifestctl("validate", "--strict", "-k", folder.name, folder)
    assert (result.returncode, result.stdout) == (0, f"4 files: 4 accepted; no findings. Kubernetes {folder.name}.\n")


def test_the_bundled_examples():
    assert manifestctl("validate", "--strict", ROOT / "examples/manifests").returncode == 0
    assert manifestctl("validate", ROOT / "examples/broken").returncode == 1


def test_a_finding_as_text():
    result = manifestctl("validate", "-", input=pod() + "    - --prefix=oidc:\n")
    assert result.stdout.splitlines() == [
        "<stdin>:15:7: error[arg-is-mapping]: the colon at the end makes this item a mapping",
        "   15 |     - --prefix=oidc:",
        "      |       ^^^^^^^^^^^^^^",
        "  effect: the kubelet rejects the file; if web runs from it, it stops at the next rescan, within 20 s",
        '  fix:    - "--prefix=oidc:"',
        "",
        "1 file: 1 rejected; 1 error. Kubernetes 1.34 (assumed).",
    ]


def test_a_directory_is_read_as_the_kubelet_reads_it(directory):
    for name in ("a.yaml", "a.yaml.bak", "a-old.yaml", ".a.yaml", "old/a.yaml"):
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(pod())
    (directory / "other-namespace").write_text(pod(namespace="other"))
    (directory / "z-broken").write_text(pod() + "\t")
    code, files = validated(directory)
    assert code == 1
    assert {name: (file["verdict"], file["pod"]) for name, file in files.items()} == {
        "a-old.yaml": ("shadowed", "default/web"),
        "a.yaml": ("shadowed", "default/web"),
        "a.yaml.bak": ("accepted", "default/web"),
        "old": ("ignored", None),
        "other-namespace": ("accepted", "other/web"),
        "z-broken": ("rejected", None),
    }
    assert files["a.yaml"]["findings"][0]["message"].startswith("a.yaml.bak also defines default/web, and wins")
    assert verdicts(directory / "a.yaml", directory / "a.yaml.bak") == {"a.yaml": "accepted", "a.yaml.bak": "accepted"}


def test_special_files_are_findings_and_never_block(directory):
    os.mkfifo(directory / "pipe")
    (directory / "endless").symlink_to("/dev/zero")
    (directory / "loop").symlink_to("loop")
    code, files = validated(directory)
    assert (code, {name: rules(file) for name, file in files.items()}) == (
        1,
        {"endless": ["special-file"], "loop": ["dangling-link"], "pipe": ["special-file"]},
    )
    assert validated(directory / "pipe")[0] == 1


def test_process_substitution_is_a_stream():
    script = '"$@" validate <(echo "$TEXT")'
    result = subprocess.run(["bash", "-c", script, "-", *MANIFESTCTL], env={**os.environ, "TEXT": pod()})
    assert result.returncode == 0


def test_strict_fails_on_warnings():
    codes = [manifestctl("validate", *options, "-", input=WARNED).returncode for options in ([], ["--strict"])]
    assert codes == [0, 1]


@pytest.mark.parametrize("hidden", [None, ".a.yaml", ".a.yaml.swp", "old/a.yaml"])
def test_nothing_to_check_is_a_failure(directory, hidden):
    if hidden:
        (directory / hidden).parent.mkdir(exist_ok=True)
        (directory / hidden).write_text(pod())
    result = manifestctl("validate", "--dir", directory)
    assert (result.returncode, "found nothing to check" in result.stderr) == (3, True)


def test_a_missing_file_hides_no_other(directory):
    (directory / "a").write_text(pod())
    result = manifestctl("validate", "-o", "json", "absent", "a", cwd=directory)
    answer = json.loads(result.stdout)
    assert (result.returncode, result.stderr) == (3, "manifestctl: cannot read absent: no such file or directory\n")
    assert ([file["path"] for file in answer["files"]], len(answer["errors"])) == (["a"], 1)


def test_an_unreadable_file_gets_no_verdict(directory):
    (directory / "a").write_text(pod())
    (directory / "a").chmod(0)
    as_a_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    result = subprocess.run([*as_a_user, *MANIFESTCTL, "validate", directory], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (3, "")
    assert result.stderr.startswith(f"manifestctl: cannot read {directory}/a: permission denied\n")


def test_a_full_disk_for_the_output_is_one_message():
    with open("/dev/full", "w") as full:
        result = subprocess.run([*MANIFESTCTL, "validate", "-"], input=b"", stdout=full, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (3, b"manifestctl: no space left on device\n")


@pytest.mark.parametrize(
    "arguments", [["-k", "latest"], ["--ignore", "no-such"], ["-o", "xml"], ["--schema", "absent"]]
)
def test_wrong_usage(arguments):
    result = manifestctl("validate", *arguments, "-", input=pod())
    assert (result.returncode, result.stdout, arguments[1] in result.stderr) == (2, "", True)


def test_several_releases_describe_the_worst():
    text = pod() + "  serviceAccountName: a\n"
    result = manifestctl("validate", "-o", "json", "-k", "1.34", "-k", "v1.33.2+k3s1", "-", input=text)
    answer = json.loads(result.stdout)
    (file,) = answer["files"]
    assert (result.returncode, answer["kubernetesVersion"], file["verdict"]) == (1, "1.34", "rejected")
    assert file["releases"] == {"1.34": "rejected", "1.33": "accepted"}
    assert (
        "(on 1.33)"
        in manifestctl("validate", "-", input=text, env={"MANIFESTCTL_KUBERNETES_VERSION": "1.33 1.34"}).stdout
    )


@pytest.mark.parametrize(
    ("asked", "note"), [("1.25", "nearest release, 1.29"), ("1.36", "not recorded"), ("1.50", "1.37")]
)
def test_a_release_that_was_not_recorded_gets_a_note(asked, note):
    result = manifestctl("validate", "-k", asked, "-", input=pod())
    assert (result.returncode, note in result.stdout.splitlines()[0]) == (0, True)


def test_recursive_judges_each_folder_as_a_node(tmp_path):
    for name in ("one/a", "two/a", "two/b", "two/README.md", "charts/x/y", ".git/z"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(pod())
    (tmp_path / "one/circle").symlink_to(tmp_path)
    result = manifestctl("validate", "-r", "--exclude", "*.md", "--exclude", "charts", "-o", "json", ".", cwd=tmp_path)
    judged = [(file["path"], file["verdict"]) for file in json.loads(result.stdout)["files"]]
    assert judged == [("./one/a", "accepted"), ("./two/a", "shadowed"), ("./two/b", "accepted")]


def test_many_files_give_the_same_answer_on_one_core_and_on_all(directory, tmp_path):
    for number in range(900):
        (directory / f"{number:03}").write_text(
            pod(f"web-{number % 890}") + ("  stray: 1\n" if number % 50 == 0 else "")
        )
    (tmp_path / "site.json").write_text(
        '{"properties": {"metadata": {"properties": {"name": {"not": {"const": "web-777"}}}}}}'
    )
    arguments = ["validate", "-o", "json", "--schema", tmp_path / "site.json", directory]
    alone = manifestctl(*arguments, preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]))
    assert manifestctl(*arguments).stdout == alone.stdout
    assert [alone.stdout.count(word) for word in ('"shadowed", "pod"', "unknown-field", "site-schema")] == [10, 18, 1]


def test_files_that_are_checked_together_get_the_answers_that_they_get_alone(tmp_path):
    stock = [path.read_text() for path in sorted((CASES / "kubeadm/1.34").iterdir())]
    faulty = [text.replace("    image:", "    - --no-such-flag=1\n    image:") for text in stock]
    large = WARNED + "#" * BYTES_AT_ONCE
    texts = [*stock, "{", *faulty[:2], "", large, *faulty[2:], WARNED, "kind: Secret", large, pod()]
    paths = [tmp_path / f"{number}.yaml" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    alone = [item for path in paths for item in validated("-k", "1.34", path)[1].items()]
    assert list(validated("-k", "1.34", *paths)[1].items()) == alone


def test_colour_honours_no_color():
    assert "\x1b[" in manifestctl("validate", "-", input=WARNED, env={"FORCE_COLOR": "1"}).stdout
    assert "\x1b[" not in manifestctl("validate", "-", input=WARNED, env={"FORCE_COLOR": "1", "NO_COLOR": "1"}).stdout
