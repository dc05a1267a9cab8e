"""No failure ends in exit 1 once something has been written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from manifestctl.errors import Exit
from manifestctl.store.outcomes import Outcome
from manifestctl.writing.model import Ending, Result
from tests.support import MANIFESTCTL, manifestctl
from tests.writing.tools import ONE, TWO, listing, state_of

BROKEN = """
import importlib, sys
module, name = sys.argv.pop(1).split(":")
def broken(*_, **__): raise ZeroDivisionError("planted")
setattr(importlib.import_module(module), name, broken)
from manifestctl.__main__ import main
main()
"""


@pytest.fixture
def applying(directory):
    (directory / "web.yaml").write_text(ONE)
    (directory.parent / "web.yaml").write_text(TWO)
    return ["apply", "-f", str(directory.parent / "web.yaml"), "-y", "--dir", str(directory)]


def with_broken(function, arguments, **options):
    return subprocess.run(
        [sys.executable, "-c", BROKEN, function, *arguments], capture_output=True, text=True, **options
    )


@pytest.mark.parametrize("output", ["text", "json"])
@pytest.mark.parametrize("how", [">&-", ">/dev/full", "closed pipe", "<&- >&- 2>&-"])
def test_a_result_that_cannot_be_printed_ends_in_exit_3_and_says_what_the_file_holds(directory, applying, how, output):
    reader, writer = os.pipe()
    os.close(reader)
    command = ["sh", "-c", f'exec "$@" {how.removeprefix("closed pipe")}', "sh", *MANIFESTCTL, *applying, "-o", output]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (result.returncode, listing(directory)) == (3, {"web.yaml": TWO})
    if "2>&-" not in how:
        assert "standard output" in result.stderr
        assert result.stderr.endswith(f"  {directory}/web.yaml has the new content\n")


@pytest.mark.parametrize(
    ("function", "text", "said"),
    [
        ("manifestctl.cli.writing:result_lines", TWO, "web.yaml has the new content"),
        ("manifestctl.writing.commit:swap", ONE, "no file was changed"),
    ],
    ids=["after the swap", "before it"],
)
def test_an_unexpected_exception_ends_in_exit_3_with_its_traceback_in_the_log(
    directory, applying, function, text, said
):
    result = with_broken(function, applying)
    log = state_of(directory) / "errors.log"
    assert (result.returncode, listing(directory)) == (3, {"web.yaml": text})
    assert result.stderr.startswith(f"manifestctl: unexpected ZeroDivisionError: planted (the traceback is in {log})")
    assert result.stderr.endswith(f"{said}\n")
    assert ("Traceback" in log.read_text(), log.stat().st_mode & 0o777) == (True, 0o600)
    assert manifestctl(*applying).returncode == 0


def test_a_command_without_a_state_directory_logs_to_a_private_file(directory, applying, tmp_path):
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    result = with_broken("manifestctl.checking.file:advise", ["validate", directory], env=environment)
    log = Path(re.search(r"traceback is in (.*)\)", result.stderr)[1])
    assert (result.returncode, log.parent, log.stat().st_mode & 0o777) == (3, tmp_path, 0o600)
    assert not state_of(directory).exists()


def test_only_the_outcomes_of_a_success_exit_with_0():
    good = {outcome for outcome in Outcome if Result(None, Ending(outcome, "")).exit_code is Exit.OK}
    assert good == {"healthy", "running", "stopped", "installed", "unchanged", "dry-run"}
