import json
import shutil
import subprocess

import pytest

from manifestctl import would_restart
from tests.repository.wrappers.samples import POD, files, kubeadm
from tests.support import CASES, manifestctl, pod

GIT = ["git", "-c", "user.name=a", "-c", "user.email=a@example.test"]
CONFIG = kubeadm(
    "etcd:\n  local:\n    dataDir: /var/lib/etcd\napiServer:\n  extraArgs:\n  - name: v\n    value: ${LEVEL}\n"
)


@pytest.fixture
def repository(tmp_path):
    shutil.copytree(CASES / "kubeadm/1.34", tmp_path / "manifests")
    (tmp_path / "kubeadm.yaml").write_text(CONFIG)
    (tmp_path / "user-data").write_text(files("write_files"))
    for words in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "-m", "start"]):
        subprocess.run([*GIT, *words], cwd=tmp_path, check=True)
    return tmp_path


def change(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def compared(repository, *arguments):
    answer = json.loads(manifestctl("validate", "--base", "HEAD", "-o", "json", *arguments, cwd=repository).stdout)
    changes = {
        (each["path"], each["pod"].partition("/")[2], each["action"]): [
            (one["flag"], one["before"], one["after"]) for one in each["differences"] if one["flag"]
        ]
        for each in answer["changes"]
    }
    return changes, [(file["path"], one["rule"], one["line"]) for file in answer["files"] for one in file["findings"]]


@pytest.mark.parametrize("arguments", [["manifests"], ["--discover"]])
def test_each_changed_pod(repository, arguments):
    assert compared(repository, *arguments) == ({}, [])
    manifests = repository / "manifests"
    change(manifests / "etcd.yaml", "path: /var/lib/etcd", "path: /data")
    change(manifests / "kube-apiserver.yaml", "--allow-privileged=true", "--v=2")
    change(manifests / "kube-scheduler.yaml", "spec:", "# Why.\nspec:\n  restartPolicy: Always")
    (manifests / "kube-controller-manager.yaml").unlink()
    (manifests / "web.yaml").write_text(pod())
    changes, findings = compared(repository, *arguments)
    assert changes == {
        ("manifests/etcd.yaml", "etcd", "restart"): [],
        ("manifests/kube-apiserver.yaml", "kube-apiserver", "restart"): [
            ("--allow-privileged", "true", None),
            ("--v", None, "2"),
        ],
        ("manifests/kube-scheduler.yaml", "kube-scheduler", "none"): [],
        ("manifests/kube-controller-manager.yaml", "kube-controller-manager", "stop"): [],
        ("manifests/web.yaml", "web", "start"): [],
    }
    assert [finding[:2] for finding in findings] == [("manifests/etcd.yaml", "etcd-data-moved")]


def test_a_rename_restarts_and_a_broken_file_stops(repository):
    (repository / "manifests/etcd.yaml").rename(repository / "manifests/store.yaml")
    change(repository / "manifests/kube-scheduler.yaml", "spec:", "spec: [")
    assert list(compared(repository / "manifests", ".")[0]) == [
        ("./store.yaml", "etcd", "restart"),
        ("./kube-scheduler.yaml", "kube-scheduler", "stop"),
    ]


@pytest.mark.parametrize(
    ("old", "new", "release", "restarts"),
    [
        ("sleep 1000", "sleep 5", "1.29", True),
        ("sleep 1000", "sleep 5", "1.30", True),
        ("sleep 1000", "sleep 5", "1.31", False),
        ("sleep 1000", "sleep 5", "1.34", False),
        ("busybox:1", "busybox:2", "1.34", True),
        ("metadata:", "metadata:\n  labels: {a: b}", "1.29", False),
    ],
)
def test_a_fixed_uid_restarts_as_the_kubelet_of_the_release_does(repository, old, new, release, restarts):
    path, before = repository / "manifests/web.yaml", pod().replace("metadata:", "metadata:\n  uid: fixed")
    path.write_text(before)
    for words in (["add", "."], ["commit", "--quiet", "-m", "web"]):
        subprocess.run([*GIT, *words], cwd=repository, check=True)
    change(path, old, new)
    changes, _ = compared(repository, "-k", release, "manifests")
    assert [action for _, _, action in changes] == ["restart" if restarts else "none"]
    assert would_restart(before, path.read_text(), kubernetes_version=release) is restarts


def test_pods_in_wrappers(repository):
    change(repository / "kubeadm.yaml", "/var/lib/etcd", "/data")
    change(repository / "kubeadm.yaml", "LEVEL", "OTHER")
    change(repository / "user-data", "=false", "=true")
    assert compared(repository, "--discover") == (
        {
            ("kubeadm.yaml", "etcd", "restart"): [("--data-dir", "/var/lib/etcd", "/data")],
            ("kubeadm.yaml", "kube-apiserver", "restart"): [("--v", "${LEVEL}", "${OTHER}")],
            ("user-data", "kube-scheduler", "restart"): [("--profiling", "false", "true")],
        },
        [("kubeadm.yaml", "etcd-data-moved", 6)],
    )


def test_the_markdown_shows_no_secret_and_no_markup_of_a_file(repository):
    secrets = "    - --client-secret=hunter2hunter2\n    - barley\n"
    secrets += "    env:\n    - {name: A, value: 987654321}\n    - {name: B, value: sesame}\n"
    (repository / "user-data").write_text(files("write_files", POD + secrets.replace("987654321", "'1'")))
    (repository / "manifests/<b>@all|x.yaml").write_text(POD + secrets)
    (repository / "kubeadm.yaml").write_text(CONFIG + "  - name: oidc-client-secret\n    value: 'swordfish --x'\n")
    text = manifestctl("validate", "--discover", "--base", "HEAD", "-o", "markdown", cwd=repository).stdout
    assert (
        "**kube-system/kube-scheduler restarts** (user-data)\n\n```diff\n+ kube-scheduler: --client-secret=<hidden>\n"
        in text
    )
    assert [word for word in ("hunter2", "987654321", "sesame", "swordfish", "barley") if word in text] == []
    assert r"\<b\>\@all\|x" in text


def test_an_unknown_revision_and_no_repository_are_usage_errors(repository):
    result = manifestctl("validate", "--base", "--output=x", "manifests", cwd=repository)
    assert (result.returncode, "git knows no revision" in result.stderr) == (2, True)
    shutil.rmtree(repository / ".git")
    assert manifestctl("validate", "--base", "HEAD", "manifests", cwd=repository).returncode == 2


def test_the_hook_judges_a_folder_that_loses_a_file(repository):
    def hook(*paths):
        return manifestctl("validate", "--whole-directory", "--pre-commit", *paths, cwd=repository)

    (repository / "empty").mkdir()
    (repository / "empty/.gitkeep").touch()
    assert (
        hook().returncode,
        hook("empty/.gitkeep").returncode,
        hook("--exclude=*.yaml", "manifests/etcd.yaml").returncode,
    ) == (0, 0, 0)
    subprocess.run([*GIT, "rm", "--quiet", "manifests/etcd.yaml", "user-data"], cwd=repository, check=True)
    assert hook().stdout.startswith("3 files: 3 accepted")
    hooks = [{"repo": "a", "hooks": [{"id": "manifestctl", "files": "^nodes/"}]}]
    (repository / ".pre-commit-config.yaml").write_text(json.dumps({"repos": hooks}))
    assert hook().stdout.startswith("Nothing to check")


def test_report_files_name_paths_from_the_top_of_the_repository(repository):
    change(repository / "manifests/etcd.yaml", "--snapshot-count", "--snapshot-cont")
    reports = ["--report", "sarif=../a.sarif", "--report", "json=../a.json"]
    result = manifestctl("validate", *reports, repository / "manifests/etcd.yaml", cwd=repository / "manifests")
    assert (result.returncode, "1 file: 1 will not run as written; 1 error." in result.stdout) == (1, True)
    (run,) = json.loads((repository / "a.sarif").read_text())["runs"]
    assert run["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "manifests/etcd.yaml"
    assert run["tool"]["driver"]["rules"][0]["fullDescription"]["text"]
    assert json.loads((repository / "a.json").read_text())["files"][0]["fingerprint"]
    codes = [
        manifestctl("validate", "--report", word, "manifests", cwd=repository).returncode
        for word in ("sarif", "sarif=no/a")
    ]
    assert codes == [2, 3]


def commit(repository, files):
    for name, text in files.items():
        (repository / name).write_text(text)
    for words in (["add", "."], ["commit", "--quiet", "-m", "more"]):
        subprocess.run([*GIT, *words], cwd=repository, check=True)


def since_head(repository):
    return manifestctl("validate", "--discover", "--base", "HEAD", cwd=repository).stdout.partition("Since HEAD:")[2]


def test_a_disabled_program_does_not_restart_and_an_image_is_shown_as_written(repository):
    commit(repository, {"talos.yaml": (CASES / "discover/base-disabled-proxy.yaml").read_text()})
    change(repository / "talos.yaml", "v1.34.2", "v1.34.3")
    assert since_head(repository).startswith(" no pod changes.")
    change(repository / "talos.yaml", "disabled: true", "disabled: false")
    commit(repository, {})
    change(repository / "talos.yaml", "v1.34.3", "v1.35.0-rc.0")
    assert "kube-proxy restarts" in (said := since_head(repository))
    assert "registry.k8s.io/kube-proxy:v1.35.0-rc.0" in said


@pytest.mark.parametrize("name", ["talos-multi-document.yaml", "talconfig.yaml"])
def test_an_upgrade_of_talos_restarts_the_api_server(repository, name):
    commit(repository, {name: (CASES / "discover" / name).read_text()})
    change(repository / name, "v1.34.3", "v1.34.4")
    assert (name, "kube-apiserver", "restart") in compared(repository, "--discover")[0]


def test_a_change_to_what_was_not_checked_is_no_all_clear(repository):
    kops = "apiVersion: kops.k8s.io/v1alpha2\nkind: Cluster\nspec: {kubernetesVersion: 1.33.1}\n"
    commit(repository, {"a.yaml": kops, "b.yaml": kops, "c.yaml": kops})
    change(repository / "a.yaml", "1.33.1", "1.34.1")
    (repository / "b.yaml").unlink()
    lines = since_head(repository).partition("\n\n")[0].splitlines()
    assert lines == ["", *(f"  {name}.yaml: changed, but not checked, so its pods may restart" for name in "ab")]
