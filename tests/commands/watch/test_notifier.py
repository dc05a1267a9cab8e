"""The two changes that we make to watchdog's private parts still have their effect."""

import gc
from contextlib import contextmanager
from queue import Empty, SimpleQueue

import pytest

from manifestctl.checking.file import CheckSettings
from manifestctl.commands.watch import notifier
from manifestctl.commands.watch.manifest_files import ManifestFiles
from manifestctl.kubelet.releases import NEWEST_RECORDED


@contextmanager
def events_of(directory):
    inbox = SimpleQueue()
    source = notifier.Notifier(ManifestFiles(str(directory), CheckSettings(NEWEST_RECORDED, "node1", 20)), inbox, False)
    source.attach()
    try:
        yield inbox
    finally:
        source.detach()


def test_we_decide_how_long_half_a_rename_is_held(directory, monkeypatch):
    monkeypatch.setattr(notifier, "PAIRING_SECONDS", 3)
    (directory / "a").touch()
    with events_of(directory) as inbox:
        (directory / "a").rename(directory.parent / "a")
        # Left alone, watchdog delivers it after half a second.
        with pytest.raises(Empty):
            inbox.get(timeout=1)
        assert inbox.get(timeout=60)[:2] == ("left", "a")


def test_renames_are_not_kept(directory):
    (directory / "0").touch()
    with events_of(directory) as inbox:
        for number in range(100):
            (directory / str(number)).rename(directory / str(number + 1))
            assert [inbox.get(timeout=60).kind for _ in range(2)] == ["left", "arrived"]
        gc.collect()
        assert sum(type(each).__name__ == "InotifyEvent" for each in gc.get_objects()) < 20
