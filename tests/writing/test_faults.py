"""A write is interrupted at each of its steps in turn, and many writers run at once."""

import itertools
import json
import os
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

from manifestctl import validate_content
from manifestctl.store.revisions import History
from manifestctl.store.state import Store
from tests.support import MANIFESTCTL
from tests.writing.faults import NOT_REACHED, forked_with_fault
from tests.writing.tools import ONE, THREE, TWO, listing, run, state_of

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture
def tmp_path():
    """In memory where that is possible, since these tests sync thousands of times."""
    validate_content(ONE)  # Loads the schema once, for every fork.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as name:
        yield Path(name)


def interrupted_runs(tmp_path, fault, command):
    """A fresh directory for each step, with the exit code and the messages of the run that failed there."""
    for step in itertools.count(1):
        directory = tmp_path / str(step) / "manifests"
        directory.mkdir(parents=True)
        (directory / "web.yaml").write_text(ONE)
        code = forked_with_fault(step, fault, [*command, "-y", "--dir", directory], tmp_path / "output")
        if code == NOT_REACHED:
            assert step > 30
            return
        yield directory, code, (tmp_path / "output").read_text()


def without_fault(tmp_path, directory, *command):
    forked_with_fault(10**9, "KILL", [*command, "-y", "--dir", directory, "-o", "json"], tmp_path / "output")
    return json.loads((tmp_path / "output").read_text())["outcome"]


@pytest.mark.parametrize("fault", ["KILL", "ENOSPC", "EIO"])
def test_a_fault_at_any_step_leaves_a_whole_manifest_and_the_next_command_recovers(tmp_path, fault):
    (tmp_path / "web.yaml").write_text(TWO)
    (tmp_path / "three.yaml").write_text(THREE)
    seen = set()
    for directory, code, output in interrupted_runs(tmp_path, fault, ["apply", "-f", tmp_path / "web.yaml"]):
        assert listing(directory) in ({"web.yaml": ONE}, {"web.yaml": TWO})
        has_landed = listing(directory) == {"web.yaml": TWO}
        seen.add(has_landed)
        if fault != "KILL":
            assert code in (0, 3), output
            assert ("the change was made" in output or "has the new content" in output) == has_landed, output

        assert without_fault(tmp_path, directory, "apply", "-f", tmp_path / "three.yaml") == "installed"
        history = History(Store(directory), "web.yaml")
        contents = [history.content(revision).decode() for revision in history.revisions()]
        assert contents == ([ONE, TWO, THREE] if has_landed else [ONE, THREE])
        assert not any(revision.is_unfinished for revision in history.revisions())
        assert listing(directory) == {"web.yaml": THREE}
        assert [path for path in state_of(directory).rglob("*") if path.name.startswith((".partial", "staged"))] == []
    assert seen == {False, True}


@pytest.mark.parametrize("fault", ["KILL", pytest.param("EIO", marks=pytest.mark.slow)])
def test_a_manifest_is_never_lost_on_its_way_to_being_disabled(tmp_path, fault):
    for directory, _, _ in interrupted_runs(tmp_path, fault, ["disable", "web"]):
        assert listing(directory) in ({"web.yaml": ONE}, {})
        assert without_fault(tmp_path, directory, "enable", "web") in ("installed", "unchanged")
        assert listing(directory) == {"web.yaml": ONE}


def test_twenty_writers_lose_nothing_and_a_reader_sees_only_whole_files(directory):
    manifest = directory / "web.yaml"
    manifest.write_text(ONE)
    seen, done = set(), threading.Event()

    def read():
        while not done.wait(0.0005):
            seen.add(
                (manifest.read_bytes() if manifest.exists() else None, *(path.name for path in directory.iterdir()))
            )

    reader = threading.Thread(target=read)
    reader.start()
    try:
        commands = [[*MANIFESTCTL, "set", "web", "--env", f"N{n}=x", "-y", "--dir", directory] for n in range(20)]
        writers = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
        assert [writer.wait() for writer in writers] == [0] * 20
    finally:
        done.set()
        reader.join()

    assert all(f"name: N{n}\n" in manifest.read_text() for n in range(20))
    assert len(run(directory, "history", "web")["revisions"]) == 21
    history = History(Store(directory), "web.yaml")
    assert len(seen) > 1
    assert seen <= {(history.content(revision), "web.yaml") for revision in history.revisions()}
