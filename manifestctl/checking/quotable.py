"""Finds the files whose secrets a message, a log or a stored outcome may quote."""

import os
from collections.abc import Iterator
from contextlib import suppress

from manifestctl.checking.file import policy_for
from manifestctl.checking.names import contents
from manifestctl.checking.pod_files import files_of
from manifestctl.errors import ManifestctlError
from manifestctl.node.discovery.site import Site
from manifestctl.secrets.gate import KnownFile
from manifestctl.store.reading import read_entry
from manifestctl.store.revisions import GOOD, History, recorded_host_files, recorded_names
from manifestctl.store.state import Store, is_host_file

UNREADABLE = (OSError, ManifestctlError)


def quotable_files(site: Site, state_dir: str | None) -> Iterator[KnownFile]:
    """Yields the manifests, their host files and earlier revisions. It passes over what it cannot read."""
    with suppress(*UNREADABLE):
        path, policy = site.directory, policy_for(site)
        for content in [read_entry(path).content] if os.path.isfile(path) else dict(contents(path)).values():
            yield False, content
            yield from ((True, file) for file in files_of(content, policy).values()) if site.owner else ()
    with suppress(*UNREADABLE):
        store = Store(site.directory, state_dir)
        for name in (*recorded_names(store), *recorded_host_files(store)):
            yield from _revisions(History(store, name))


def _revisions(history: History) -> Iterator[KnownFile]:
    """Yields those that may still run or have a log, and those whose outcome may quote one."""
    revisions = history.revisions()
    for revision in (*(one for one in revisions if one.detail and one.outcome not in GOOD), *revisions[-3:]):
        with suppress(*UNREADABLE):
            yield is_host_file(history.name), history.content(revision)
