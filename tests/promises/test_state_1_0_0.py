"""State that release 1.0.0 wrote on a node still opens, whole."""

import json
from pathlib import Path

import pytest

from tests.promises.tools import promised, restore
from tests.writing.tools import apply, editor, outcomes, run

STORED = promised("state-1.0.0")
HISTORY = ".manifestctl/manifests/history"
# The writer of one revision and the guard of another were killed, which leaves their outcome unknown.
REVISIONS = {
    "web.yaml": "found:None apply:running apply:rolled-back auto-rollback:running set:installed",
    "server.yaml": "apply:healthy",
    "broken.yaml": "found:None edit:running apply:failed",
    "old.yaml": "apply:installed disable:stopped enable:installed disable:stopped",
    "gone.yaml": "found:None restart:running remove:stopped",
    "gone.yaml~": "found:None tidy:installed",
    "slow.yaml": "found:None apply:unknown rollback:running apply:unknown",
    "cut.yaml": "found:None apply:unknown",
}


@pytest.fixture
def directory(tmp_path):
    return restore(tmp_path)


def stored(name, number, kind="yaml"):
    return STORED.get(f"{HISTORY}/{name}/{number:06}.{kind}", {}).get("text")


@pytest.mark.parametrize("name", REVISIONS)
def test_every_revision_is_listed_with_its_record_content_and_log(directory, name):
    history = run(directory, "history", name)
    assert " ".join(f"{action}:{outcome}" for action, outcome in outcomes(history)) == REVISIONS[name]
    for number, revision in enumerate(history["revisions"], 1):
        record = json.loads(stored(name, number, "json"))
        for key in ("time", "user", "message", "sha256"):
            assert revision[key] == (record[key] or None)
        for key, kind in (("path", "yaml"), ("logFile", "log")):
            assert (revision[key] and Path(revision[key]).read_text()) == stored(name, number, kind)


@pytest.mark.parametrize(
    ("name", "options", "number"), [("broken.yaml", [], 2), ("gone.yaml", [], 2), ("web.yaml", ["--to", 1], 1)]
)
def test_rollback_restores_an_old_revision(directory, name, options, number):
    assert run(directory, "rollback", name, "-y", *options)["outcome"] == "installed"
    assert (directory / name).read_text() == stored(name, number)


def test_a_disabled_file_comes_back_with_its_mode(directory):
    assert run(directory, "enable", "old", "-y")["outcome"] == "installed"
    path = directory / "old.yaml"
    assert (path.read_text(), path.stat().st_mode & 0o777) == (stored("old.yaml", 3), 0o640)


def test_a_draft_is_resumed(directory, tmp_path):
    env = editor(tmp_path, "save(text.replace('name: Main', 'name: main'))")
    assert run(directory, "edit", "server", "--resume", "-y", env=env)["outcome"] == "installed"
    assert (directory / "server.yaml").read_text() == "# unfinished work\n" + stored("server.yaml", 1)


def test_a_new_change_follows_an_unfinished_one_and_loses_nothing(directory):
    assert apply(directory, "# later\n" + stored("slow.yaml", 4))["revision"] == 5
    assert outcomes(run(directory, "history", "slow"))[3:] == [("apply", "unknown"), ("apply", "installed")]
    for name, entry in STORED.items():
        if name.startswith(HISTORY) and "text" in entry and not name.endswith(".json"):
            assert (directory.parent / name).read_text() == entry["text"]
