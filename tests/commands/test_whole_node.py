"""What has changed on a node, and the way back: status, history and diff without a name, and rollback --all."""

import os
import time

import pytest

from manifestctl.store.process import timestamp
from manifestctl.store.revisions import KEPT, History
from manifestctl.store.state import Store
from tests.lab.control_plane import is_ready, with_flag
from tests.support import CASES, manifestctl, pod, wait_until
from tests.writing.tools import CRASHING, ONE, TWO, apply, has_process, listing, on_node, run, start_pod, state_of


@pytest.fixture
def plane(directory):
    """kubeadm's four manifests and a pod of the user's, with a snapshot."""
    for path in (CASES / "kubeadm/1.34").glob("*.yaml"):
        (directory / path.name).write_text(path.read_text())
    (directory / "web.yaml").write_text(ONE)
    assert run(directory, "snapshot", "-m", "all is well")["exit"] == 0
    return directory


def add_flag(directory, program, flag):
    path = directory / f"{program}.yaml"
    path.write_text(path.read_text().replace(f"    - {program}\n", f"    - {program}\n    - {flag}\n"))


def text(directory, *arguments):
    result = manifestctl(*arguments, "--dir", directory)
    return result.stdout + result.stderr


def outside(status):
    return {pod["file"]: pod["outsideChange"]["files"] for pod in status["pods"] if pod["changedOutside"]}


def changes(diff):
    return {pod["file"]: pod["change"] for pod in diff["pods"]}


def test_an_edit_by_hand_takes_the_place_of_our_last_change_until_a_snapshot(directory):
    (directory / "other.yaml").write_text(pod("other"))
    apply(directory, ONE)
    assert (outside(run(directory, "status")), "apply: installed" in text(directory, "status")) == ({}, True)

    start = timestamp(time.time() - 1)
    (directory / "web.yaml").write_text(TWO)
    # As cp -p leaves it.
    os.utime(directory / "web.yaml", (1e9, 1e9))
    other, web = run(directory, "status")["pods"]
    assert (other["changedOutside"], web["changedOutside"], web["lastChange"]["superseded"]) == (False, True, True)
    assert start <= web["outsideChange"]["time"] <= timestamp()
    shown = text(directory, "status")
    assert (f"outside: {web['outsideChange']['time']}" in shown, "installed" in shown) == (True, False)

    run(directory, "snapshot")
    assert (outside(run(directory, "status")), "installed" in text(directory, "status")) == ({}, False)


def test_the_same_content_written_again_is_no_change(plane):
    (plane / "web.yaml").write_text(ONE)
    assert (outside(run(plane, "status")), run(plane, "diff")["pods"]) == ({}, [])
    assert "nothing differs" in text(plane, "diff")


def test_diff_covers_the_node_and_gives_flags_before_text(plane):
    add_flag(plane, "kube-scheduler", "--v=4")
    (plane / "web.yaml").unlink()
    (plane / "new.yaml").write_text(pod("new"))
    (plane / "etcd.yaml").write_text("{")
    found = run(plane, "diff")
    expected = {"etcd.yaml": "changed", "kube-scheduler.yaml": "changed", "new.yaml": "added", "web.yaml": "deleted"}
    assert (found["exit"], changes(found)) == (0, expected)
    assert [(one["flag"], one["after"]) for pod in found["pods"] for one in pod["differences"]] == [("--v", "4")]
    assert found["pods"][-1]["time"] is None
    summary = text(plane, "diff").partition("\n--- ")[0]
    assert ("+ kube-scheduler: --v=4" in summary, "web.yaml was deleted" in summary) == (True, True)
    assert text(plane, "diff", "kube-scheduler").startswith("  + kube-scheduler: --v=4\n\n--- ")
    assert run(plane, "diff", "kube-scheduler")["differences"] == found["pods"][1]["differences"]

    run(plane, "snapshot")
    assert run(plane, "diff")["pods"] == []


def test_without_a_record_nothing_is_called_new(directory):
    (directory / "web.yaml").write_text(ONE)
    found = run(directory, "diff")
    assert (found["pods"], [one["file"] for one in found["notCompared"]]) == ([], ["web.yaml"])
    assert (run(directory, "history")["revisions"], "no revisions" in text(directory, "history")) == ([], True)
    result = manifestctl("rollback", "--all", "-y", "--dir", directory)
    assert (result.returncode, "no snapshot" in result.stderr, state_of(directory).exists()) == (3, True, False)


def test_the_node_wide_views_hide_secrets(plane):
    add_flag(plane, "kube-scheduler", "--client-secret=sesame-open-1234")
    (plane / "new.yaml").write_text(pod("new") + "    env: [{name: PASSWORD, value: sesame-open-5678}]\n")
    for command in (["diff"], ["diff", "kube-scheduler"], ["history"], ["rollback", "--all", "--dry-run"]):
        assert "sesame" not in text(plane, *command) + text(plane, *command, "-o", "json")
    assert "--client-secret=sesame-open-1234" in text(plane, "diff", "--show-secrets")


def test_history_is_one_timeline(plane, tmp_path):
    for name in ("web", "etcd", "web"):
        run(plane, "set", name, "--env", f"A={time.time()}", "-y")
    (tmp_path / "source").write_text("a\n")
    run(plane, "apply", "--put", f"{tmp_path}/app.conf={tmp_path}/source", "-y")
    add_flag(plane, "kube-scheduler", "--v=4")
    found = run(plane, "history")
    assert [(one["file"], one["action"], one["current"]) for one in found["revisions"][5:]] == [
        ("web.yaml", "set", False),
        ("etcd.yaml", "set", True),
        ("web.yaml", "set", True),
        (f"{tmp_path}/app.conf", "apply", True),
    ]
    assert [(one["file"], one["change"]) for one in found["unrecorded"]] == [("kube-scheduler.yaml", "changed")]
    assert found["snapshot"]["message"] == "all is well"
    assert "kube-scheduler.yaml changed" in text(plane, "history")


def test_rollback_all_undoes_every_change_in_order_and_loses_nothing(plane):
    before = listing(plane)
    for program in ("kube-scheduler", "kube-apiserver"):
        add_flag(plane, program, "--v=4")
    run(plane, "set", "etcd", "--flag", "log-level=warn", "-y")
    run(plane, "disable", "web", "-y")
    (plane / "a-new.yaml").write_text(pod("new"))
    changed = listing(plane)
    assert (run(plane, "rollback", "--all", "--dry-run")["outcome"], listing(plane)) == ("dry-run", changed)
    assert (run(plane, "rollback", "--all")["outcome"], listing(plane)) == ("refused", changed)

    result = run(plane, "rollback", "--all", "-y")
    order = ["etcd.yaml", "kube-apiserver.yaml", "kube-scheduler.yaml", "web.yaml", "a-new.yaml"]
    assert ([os.path.basename(one["path"]) for one in result["changes"]], result["exit"]) == (order, 0)
    assert (listing(plane), run(plane, "diff")["pods"]) == (before, [])
    assert not any((state_of(plane) / "disabled").iterdir())
    assert run(plane, "rollback", "--all", "-y")["outcome"] == "unchanged"
    run(plane, "rollback", "a-new", "-y")
    assert listing(plane)["a-new.yaml"] == pod("new")


def test_a_snapshot_that_adds_no_revision_still_counts(directory):
    (directory / "old.yaml").write_text(pod("old"))
    run(directory, "snapshot")
    apply(directory, ONE)
    run(directory, "disable", "old", "-y")
    assert not run(directory, "snapshot")["changed"]
    apply(directory, TWO)
    run(directory, "enable", "old", "-y")
    run(directory, "rollback", "--all", "-y")
    assert (listing(directory), listing(state_of(directory) / "disabled")) == (
        {"web.yaml": ONE},
        {"old.yaml": pod("old")},
    )


def test_a_copy_that_hides_a_manifest_goes_with_its_rollback(plane):
    before = listing(plane)
    (plane / "web.yaml.bak").write_text(ONE)
    (plane / "web.yaml").write_text(TWO)
    assert (run(plane, "rollback", "--all", "-y")["exit"], listing(plane)) == (0, before)


def test_what_the_snapshot_could_not_use_stays(directory):
    files = {"web.yaml": ONE, "web.yaml.bak": ONE, "wreck.yaml": "{"}
    for name, content in files.items():
        (directory / name).write_text(content)
    run(directory, "snapshot")
    (directory / "wreck.yaml").write_text(pod("mended"))
    result = run(directory, "rollback", "--all", "-y")
    assert [one["file"] for one in result["left"]] == ["web.yaml", "wreck.yaml"]
    assert listing(directory) == files | {"wreck.yaml": pod("mended")}


@pytest.mark.parametrize("since", ["", "{"])
def test_etcd_stays_on_the_data_that_it_has_moved_to(plane, tmp_path, since):
    before, path = listing(plane), plane / "etcd.yaml"
    moved = before["etcd.yaml"].replace("path: /var/lib/etcd", f"path: {tmp_path}/restored")
    path.write_text(moved)
    assert (run(plane, "rollback", "--all", "-y")["left"], listing(plane)) == ([], before)

    (tmp_path / "restored/member").mkdir(parents=True)
    apply(plane, moved)
    path.write_text(moved + since)
    (plane / "web.yaml").write_text(TWO)
    (left,) = run(plane, "rollback", "--all", "-y")["left"]
    assert listing(plane) == before | {"etcd.yaml": moved + since}
    run(plane, *left["reason"].split("`")[1].split()[1:], "-y")
    assert listing(plane) == before


def test_the_snapshot_outlives_pruning_and_a_purge_is_named(directory):
    apply(directory, TWO)
    apply(directory, ONE)
    run(directory, "snapshot")
    history = History(Store(str(directory)), "web.yaml")
    for _ in range(KEPT):
        history.add(history.latest(), ONE.encode())
    apply(directory, TWO)
    assert history.get(3) is None
    assert (run(directory, "rollback", "--all", "-y")["exit"], listing(directory)) == (0, {"web.yaml": ONE})

    apply(directory, TWO)
    run(directory, "purge", "web", "--keep", "1", "-y")
    assert "purged or damaged; nothing was changed" in text(directory, "rollback", "--all", "-y")


@pytest.mark.parametrize("record", ["", '{"version": 1}', '{"version": 1, "revisions": {"web.yaml": "1"}}'])
def test_a_damaged_record_of_the_snapshot_takes_no_pod_out(plane, record):
    (state_of(plane) / "snapshot.json").write_text(record)
    assert "is not a valid record" in text(plane, "rollback", "--all", "-y")
    assert len(listing(plane)) == 5


@pytest.mark.parametrize("words", ["rollback", "rollback web --all", "rollback --all --to 1", "diff --from 1", "set"])
def test_wrong_usage(plane, words):
    assert manifestctl(*words.split(), "--dir", plane).returncode == 2


def test_set_changes_several_pods_in_order(plane):
    result = run(plane, "set", "kube-scheduler", "kube-apiserver", "kube-scheduler.yaml", "--flag", "v=4", "-y")
    assert [os.path.basename(one["path"]) for one in result["changes"]] == [
        "kube-apiserver.yaml",
        "kube-scheduler.yaml",
    ]
    assert sorted(name for name, content in listing(plane).items() if "--v=4" in content) == [
        "kube-apiserver.yaml",
        "kube-scheduler.yaml",
    ]
    assert run(plane, "set", "kube-scheduler", "kube-apiserver", "--flag", "v=4", "-y")["outcome"] == "unchanged"


@pytest.mark.parametrize(("other", "flag"), [("web", "v=4"), ("etcd", "profiling=false")])
def test_set_changes_no_pod_if_one_is_refused(plane, other, flag):
    before = listing(plane)
    result = run(plane, "set", "kube-apiserver", other, "--flag", flag, "-y")
    assert (result["exit"], [one["outcome"] for one in result["changes"]]) == (1, ["refused"] * 2)
    assert (f"refused: {other}.yaml" in result["message"], listing(plane)) == (True, before)


@pytest.mark.parametrize("command", ["set", "apply", "edit", "restart", "rollback", "tidy", "disable", "remove"])
def test_help_lists_the_everyday_options_before_the_rest(command):
    shown = manifestctl(command, "--help").stdout
    own, _, rest = shown.partition("Everyday options:")
    assert rest.index("--dry-run") < rest.index("--force") < rest.index("--drain") < rest.index("--state-dir")
    assert "--timeout SECONDS" not in own


def test_on_a_node_pods_go_back_with_the_files_that_they_share(node):
    config, source = node.folder / "app.conf", node.folder / "source"
    source.write_text("one\n")
    start_pod(node)
    start_pod(node, pod("db", command="sleep 2000"), "db")
    mounted = on_node(node, "set", "web", "db", "--put", f"{config}={source}", "--mount", f"{config}:/app.conf", "-y")
    assert [one["outcome"] for one in mounted["changes"]] == ["running"] * 2
    on_node(node, "snapshot")
    before = listing(node.manifests)

    source.write_text("two\n")
    assert on_node(node, "apply", "--put", f"{config}={source}", "-y")["exit"] == 0
    assert outside(on_node(node, "status")) == {}
    config.write_text("three\n")
    assert outside(on_node(node, "status")) == {"db.yaml": [str(config)], "web.yaml": [str(config)]}
    assert "three" not in node.manifestctl("diff").stdout
    assert node.manifestctl("diff", "--show-secrets").stdout.count("-two\n+three\n") == 1

    node.put("web.yaml", CRASHING)
    (node.manifests / "db.yaml").unlink()
    start_pod(node, pod("new", command="sleep 3000"), "new")
    wait_until(lambda: not has_process(node, "sleep 2000"))
    result = on_node(node, "rollback", "--all", "-y")
    assert [one["outcome"] for one in result["changes"]] == ["running", "stopped"], result
    assert (listing(node.manifests), config.read_text()) == (before, "one\n")
    assert [has_process(node, f"sleep {seconds}") for seconds in (1001, 2000, 3000)] == [True, True, False]

    (node.manifests / "web.yaml").rename(node.manifests / "web.yml")
    node.put("db.yaml.bak", pod("db", command="sleep 2001"))
    wait_until(lambda: has_process(node, "sleep 2001"))
    result = on_node(node, "rollback", "--all", "-y")
    assert (result["exit"], listing(node.manifests)) == (0, before), result
    status = on_node(node, "status")
    assert (status["exit"], outside(status), has_process(node, "sleep 2000")) == (0, {}, True)


@pytest.mark.slow
def test_a_control_plane_that_is_down_goes_back_as_a_whole(node):
    node.call("control-plane")
    wait_until(lambda: {one["outcome"] for one in on_node(node, "snapshot")["pods"]} == {"healthy"}, 300)
    before = listing(node.manifests)
    changed = on_node(node, "set", "kube-scheduler", "kube-controller-manager", "--flag", "profiling=false", "-y")
    assert [one["outcome"] for one in changed["changes"]] == ["healthy"] * 2
    assert outside(on_node(node, "status")) == {}
    for program in ("etcd", "kube-apiserver"):
        node.put(f"{program}.yaml", with_flag(node, program, "--no-such-flag=1"))
    wait_until(lambda: [one["state"] for one in on_node(node, "status")["pods"]].count("crashing") >= 2, 300)
    assert list(outside(on_node(node, "status"))) == ["etcd.yaml", "kube-apiserver.yaml"]
    result = on_node(node, "rollback", "--all", "-y")
    assert [one["outcome"] for one in result["changes"]] == ["healthy"] * 4, result
    assert (listing(node.manifests), is_ready(node), on_node(node, "diff")["pods"]) == (before, True, [])
