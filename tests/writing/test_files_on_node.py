"""Host files and the way back, under a real kubelet."""

import sysconfig

from tests.support import pod, wait_until
from tests.writing.tools import (
    CRASHING,
    ONE,
    apply_on,
    editor,
    has_process,
    listing,
    on_node,
    outcomes,
    start_pod,
    state_of,
    terminal,
)

SETTINGS = "/etc/kubernetes/web.conf"
MOUNT = f"""\
    volumeMounts: [{{name: settings, mountPath: /web.conf, readOnly: true}}]
  volumes: [{{name: settings, hostPath: {{path: {SETTINGS}, type: File}}}}]
"""
NEVER_READY = pod(command="sleep 1002") + "    readinessProbe: {tcpSocket: {host: 127.0.0.1, port: 8080}}\n"


def reader(name):
    """A pod that sleeps for as long as its file says, and exits if that is no number."""
    return pod(name).replace("sleep 1000 & wait", "sleep `cat /web.conf` & wait $!") + MOUNT


def start_readers(node, *names):
    (settings := node.folder / "kubernetes/web.conf").write_text("2001")
    for name in names:
        start_pod(node, reader(name), name)
    return settings


def sleepers(node):
    return sorted(line.split()[-1] for line in node.run("pgrep", "-af", "^sleep 20").stdout.splitlines())


def test_a_file_restarts_its_readers_in_turn_and_a_failure_restores_it(node):
    settings = start_readers(node, "a", "b")
    result = on_node(node, "edit", SETTINGS, "-y", env=editor(node.folder, "save('2002')"))
    assert (result["outcome"], [effect["pod"] for effect in result["effects"]]) == (
        "running",
        ["default/a", "default/b"],
    )
    assert sleepers(node) == ["2002", "2002"]
    assert node.run("test", "-e", "/etc/.manifestctl").returncode == 1

    before = node.operations()
    result = on_node(node, "apply", "--put", f"{SETTINGS}=-", "-y", input="nonsense")
    assert (result["outcome"], settings.read_text(), sleepers(node)) == ("rolled-back", "2002", ["2002"] * 2), result
    assert not any(operation.endswith("/b") for operation in node.operations()[len(before) :])
    assert outcomes(on_node(node, "history", SETTINGS))[-2:] == [("apply", "rolled-back"), ("auto-rollback", "running")]
    assert outcomes(on_node(node, "history", "b"))[-1] == ("edit", "running")


def test_a_restart_that_would_kill_a_pod_is_refused_and_a_snapshot_leads_back(node):
    settings = start_readers(node, "web")
    (recorded,) = on_node(node, "snapshot")["pods"]
    assert (recorded["outcome"], recorded["files"]) == ("running", [SETTINGS])
    assert not on_node(node, "snapshot")["changed"]

    settings.unlink()
    for option in ("--dry-run", "-y"):
        result = on_node(node, "restart", "web", option)
        assert (result["exit"], "would not start again (host-path-type)" in result["message"]) == (1, True), result
    settings.write_text("nonsense")
    result = on_node(node, "restart", "web", "-y")
    assert (result["outcome"], "outside the manifest" in result["hint"]) == ("failed", True), result
    assert "+<hidden" in on_node(node, "diff", "web")["diff"]

    (node.manifests / "web.yaml").unlink()
    wait_until(lambda: "web" not in node.pods())
    result = on_node(node, "rollback", "web", "-y")
    assert (result["outcome"], result["files"], sleepers(node)) == ("running", [SETTINGS], ["2001"]), result
    assert listing(node.manifests) == {"web.yaml": reader("web")}


def test_rollback_passes_over_a_revision_whose_guard_was_taken_over(node):
    start_pod(node)
    (node.folder / "new.yaml").write_text(NEVER_READY)
    with terminal("apply", "-f", node.folder / "new.yaml", "-y", node=node) as child:
        child.expect("the new pod is starting")
        assert apply_on(node, CRASHING, "--force")["outcome"] == "failed"
    assert on_node(node, "rollback", "web", "-y")["outcome"] == "running"
    assert (listing(node.manifests), has_process(node, "sleep 1001")) == ({"web.yaml": ONE}, True)


def test_an_unexpected_error_in_the_guard_is_logged_and_not_a_success(node):
    start_pod(node)
    # Every interpreter on the node loads this from now on, and only the guard comes to use the function.
    planted = "import manifestctl.writing.guard.rollout as r; r.Rollout.run = lambda self: 1 / 0"
    node.run(
        "sh",
        "-ec",
        'mount -t overlay overlay -o "lowerdir=$0:$1" "$1"',
        planted_folder(node, planted),
        sysconfig.get_path("purelib"),
        check=True,
    )
    result = apply_on(node, pod(command="sleep 1002"))
    assert (result["exit"], result["outcome"], result["content"]) == (3, "unknown", "new"), result
    assert "ZeroDivisionError" in (state_of(node.manifests) / "errors.log").read_text()


def planted_folder(node, code):
    (folder := node.folder / "planted").mkdir()
    (folder / "sitecustomize.py").write_text(code)
    return folder
