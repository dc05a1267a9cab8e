"""The package as users get it, used outside the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, pod, program

pytestmark = pytest.mark.install

GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture
def repository(tmp_path):
    """The working tree as one commit, so that changes not yet committed are tested too."""
    program("git")
    copy = tmp_path / "repository"
    shutil.copytree(
        ROOT, copy, ignore=shutil.ignore_patterns(".git", ".venv*", ".*cache", "__pycache__", "tests", "dist")
    )
    for arguments in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message", "Copy"]):
        run(*GIT, *arguments, cwd=copy)
    return copy


def use_the_three_commands(command, directory, environment=None):
    manifest = directory / "web.yaml"
    manifest.write_text(pod())
    options = {"cwd": "/", "env": {**os.environ, "MANIFESTCTL_DIR": str(directory), **(environment or {})}}
    assert "1 accepted; no findings" in run(*command, "validate", "-k", "1.37", **options)
    with subprocess.Popen([*command, "watch", "-o", "json"], stdout=subprocess.PIPE, **options) as watch:
        try:
            assert json.loads(watch.stdout.readline())["change"] == "ready"
            options["env"]["EDITOR"] = "sed -i s/1000/2000/"
            run(*command, "edit", "web", "--yes", **options)
            assert json.loads(watch.stdout.readline())["operations"] == ["REMOVE default/web", "ADD default/web"]
        finally:
            watch.terminate()
    assert manifest.read_text() == pod(command="sleep 2000")
    assert "Bad:" in run(*command, "explain", "unknown-field", **options)


def test_from_a_wheel_built_from_the_source_archive(repository, directory, tmp_path):
    run(sys.executable, "-m", "build", repository)
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", "--no-compile", *repository.glob("dist/*.whl"))
    use_the_three_commands([tmp_path / "venv/bin/manifestctl"], directory)
    assert sorted(os.listdir(tmp_path / "venv/share/man/man1")) == sorted(path.name for path in ROOT.glob("man/*.1"))


def test_with_pipx_from_a_git_address(repository, directory, tmp_path):
    places = {f"PIPX_{name}": str(tmp_path / name) for name in ("HOME", "BIN_DIR", "MAN_DIR")}
    run(program("pipx"), "install", f"git+file://{repository}", env={**os.environ, **places})
    use_the_three_commands([tmp_path / "BIN_DIR/manifestctl"], directory)
    assert (tmp_path / "MAN_DIR/man1/manifestctl-edit.1").exists()


def test_with_uv(repository, directory, tmp_path):
    places = {f"UV_{name}": str(tmp_path / name) for name in ("TOOL_DIR", "TOOL_BIN_DIR")}
    run(program("uv"), "tool", "install", "--python", sys.executable, repository, env={**os.environ, **places})
    use_the_three_commands([tmp_path / "TOOL_BIN_DIR/manifestctl"], directory)


def test_as_one_file_on_a_python_without_pip(repository, directory, tmp_path):
    single = tmp_path / "manifestctl.pex"
    run(repository / "contrib/single-file", single, env={**os.environ, "PYTHON": sys.executable})
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare")
    use_the_three_commands([tmp_path / "bare/bin/python", single], directory, {"PEX_ROOT": str(tmp_path / "unpacked")})


def test_the_pre_commit_hook_sees_a_backup_beside_the_changed_file(repository, tmp_path):
    site = tmp_path / "site"
    (site / "manifests").mkdir(parents=True)
    hooks = [{"repo": str(repository), "rev": run(*GIT, "rev-parse", "HEAD", cwd=repository).strip()}]
    hooks[0]["hooks"] = [{"id": "manifestctl"}]
    (site / ".pre-commit-config.yaml").write_text(json.dumps({"repos": hooks}))
    (site / "manifests/web.yaml").write_text(pod())
    run(*GIT, "init", "--quiet", cwd=site)
    run(*GIT, "add", ".", cwd=site)

    def hook():
        environment = {**os.environ, "PRE_COMMIT_HOME": str(tmp_path / "hooks")}
        return subprocess.run([program("pre-commit"), "run"], cwd=site, env=environment, capture_output=True, text=True)

    assert "Passed" in hook().stdout
    (site / "manifests/web.yaml.bak").write_text(pod())
    result = hook()
    assert (result.returncode, "web.yaml.bak also defines default/web" in result.stdout) == (1, True)

    (site / "manifests/web.yaml.bak").write_text("left behind")
    run(*GIT, "commit", "--quiet", "-m", "start", cwd=site)
    assert hook().returncode == 0
    run(*GIT, "rm", "--quiet", "manifests/web.yaml", cwd=site)
    assert "web.yaml.bak:1:1: error[not-a-pod]" in hook().stdout
