"""State that release 1.1.0 (commit a60b2ad) wrote on a node still opens, with its host files and transactions."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.promises.tools import promised, restore
from tests.support import MANIFESTCTL, missing
from tests.writing.tools import answered, editor, outcomes

STORED = promised("state-1.1.0")
CONFIG, ACCESS, KEY = "/srv/web/web.conf", "/srv/web/access.conf", "/srv/web/tls.key"
# The guard of slow.yaml was killed. So was the writer of cut.yaml, between its host file and its manifest.
REVISIONS = {
    "web.yaml": "snapshot:running set:running set:rolled-back auto-rollback:running",
    CONFIG: "found:running set:running set:rolled-back auto-rollback:running",
    ACCESS: "set:running",
    KEY: "found:running",
    "old.yaml": "snapshot:running disable:stopped",
    "gone.yaml": "snapshot:running remove:stopped",
    "slow.yaml": "snapshot:running set:unknown",
    "/srv/slow/slow.conf": "found:running set:unknown",
    "cut.yaml": "snapshot:running",
    "/srv/cut/cut.conf": "found:running",
}


class Site:
    """The restored files. Records name host files by their whole path, so commands see a /srv of their own."""

    def __init__(self, folder):
        self.folder, self.directory = folder, restore(folder, "1.1.0")
        unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
        self.prefix = [*unshare, "sh", "-c", 'mount --bind "$0" /srv && exec "$@"', folder / "srv"]

    def run(self, *arguments, env=None):
        command = [*self.prefix, *MANIFESTCTL, *arguments, "--dir", self.directory, "-o", "json"]
        options = {"stdin": subprocess.DEVNULL, "env": {**os.environ, **(env or {})}, "start_new_session": True}
        return answered(subprocess.run(command, capture_output=True, text=True, **options))

    def path(self, name):
        return self.folder / name[1:] if name.startswith("/") else self.directory / name

    def holds(self, name):
        """The text and the mode, or None for a file that is absent."""
        path = self.path(name)
        return (path.read_text(), path.stat().st_mode & 0o777) if path.exists() else None


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    if subprocess.run([*site.prefix, "true"]).returncode:
        missing("needs a mount namespace")
    return site


def stored(name, number, kind="yaml"):
    folder = f"files{name}" if name.startswith("/") else f"history/{name}"
    return STORED.get(f".manifestctl/manifests/{folder}/{number:06}.{kind}", {}).get("text")


@pytest.mark.parametrize("name", REVISIONS)
def test_every_revision_is_listed_with_its_record_content_and_log(site, name):
    history = site.run("history", name)
    assert " ".join(f"{action}:{outcome}" for action, outcome in outcomes(history)) == REVISIONS[name]
    assert not history["damaged"]
    for number, revision in enumerate(history["revisions"], 1):
        record = json.loads(stored(name, number, "json"))
        for key in ("time", "user", "message", "detail", "sha256"):
            assert revision[key] == (record[key] or None)
        for key, kind in (("path", "yaml"), ("logFile", "log")):
            assert (revision[key] and Path(revision[key]).read_text()) == stored(name, number, kind)


def test_a_diff_shows_every_file_of_a_transaction(site):
    result = site.run("diff", "web", "--from=1", "--to=2")
    assert "+      value: fast\n" in result["diff"]
    # The lines of a host file are hidden, since they may be secret.
    assert f"--- {CONFIG} (revision 1)\n+++ {CONFIG} (revision 2)\n@@ -1 +1 @@\n" in result["diff"]
    assert set(result["files"]) == {CONFIG, ACCESS}


def test_rollback_undoes_a_transaction_with_its_host_files(site):
    key = site.holds(KEY)
    assert site.run("rollback", "web", "-y")["outcome"] == "installed"
    assert site.holds("web.yaml") == (stored("web.yaml", 1), 0o600)
    assert (site.holds(CONFIG), site.holds(ACCESS), site.holds(KEY)) == (("workers = 1\n", 0o640), None, key)


def test_so_it_does_where_the_guard_was_killed(site):
    assert site.run("rollback", "slow", "-y")["outcome"] == "installed"
    assert (site.holds("slow.yaml")[0], site.holds("/srv/slow/slow.conf")[0]) == (stored("slow.yaml", 1), "old\n")


def test_a_half_written_transaction_is_put_back(site):
    assert site.holds("/srv/cut/cut.conf") == ("new\n", 0o644)
    site.run("history", "cut")
    assert (site.holds("cut.yaml")[0], site.holds("/srv/cut/cut.conf")) == (stored("cut.yaml", 1), ("old\n", 0o644))


@pytest.mark.parametrize(("command", "name", "mode"), [("enable", "old.yaml", 0o640), ("rollback", "gone.yaml", 0o600)])
def test_a_file_that_was_taken_out_comes_back_with_its_mode(site, command, name, mode):
    assert site.run(command, name, "-y")["outcome"] == "installed"
    assert site.holds(name) == (stored(name, 1), mode)


@pytest.mark.parametrize(
    ("name", "text"),
    [("web.yaml", "# unfinished work\n" + stored("web.yaml", 4)), (CONFIG, "workers = 2\n# unfinished work\n")],
    ids=["manifest", "host file"],
)
def test_a_draft_is_resumed(site, tmp_path, name, text):
    env = editor(tmp_path, "save(text.replace('name: Main', 'name: main'))")
    assert site.run("edit", name, "--resume", "-y", env=env)["outcome"] == "installed"
    assert site.holds(name)[0] == text


def test_the_views_of_the_whole_node_read_it_and_raise_no_false_alarm(site):
    files = {revision["file"] for revision in site.run("history")["revisions"]}
    assert files == {name for name in REVISIONS if not name.startswith("/")}
    assert site.run("diff")["pods"] == []
    site.path(CONFIG).write_text("workers = 9\n")
    assert [(pod["file"], pod["files"]) for pod in site.run("diff")["pods"]] == [("web.yaml", [CONFIG])]
