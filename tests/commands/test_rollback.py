"""Which revision `rollback` returns to."""

import json

import pytest

from manifestctl.store.outcomes import Action, Outcome
from manifestctl.store.revisions import History, Revision
from manifestctl.store.state import Store
from tests.support import CASES, manifestctl, pod
from tests.writing.tools import ONE, THREE, TWO, apply, run

CONTENTS = {"A": ONE, "B": TWO, "C": THREE, "a": f"# a comment\n{ONE}", "D": pod(command="sleep 1004")}


def with_history(directory, story):
    """`story` has a word for each revision: its content, its action and its outcome."""
    (store := Store(directory)).prepare()
    for word in story.split():
        letter, action, outcome = [*word.split(":"), ""][:3]
        revision = Revision(0, "2026-01-01T00:00:00Z", Action(action), outcome=Outcome(outcome) if outcome else None)
        History(store, "web.yaml").add(revision, CONTENTS[letter].encode())
    (directory / "web.yaml").write_text(CONTENTS[letter])
    return History(store, "web.yaml")


@pytest.mark.parametrize(
    ("story", "number", "reason"),
    [
        ("A:found B:edit:healthy B:restart:failed C:edit:failed", 3, "seen to work (healthy"),
        ("A:found A:restart:failed B:edit:installed", 2, "not known to have failed"),
        ("A:apply:healthy B:edit:unknown C:edit:failed", 1, "seen to work"),
        ("A:found B:edit:unknown C:edit:failed", 1, "not known to have failed"),
        ("A:apply:healthy B:edit:installed C:edit:installed", 1, "seen to work"),
        ("A:snapshot:running B:found C:found", 1, "seen to work (running"),
        ("A:apply:healthy B:found C:edit:healthy", 2, "up until the next change"),
        ("A:apply:healthy B:found:failed C:edit:failed", 1, "seen to work"),
        ("A:apply:healthy a:edit:installed B:found", 2, "seen to work"),
        ("A:apply:healthy B:edit:healthy C:edit:healthy B:rollback:failed D:edit:failed", 3, "seen to work"),
        ("A:found B:edit:installed C:edit:installed", 2, "not known to have failed"),
        ("A:found:failed B:edit:failed", 1, "its pod was down too"),
    ],
)
def test_it_is_the_last_state_that_was_seen_to_work_and_it_says_why(directory, story, number, reason):
    with_history(directory, story)
    (notice,) = run(directory, "rollback", "web", "--dry-run")["notices"]
    assert (notice.startswith(f"back to revision {number}: "), reason in notice) == (True, True), notice


def edited(**changes):
    return lambda path: path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


@pytest.mark.parametrize(
    "harm",
    [
        lambda path: path.write_text("{"),
        lambda path: path.write_text("[" * 100_000),
        lambda path: (path.unlink(), path.mkdir()),
        lambda path: path.with_suffix(".yaml").write_text("edited"),
        lambda path: path.with_suffix(".yaml").unlink(),
        edited(sha256=7),
        edited(outcome="fine"),
        edited(outcome="pending", process={"pid": "x/../1", "start": []}),
        edited(traits={"mode": "rw", "uid": 0, "gid": 0, "attributes": None}),
        edited(files=["/etc/passwd"]),
    ],
)
def test_a_damaged_revision_is_named_and_passed_over(directory, harm):
    harm(with_history(directory, "A:apply:healthy B:edit:healthy C:edit:failed").path(2, "json"))
    assert "revision 2 is damaged" in run(directory, "history", "web")["damaged"][0]
    chosen = manifestctl("rollback", "web", "--to", 2, "-y", "--dir", directory)
    assert (chosen.returncode, "is damaged" in chosen.stderr) == (3, True)
    result = run(directory, "rollback", "web", "-y")
    assert ((directory / "web.yaml").read_text(), "revision 2 is damaged" in result["notices"][1]) == (ONE, True)


def test_what_is_overwritten_is_kept_even_where_its_revision_was_damaged(directory):
    with_history(directory, "A:found").path(1).unlink()
    apply(directory, TWO)
    run(directory, "rollback", "web", "-y")
    assert (directory / "web.yaml").read_text() == ONE


@pytest.mark.parametrize("is_there", [True, False])
def test_without_a_history_it_points_to_what_kubeadm_has(directory, is_there):
    text = (CASES / "kubeadm/1.34/kube-scheduler.yaml").read_text()
    for day in ("2026-01-02", "2026-03-04"):
        (backup := directory.parent / f"tmp/kubeadm-backup-manifests-{day}-00-00-00").mkdir(parents=True)
        (backup / "kube-scheduler.yaml").write_text(text)
    if is_there:
        (directory / "kube-scheduler.yaml").write_text(text)
    result = manifestctl("rollback", "kube-scheduler", "--dir", directory)
    assert result.returncode == 3
    assert f"apply -f {backup}/kube-scheduler.yaml" in result.stderr
    assert "kubeadm init phase control-plane scheduler" in result.stderr
    assert ("manifestctl edit kube-scheduler.yaml" in result.stderr) == is_there
