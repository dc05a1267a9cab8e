import json
import os
import subprocess
import sys

import pytest

from tests.repository.wrappers.samples import POD, SAMPLES, control_plane, kubeadm, under
from tests.repository.wrappers.samples import files as listed
from tests.support import CASES, manifestctl, pod

ORDINARY = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  containers: [{name: a, image: a}]\n"


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def discovered(root, *arguments, **options):
    result = manifestctl("validate", "-o", "json", *arguments, cwd=root, **options)
    answer = json.loads(result.stdout)
    return result.returncode, {file["path"]: file for file in answer["files"]}, answer.get("skipped")


def test_it_checks_what_it_recognises_and_counts_the_rest(tmp_path):
    others = {
        "README.md": POD,
        "main.go": POD,
        "install": f"#!/bin/sh\ncat <<EOF\n{ORDINARY}EOF\n",
        "manifests/app.yaml": ORDINARY,
        "manifests/agent.yaml": pod() + "  serviceAccountName: agent\n",
        "manifests/deployment.yaml": "apiVersion: apps/v1\nkind: Deployment\nspec: {broken\n",
        "chart/Chart.yaml": "name: a\n",
        "chart/templates/pod.yaml": ORDINARY,
        "kyverno.yaml": "apiVersion: kyverno.io/v1\nkind: Policy\n",
        "empty.yaml": "",
    }
    audit = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: None}]\n"
    known = {**SAMPLES, "audit.yaml": ("config", audit), "cp1/manifests/web.yaml": ("pod", pod())}
    known["etc/kubernetes/manifests/a"] = ("pod", ORDINARY)
    lay_out(tmp_path, others | {name: text for name, (_, text) in known.items()})
    os.mkfifo(tmp_path / "fifo.yaml")
    (tmp_path / "loop").symlink_to(".")
    code, files, skipped = discovered(tmp_path, "--discover")
    assert {path: file["kind"] for path, file in files.items()} == {name: kind for name, (kind, _) in known.items()}
    assert (code, skipped) == (0, len(others) + 2)
    assert f"no findings. {skipped} other files skipped." in manifestctl("validate", "--discover", tmp_path).stdout


def test_gitignore_is_honoured_as_git_does(tmp_path):
    names = [
        "a.yaml",
        "build/a.yaml",
        "x/build/a.yaml",
        "x/a.gen.yaml",
        "x/b.gen.yaml",
        "x/top.yaml",
        "top.yaml",
        "x/y/a.yaml",
    ]
    ignores = {
        ".gitignore": "build/\r\n*.gen.yaml\n/top.yaml\n!\n!build/a.yaml\na\\\n",
        "x/.gitignore": "!b.gen.yaml\ny\n",
    }
    lay_out(tmp_path, dict.fromkeys(names, POD) | ignores)
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    kept = subprocess.check_output(
        ["git", "ls-files", "--others", "--exclude-standard", "*.yaml"], cwd=tmp_path, text=True
    )
    assert sorted(discovered(tmp_path, "--discover")[1]) == kept.split() == ["a.yaml", "x/b.gen.yaml", "x/top.yaml"]
    assert sorted(discovered(tmp_path / "x", "--discover")[1]) == ["b.gen.yaml", "top.yaml"]
    assert list(discovered(tmp_path, "--discover", "--exclude", "x", ".", "top.yaml")[1]) == ["a.yaml", "top.yaml"]


def test_only_the_pods_of_one_nodes_directory_are_held_against_each_other(tmp_path):
    lay_out(
        tmp_path, dict.fromkeys(["manifests/a.yaml", "manifests/a.yaml.bak", "variants/a.yaml", "variants/b.yaml"], POD)
    )
    code, files, _ = discovered(tmp_path, "--discover")
    assert (code, [file["verdict"] for file in files.values()]) == (1, ["shadowed", "accepted", "accepted", "accepted"])
    assert "manifestctl" not in files["manifests/a.yaml"]["findings"][0]["fix"]


def test_rendered_output_can_be_piped_in(tmp_path):
    code, files, _ = discovered(
        tmp_path, "--discover", "-", input=SAMPLES["kind.yaml"][1].replace("profiling", "profilin")
    )
    assert (code, files["-"]["kind"]) == (1, "kind")


@pytest.mark.parametrize("spaces", [1, -1])
def test_a_wrapper_that_was_pasted_from_a_web_page_is_not_skipped(tmp_path, spaces):
    text = kubeadm("apiServer:\n  extraArgs: []\n").replace(" ", "\xa0", spaces)
    code, files, _ = discovered(tmp_path, "--discover", "-", input=text)
    assert (code, [finding["rule"] for finding in files["-"]["findings"]]) == (1, ["odd-space"])


def test_a_missing_path_is_trouble(tmp_path):
    assert manifestctl("validate", "--discover", tmp_path / "absent.yaml").returncode == 3


def test_without_discover_the_verdict_is_the_kubelets_and_the_advice_names_it(tmp_path):
    wrappers = {name: text for name, (kind, text) in SAMPLES.items() if kind != "pod"}
    lay_out(tmp_path, wrappers)
    for file in discovered(tmp_path, ".")[1].values():
        assert (file["verdict"], "kind" in file) == ("rejected", False)
        assert any("--discover" in (finding["fix"] or "") for finding in file["findings"]), file


def test_the_config_file_names_paths_and_turns_discovery_on(tmp_path):
    lay_out(tmp_path, {".git/HEAD": "", "infra/a.yaml": POD, "other/a.yaml": POD, "infra/b.txt": ""})
    (tmp_path / ".manifestctl.yaml").write_text("discover: true\n")
    assert list(discovered(tmp_path)[1]) == ["infra/a.yaml", "other/a.yaml"]
    (tmp_path / ".manifestctl.yaml").write_text("discover: true\npaths: [infra]\n")
    assert list(discovered(tmp_path / "other")[1]) == ["../infra/a.yaml"]
    assert list(discovered(tmp_path, "--no-discover")[1]) == ["infra/a.yaml", "infra/b.txt"]
    assert list(discovered(tmp_path, "other")[1]) == ["other/a.yaml"]


@pytest.mark.parametrize("module", ["wrappers", "repository.discovery", "repository.base", "pathspec", "markdown"])
def test_plain_validate_loads_none_of_this(module, loaded_by_validate):
    assert [name for name in loaded_by_validate if module in name] == []


@pytest.fixture(scope="module")
def loaded_by_validate():
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import manifestctl.__main__ as m; m.main()"
    )
    return subprocess.check_output(
        [sys.executable, "-c", script, "validate", CASES / "kubeadm/1.34"], text=True
    ).split()


def test_upgrade_to_holds_for_wrappers(tmp_path):
    flags = "apiServer:\n  extraArgs:\n    cloud-provider: external\n"
    scheduler = "apiVersion: kubescheduler.config.k8s.io/v1beta3\nkind: KubeSchedulerConfiguration\n"
    wrappers = {
        "capi.yaml": control_plane(listed("files", scheduler, "/etc/scheduler.yaml"), version="v1.28.1"),
        "kubeadm.yaml": kubeadm(flags, "v1.30.2", "v1beta3"),
        "talos.yaml": f"cluster:\n{under(flags, 2)}    image: example.test/kube-apiserver:v1.30.2\n",
    }
    lay_out(tmp_path, wrappers)

    def errors(*options):
        found = discovered(tmp_path, "--discover", *options)[1].values()
        return [each["rule"] for file in found for each in file["findings"] if each["severity"] == "error"]

    assert (errors(), errors("--upgrade-to", "1.34")) == ([], ["config-value", "unknown-flag", "unknown-flag"])


def test_the_release_comes_from_the_recognised_files_and_an_old_one_is_mentioned(tmp_path):
    deployment = "kind: Deployment\nimage: example.test/kube-scheduler:v1.33.0\n"
    lay_out(
        tmp_path,
        {"a.yaml": POD.replace("1.34", "1.31"), "b.yaml": deployment, "c.yaml": kubeadm("", "v1.24.0", "v1beta3")},
    )
    text = manifestctl("validate", "--discover", tmp_path).stdout
    assert "too old for their flags and gates to be checked: kube-apiserver 1.24" in text
    assert text.endswith("Kubernetes 1.31 (from the control-plane images).\n")
