"""Several files in one transaction, through a command that the engine has never heard of."""

import bisect
import itertools
import json
import os
import sys
import tempfile
from pathlib import Path

import click
import pytest

from manifestctl import validate_content
from manifestctl.checking.file import policy_for
from manifestctl.cli import boundary, writing
from manifestctl.node.discovery.site import find_site
from manifestctl.store.outcomes import Action
from manifestctl.store.revisions import History
from manifestctl.store.state import Store
from manifestctl.writing.model import FileRequest, Request, Workspace
from manifestctl.writing.plan import make_plan
from manifestctl.writing.recovery import open_store
from tests.support import CASES
from tests.writing.faults import NOT_REACHED, forked_with_fault
from tests.writing.tools import ONE, TWO, state_of

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

OLD = {"manifests/web.yaml": ONE, "etc/changed.conf": "old"}
NEW = {"manifests/web.yaml": TWO, "etc/changed.conf": "new", "etc/added.conf": "added"}


def request_for(contents):
    files = (FileRequest(name, lambda _, text=text: text and text.encode()) for name, text in contents.items())
    return Request(Action.APPLY, tuple(files))


@click.command("three")
@writing.session
def three(session):
    top = Path(session.workspace.site.directory).parent
    return session.run(request_for({str(top / name).removeprefix(f"{top}/manifests/"): NEW[name] for name in NEW}))


def entry():
    sys.exit(boundary.run(lambda state: three.main(standalone_mode=False, obj=state)))


@pytest.fixture
def tmp_path():
    """In memory where that is possible, since these tests sync thousands of times."""
    validate_content(ONE)  # Loads the schema once, for every fork.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as name:
        yield Path(name)


def prepared(top):
    for name, text in OLD.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)
    return top


def files_in(top):
    return {str(path.relative_to(top)): path.read_text() for path in top.glob("[me]*/*")}


def run_three(top, step=10**9, fault="KILL"):
    return forked_with_fault(step, fault, ["-y", "--dir", top / "manifests"], top / "said", entry)


def run_history(top, step=10**9):
    return forked_with_fault(step, "KILL", ["history", "web", "--dir", top / "manifests"], top / "said")


def assert_all_old_or_all_new(top):
    assert files_in(top) in (OLD, NEW)
    store = Store(top / "manifests")
    for name in NEW:
        history = History(store, name.removeprefix("manifests/") if "manifests" in name else str(top / name))
        kept = [history.content(revision).decode() for revision in history.revisions()]
        if files_in(top) == NEW:
            assert kept == [contents[name] for contents in (OLD, NEW) if name in contents]
        else:
            assert kept in ([], [OLD.get(name)])
        assert not any(revision.outcome == "writing" for revision in history.revisions())


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["KILL", "ENOSPC", "EIO"])
def test_three_files_are_never_torn_lost_or_left_mixed_by_a_fault_at_any_step(tmp_path, fault):
    seen = set()
    for step in itertools.count(1):
        top = prepared(tmp_path / str(step))
        if (code := run_three(top, step, fault)) == NOT_REACHED:
            break
        found = files_in(top)
        assert all(text in (OLD.get(name), NEW[name]) for name, text in found.items())
        assert found.keys() >= OLD.keys()
        seen.add(sum(found.get(name) == NEW[name] for name in NEW))
        if fault != "KILL":
            said = (top / "said").read_text()
            assert (code in (0, 3), found in (OLD, NEW)) == (True, True), said
            assert ("has the new content" in said) == (found == NEW), said

        open_store(str(top / "manifests"), None)
        assert_all_old_or_all_new(top)
    assert seen == ({0, 1, 2, 3} if fault == "KILL" else {0, 3})
    assert [path for path in state_of(top / "manifests").rglob("*") if path.name.startswith(".partial")] == []


def test_a_kill_during_the_recovery_is_recovered_from_too(tmp_path):
    def killed_at(step, name):
        run_three(top := prepared(tmp_path / name), step)
        return top

    def has_begun(step):
        return files_in(killed_at(step, f"a{step}"))["etc/changed.conf"] == "new"

    mixed = bisect.bisect_left(range(2000), True, key=has_begun)
    for step in itertools.count(1):
        top = killed_at(mixed, f"b{step}")
        assert files_in(top) not in (OLD, NEW)
        code = run_history(top, step)
        run_history(top)
        assert files_in(top) == OLD
        assert_all_old_or_all_new(top)
        if code == NOT_REACHED:
            break
    assert step > 10


def test_the_result_names_every_file(tmp_path):
    top = prepared(tmp_path)
    forked_with_fault(10**9, "KILL", ["-y", "-o", "json", "--dir", top / "manifests"], top / "said", entry)
    result = json.loads((top / "said").read_text())
    assert (result["outcome"], result["path"]) == ("installed", str(top / "manifests/web.yaml"))
    assert result["files"] == [str(top / "etc/added.conf"), str(top / "etc/changed.conf")]


def test_a_file_is_there_before_a_manifest_names_it_and_stays_until_none_does(directory):
    stock = (CASES / "kubeadm/1.34/kube-apiserver.yaml").read_text()

    def naming(policy):
        return stock.replace("- kube-apiserver\n", f"- kube-apiserver\n    - --audit-policy-file={policy}\n")

    site = find_site(str(directory))
    workspace = Workspace(site, policy_for(site), Store(str(directory)))
    stock = stock.replace("path: /etc/kubernetes/pki\n", f"path: {directory.parent}\n")
    (directory / "api.yaml").write_text(naming("/etc/kubernetes/pki/old.yaml"))
    old, new, gone = (directory.parent / name for name in ("old.yaml", "new.yaml", "gone.yaml"))
    for path in (old, gone):
        path.write_text("before")
    wanted = {str(gone): None, str(old): "after", "api.yaml": naming("/etc/kubernetes/pki/new.yaml"), str(new): "x"}
    changes = make_plan(workspace, request_for(wanted)).transaction.changes
    assert [change.name for change in changes] == [str(new), "api.yaml", str(old), str(gone)]
