"""A program written against 1.0.0 keeps working: its commands, options, variables, exit codes, keys and API stay."""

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


def test_the_python_api_keeps_its_signatures_and_requires_nothing_new():
    now = tools.api()
    for name, before in promised("api").items():
        assert now[name]["required"] == before["required"]
        if positional := before.get("positional"):
            assert now[name]["positional"][: len(positional)] == positional
        for kind in before.keys() & {"attributes", "keywords"}:
            assert set(before[kind]) <= set(now[name][kind])


def test_the_python_api_keeps_its_answers():
    report = manifestctl.validate_content(pod().replace("name: main", "name: Main"), kubernetes_version="1.34")
    assert (report.path, report.verdict, report.ok, report.fingerprint) == ("-", "rejected", False, None)
    assert [(each.severity, each.line, each.field) for each in report.findings] == [
        ("error", 9, "spec.containers[0].name")
    ]
    (report,) = manifestctl.validate_path(HERE / "inputs/good.yaml", kubernetes_version="1.34", node_name="node1")
    assert (report.pod, report.findings, report.fingerprint) == ("default/web", (), "c4acc9e38de542acc7fe103e52af455d")


def test_every_rule_can_still_be_ignored_by_its_name():
    assert manifestctl.validate_content(pod(), ignore=promised("rules")).ok


def test_a_config_file_keeps_its_meaning():
    code, files = validated("new.yaml", "rejected.yaml", cwd=HERE / "inputs")
    rules = {name: [finding["rule"] for finding in file["findings"]] for name, file in files.items()}
    assert (code, rules) == (1, {"new.yaml": ["site-schema"]})
