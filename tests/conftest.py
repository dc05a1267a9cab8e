import os
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

from tests.lab import control_plane, machine
from tests.support import missing

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

REAL_PLACES = [Path("/etc/kubernetes/manifests"), Path("/etc/kubernetes/.manifestctl")]


def pytest_configure():
    """`nohup` and `&` ignore these signals, and children would inherit that. A handler is not inherited."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_collection_modifyitems(items):
    for item in items:
        if "start_node" in item.fixturenames:
            item.add_marker(pytest.mark.lab)
    # The longest test starts first, or the other workers would wait for it at the end.
    items.sort(key=lambda item: item.path.name != "test_main_job.py")


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    """Keep the user's settings out of a test, and fail one that touches this machine's own manifests."""
    for name in os.environ:
        if name.startswith("MANIFESTCTL_") or name in ("KUBE_EDITOR", "VISUAL", "EDITOR", "NO_COLOR", "FORCE_COLOR"):
            monkeypatch.delenv(name)

    def stamps():
        return [os.path.exists(place) and place.stat().st_mtime_ns for place in REAL_PLACES]

    before = stamps()
    yield
    assert stamps() == before


@pytest.fixture
def directory(tmp_path):
    """An empty manifest directory that no kubelet watches."""
    path = tmp_path / "manifests"
    path.mkdir()
    return path


@pytest.fixture
def start_node():
    """Starts nodes with a real kubelet, and ends them after the test."""
    with ExitStack() as nodes:

        def start(release=machine.NEWEST, rescan="20s", suite=machine.SUITE):
            if reason := machine.unavailable(release, suite):
                missing(reason)
            return nodes.enter_context(machine.started(release, rescan, suite=suite))

        yield start


@pytest.fixture
def node(start_node):
    return start_node()


@pytest.fixture(scope="module")
def shared():
    with control_plane.started() as node:
        yield node


@pytest.fixture
def plane(shared):
    """A control plane that the tests of one module use in turn."""
    shared.wait_until_well()
    return shared
