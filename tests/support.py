"""Small things that many tests need."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from manifestctl import validate_content

ROOT = Path(__file__).resolve().parent.parent
CASES = ROOT / "tests/cases"
# Other people's files are not part of the project; tests use them where they are present.
SHARED = Path(os.environ.get("SHARED_MATERIAL", ROOT.parent / "shared"))
# The Python of another checkout shows whether a test fails on an earlier commit. With -I it does not import this one.
OTHER_PYTHON = os.environ.get("MANIFESTCTL_UNDER_TEST")
MANIFESTCTL = [*([OTHER_PYTHON, "-I"] if OTHER_PYTHON else [sys.executable]), "-m", "manifestctl"]


def pod(name="web", *, command="sleep 1000", namespace="default"):
    """A manifest without findings that runs on a lab node and stops at once when asked."""
    return f"""\
apiVersion: v1
kind: Pod
metadata:
  name: {name}
  namespace: {namespace}
spec:
  hostNetwork: true
  containers:
  - name: main
    image: lab.local/busybox:1
    command:
    - sh
    - -c
    - trap exit TERM; {command} & wait
"""


def manifestctl(*arguments, env=None, **options):
    """Run the real program without a controlling terminal, and fail on a traceback."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run(
        [*MANIFESTCTL, *map(str, arguments)],
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        errors="replace",
        start_new_session=True,
        **{"timeout": 300, **options},
    )
    assert "Traceback" not in result.stderr, result.stderr
    return result


def wait_until(condition, seconds=60):
    """The first true result of `condition`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {condition}"
        time.sleep(0.05)
    return result


def missing(reason):
    """Skip for want of a program or a privilege, except where the environment promises them all."""
    if os.environ.get("REQUIRE_ALL_TESTS"):
        pytest.fail(reason)
    pytest.skip(reason)


def program(name):
    """The path of a program that a test needs, from this environment or from PATH."""
    path = shutil.which(name, path=os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")]))
    return path or missing(f"{name} is not installed")


def validated(*arguments, **options):
    """The exit code of `validate`, and its JSON for each file by name."""
    result = manifestctl("validate", "-o", "json", *arguments, **options)
    return result.returncode, {Path(file["path"]).name: file for file in json.loads(result.stdout)["files"]}


def findings(content, **options):
    """Rule, line and column of everything that is found in one manifest."""
    return [(found.rule, found.line, found.column) for found in validate_content(content, **options).findings]
