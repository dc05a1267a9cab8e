import os
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.support import ROOT, pod, program

WORKFLOW = """\
on: push
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: ./
        with: {paths: nodes, kubernetes-version: "1.33 1.34", recursive: true, strict: true}
"""
STEPS = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]


@pytest.mark.parametrize(("workflow", "code"), [(WORKFLOW, 0), (WORKFLOW.replace("strict", "no-such-input"), 1)])
def test_actionlint_takes_the_action_and_knows_its_inputs(tmp_path, workflow, code):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".github/workflows").mkdir(parents=True)
    (tmp_path / ".github/workflows/check.yml").write_text(workflow)
    shutil.copy(ROOT / "action.yml", tmp_path)
    assert subprocess.run([program("actionlint")], cwd=tmp_path).returncode == code


def test_its_script_annotates_and_reads_inputs_as_text(tmp_path):
    (tmp_path / "manifestctl").symlink_to(sys.prefix)
    for name in ("one node", "$(touch marker)"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.yaml").write_text(pod() + "  volumes: [{name: a}]\n")
    inputs = dict.fromkeys(STEPS[-1]["env"], "") | {
        "PATHS": "one node\n\n$(touch marker)\n",
        "MANIFESTCTL_STRICT": "true",
        "GITHUB_STEP_SUMMARY": "summary.md",
        "SARIF_FILE": "a report.sarif",
    }
    environment = {**os.environ, **inputs, "RUNNER_TEMP": str(tmp_path)}
    result = subprocess.run(
        ["bash", "-ec", STEPS[-1]["run"]], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert (result.returncode, result.stdout.count("::warning file=")) == (1, 2)
    assert not (tmp_path / "marker").exists()
    assert "2 warnings" in (tmp_path / "summary.md").read_text()
    assert "2 warnings" in (tmp_path / "a report.sarif").read_text()
