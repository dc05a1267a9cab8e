"""What the manual shows keeps working: commands, options, variables, exit codes, keys, rule names and the API."""

import pytest

import manifestctl
from tests.promises import tools
from tests.promises.tools import HERE, promised
from tests.support import pod, validated


def test_commands_keep_their_options_and_variables():
    now = tools.commands()
    lost = {name: set(facts) - set(now[name]) for name, facts in promised("commands").items()}
    assert {name: facts for name, facts in lost.items() if facts} == {}


@pytest.mark.parametrize("case", promised("answers"), ids=lambda case: case["run"])
def test_answers_keep_their_exit_code_and_keys(case, tmp_path):
    code, keys = tools.run_offline(case, tmp_path)
    assert (code, set(case["keys"]) - keys) == (case["exit"], set())


@pytest.mark.slow
def test_answers_on_a_node_keep_their_exit_code_and_keys(node):
    answers = tools.run_on_node(node)
    for name, case in promised("node").items():
        code, keys = answers[name]
        assert (name, code, set(case["keys"]) - keys) == (name, case["exit"], set())


def test_watch_keeps_its_keys(directory):
    now = tools.watch_keys(directory)
    assert [key for change, keys in promised("watch").items() for key in keys if key not in now[change]] == []


def test_the_python_api_takes_its_documented_arguments():
    common, checks = {"kubernetes_version": "1.34", "node_name": "node1"}, {"ignore": [], "schemas": []}
    assert manifestctl.validate_content(content=pod().encode(), **common, **checks).ok
    assert [each.ok for each in manifestctl.validate_path(path=HERE / "inputs/good.yaml", **common, **checks)] == [True]
    assert manifestctl.would_restart(before=pod(), after=pod(command="sleep 1"), **common) is True
    assert manifestctl.would_restart(pod(), "# A comment\n" + pod()) is False
    with pytest.raises(manifestctl.ManifestctlError):
        manifestctl.validate_path(HERE / "inputs/absent.yaml")


def test_the_python_api_keeps_its_answers():
    report = manifestctl.validate_content(pod().replace("name: main", "name: Main"), kubernetes_version="1.34")
    assert (report.path, report.verdict, report.ok, report.fingerprint) == ("-", "rejected", False, None)
    assert [(each.severity, each.line, each.field) for each in report.findings] == [
        ("error", 9, "spec.containers[0].name")
    ]
    (finding,) = report.findings
    assert (type(report), type(finding)) == (manifestctl.Report, manifestctl.Finding)
    assert all(hasattr(finding, key) for key in ("rule", "column", "message", "effect", "fix", "path"))
    (report,) = manifestctl.validate_path(HERE / "inputs/good.yaml", kubernetes_version="1.34", node_name="node1")
    assert (report.pod, list(report.findings), type(report.fingerprint)) == ("default/web", [], str)


def test_every_rule_can_still_be_ignored_by_its_name():
    assert manifestctl.validate_content(pod(), ignore=promised("rules")).ok


def test_a_config_file_keeps_its_meaning():
    code, files = validated("new.yaml", "rejected.yaml", cwd=HERE / "inputs")
    rules = {name: [finding["rule"] for finding in file["findings"]] for name, file in files.items()}
    assert (code, rules) == (1, {"new.yaml": ["site-schema"]})
