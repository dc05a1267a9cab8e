"""Findings that lie in another file than the manifest."""

import json

from manifestctl import api
from manifestctl.checking.batch import Validation
from manifestctl.checking.file import CheckSettings, FileReport, placed, read_manifest
from manifestctl.checking.hosts import RootHost
from manifestctl.findings import Finding
from manifestctl.kubelet.releases import NEWEST_RECORDED
from manifestctl.node.discovery.site import Site
from manifestctl.output.ci_formats import github_lines, junit_lines, sarif_lines
from manifestctl.output.style import Style
from manifestctl.output.validation import json_lines, text_lines

MANIFEST = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\n"
OURS = Finding("flag-value", "error", "ours", ("metadata", "name"))
THEIRS = Finding("flag-value", "error", "theirs", ("user", "token"), path="/a.conf")
CONFIG = "kind: Config\nuser:\n  name: a\n  token: hunter2\n"


def place(root, config=CONFIG, manifest=MANIFEST):
    (root / "a.conf").write_text(config)
    policy = CheckSettings(NEWEST_RECORDED, "node1", 20, RootHost(str(root)))
    return placed([THEIRS, OURS], read_manifest(manifest.encode(), policy), policy)


def test_every_format_names_the_other_file_and_quotes_none_of_it(tmp_path):
    report, path = FileReport("web.yaml", "accepted", findings=place(tmp_path)), f"{tmp_path}/a.conf"
    validation = Validation([Site(".", NEWEST_RECORDED, "node1", 20)], [[report]], [])
    shown = [
        "\n".join(lines(validation, Style()))
        for lines in (text_lines, junit_lines, github_lines, sarif_lines, json_lines)
    ]
    text, junit, github, sarif, answer = shown
    assert f"{path}:4:10: error" in text
    assert f"{path}:4:10: error" in junit
    assert f"file={path},line=4,col=10" in github
    assert f'"uri": "file://{path}"' in sarif
    assert [finding["path"] for finding in json.loads(answer)["files"][0]["findings"]] == [None, path]
    assert [finding.path for finding in api._report(report).findings] == [None, path]
    assert "hunter2" not in "".join(shown)


def test_a_comment_silences_lines_of_its_own_file_or_the_whole_pod(tmp_path):
    def left(**texts):
        return [finding.message for finding in place(tmp_path, **texts)]

    comment = " # manifestctl: ignore flag-value\n"
    assert left(config=CONFIG.rstrip() + comment) == ["ours"]
    assert left(manifest=MANIFEST.rstrip() + comment) == ["theirs"]
    assert left(manifest=comment + MANIFEST) == []
    assert left(config="{[") == left(config="") == ["ours", "theirs"]
