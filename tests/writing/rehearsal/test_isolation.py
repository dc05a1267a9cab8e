"""Rehearsals of small pods on one lab node: what they can reach, what they leave, and how they are judged."""

import json
import select
import socket
import subprocess

import pytest

from tests.lab import machine
from tests.support import MANIFESTCTL, missing, wait_until
from tests.writing.rehearsal.stage import DIRECT, busybox, host_state, rehearse, request
from tests.writing.tools import ONE, apply_on, editor, ended, on_node, start_pod, terminal

pytestmark = pytest.mark.lab
ONCE = {"restartPolicy": "Never"}
PROBE = {"periodSeconds": 1, "failureThreshold": 1}


@pytest.fixture(scope="module")
def node():
    if reason := machine.unavailable():
        missing(reason)
    with machine.started() as node:
        yield node


@pytest.fixture
def folder(node, request):
    (path := node.folder / request.node.originalname[-30:]).mkdir(exist_ok=True)
    return path


def seen_by(node, script, mounts=(), files=None, spec=None, **fields):
    """The lines that a script prints in a rehearsal. It has to fail for them to be reported."""
    result = rehearse(node, busybox(f"{script}\nexit 9", mounts, spec, **fields), files)
    assert result["result"] == "failed", result
    return result["log"]


def wait_until_no_pod_is_left(node):
    names = 'labels."io.kubernetes.pod.namespace"==default'
    wait_until(lambda: not node.run("ctr", "-n", "k8s.io", "containers", "ls", "-q", names).stdout, 180)


def test_the_pod_sees_the_new_files_and_the_host_keeps_the_old(node, folder):
    for name in ("kept", "changed", "removed"):
        (folder / name).write_text("old\n")
    (folder / "link").symlink_to(folder / "changed")
    (single := node.folder / "single").write_text("old\n")
    node.run("sh", "-c", f"mkdir {folder}/inner && mount -t tmpfs x {folder}/inner && echo inner >{folder}/inner/file")
    files = {str(path): f"new {path.name}\n" for path in (folder / "link", folder / "sub/added", single)}
    wait_until_no_pod_is_left(node)
    before = host_state(node, folder, single)
    script = f"""cd {folder}; cat kept changed sub/added inner/file {single}
        rm removed; echo more | tee -a kept made inner/file {single} /file {node.folder}/created/file
        echo 1 2>/dev/null >/proc/sys/kernel/hostname || echo no sysctl
        mknod /disk b 8 0 2>/dev/null || echo no device"""
    lines = seen_by(node, script, [folder, single, node.folder / "created"], files)
    assert lines == ["old", "new link", "new added", "inner", "new single", "more", "no sysctl", "no device"]
    assert host_state(node, folder, single) == before
    assert not (node.folder / "created").exists()


@pytest.mark.parametrize("umask", ["022", "077"])
def test_a_new_file_and_its_folders_are_as_they_will_be_on_the_node(node, folder, umask):
    (top := folder / umask).mkdir()
    (folder / "source").write_text("new\n")
    look = f"cd {top}; echo $(stat -c %a:%u:%g a a/b a/b/new)"
    (folder / "web.yaml").write_text(json.dumps(busybox(f"{look}; exit 9", [top])))
    command = "apply", "-f", folder / "web.yaml", f"--put={top}/a/b/new={folder}/source", "-y", "-o", "json"
    forced = "--rehearse", "--force", "--no-wait"
    result = node.run("sh", "-c", f'umask {umask}; exec "$@"', "sh", *MANIFESTCTL, *command, *forced)
    (node.manifests / "web.yaml").unlink()
    on_the_node = node.run("sh", "-c", look).stdout.strip()
    assert on_the_node.endswith(" 600:0:0")
    assert json.loads(result.stdout)["rehearsal"]["reason"].endswith(f"code 9: {on_the_node}")


def test_a_user_reads_the_files_that_an_owner_or_an_acl_opens_to_it(node, folder):
    node.run("sh", "-c", f"cd {folder}; umask 077; touch listed; setfacl -m u:1000:r listed", check=True)
    files = {f"{folder}/{name}": f"{name}\n" for name in ("given", "listed", "closed")}
    script = f"cd {folder}; cat given listed closed 2>/dev/null; exit 9"
    pod = busybox(script, [folder], securityContext={"runAsUser": 1000})
    assert rehearse(node, pod, files, metadata={f"{folder}/given": [0o400, 1000, 0]})["log"] == ["given", "listed"]


def test_no_socket_of_the_host_is_reached(node, folder):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(str(folder / "log"))
        # logger sends to /dev/log, and the port is the kubelet's read-only port.
        script = f"ln -s {folder}/log /dev/log; logger hello; echo >/dev/null | nc 127.0.0.1 10255"
        for mount in (folder, folder / "log"):
            result = rehearse(node, busybox(script, [mount]))
            assert (result["result"], "refused" in result["reason"]) == ("skipped", True), result
        assert not select.select([listener], [], [], 0)[0]
        # The same pod does reach it once it is live.
        live = busybox(f"ln -s {folder}/log /dev/log; logger hello", [folder], ONCE)
        node.put("live.yaml", json.dumps({**live, "metadata": {"name": "live"}}))
        assert select.select([listener], [], [], 120)[0]
    (node.manifests / "live.yaml").unlink()


def test_etcds_data_is_hidden_from_any_pod(node):
    node.run("mkdir", "-p", "/var/lib/etcd/member/snap")
    script = "[ -d /var/lib/dpkg ] && [ -d /var/lib/etcd ] && [ -z $(ls /var/lib/etcd) ]"
    assert rehearse(node, busybox(script, ["/var/lib"], ONCE))["result"] == "passed"


def test_it_runs_as_the_kubelet_would_run_it(node, folder):
    (folder / "part").mkdir()
    (folder / "part/file").write_text("from the subPath\n")
    shared = {"name": "shared", "mountPath": "/shared"}
    first = {"name": "first", "image": "lab.local/busybox:1", "command": ["sh", "-c", "echo from init >/shared/file"]}
    spec = {
        "initContainers": [{**first, "volumeMounts": [shared]}],
        "volumes": [{"name": "shared"}, {"name": "host", "hostPath": {"path": str(folder)}}],
        "securityContext": {"runAsUser": 1000, "runAsGroup": 2000},
    }
    lines = seen_by(
        node,
        "cat file /part/file; echo $(WHERE) $(id -u):$(id -g); touch /tmp/x 2>/dev/null || echo read-only",
        spec=spec,
        volumeMounts=[shared, {"name": "host", "mountPath": "/part", "subPath": "part"}],
        workingDir="/shared",
        env=[
            {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}},
            {"name": "WHERE", "value": "at $(IP)"},
        ],
        securityContext={"readOnlyRootFilesystem": True},
    )
    assert lines == ["from init", "from the subPath", "at 192.0.2.10 1000:2000", "read-only"]


def test_a_failure_is_refused_and_can_be_forced(node):
    crashing = json.dumps(busybox("echo the cause; exit 7"))
    result = apply_on(node, crashing, "--rehearse")
    assert (result["exit"], result["outcome"], result["changed"]) == (1, "refused", False)
    assert result["rehearsal"] == {
        "result": "failed",
        "reason": "the container main exited with code 7: the cause",
        "checks": [],
    }
    assert not (node.manifests / "web.yaml").exists()
    result = apply_on(node, crashing, "--rehearse", "--force", "--no-wait")
    assert (result["outcome"], result["rehearsal"]["result"]) == ("installed", "failed")
    (node.manifests / "web.yaml").unlink()


@pytest.mark.slow
def test_another_pod_is_rehearsed_only_on_request(node):
    start_pod(node, ONE)
    assert on_node(node, "restart", "web", "--dry-run")["rehearsal"]["result"] == "skipped"
    result = on_node(node, "restart", "web", "--dry-run", "--rehearse")
    assert (result["exit"], result["outcome"], result["rehearsal"]["result"]) == (0, "dry-run", "passed")
    crash = editor(node.folder, "save(text.replace('trap exit TERM', 'echo the cause; exit 7'))")
    with terminal("edit", "web", "-y", "--rehearse", env=crash, node=node) as child:
        child.expect_exact("the cause. Edit again?")
        child.sendline("n")
        assert (ended(child), "your draft is kept" in child.before) == (1, True)
    assert on_node(node, "remove", "web", "-y", "--rehearse")["rehearsal"]["result"] == "skipped"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pod", "limits", "result", "reason"),
    [
        (busybox("exec httpd -f -p 10255", livenessProbe={"tcpSocket": {"port": 10255}}), {}, "passed", "its probes"),
        (
            busybox("touch /up; sleep 99", livenessProbe={"exec": {"command": ["ls", "/up"]}}),
            {},
            "passed",
            "its probes",
        ),
        (busybox("exec httpd -f", livenessProbe={**PROBE, "httpGet": {"port": 80}}), {}, "failed", "answers 404"),
        (busybox("sleep 99", livenessProbe={**PROBE, "tcpSocket": {"port": 80}}), {}, "failed", "refused"),
        (busybox("sleep 1"), {}, "failed", "exited with code 0"),
        (busybox("", command=["absent"]), {}, "failed", "absent"),
        (busybox("sleep 99", startupProbe={"tcpSocket": {"port": 80}}), {"seconds": 5}, "skipped", "after 5 s"),
        (
            busybox("while :; do :; done", startupProbe={**PROBE, "tcpSocket": {"port": 80}}),
            {"seconds": 8},
            "skipped",
            "after 8 s",
        ),
        (busybox("nc 192.0.2.77 80 2>/dev/null"), {}, "skipped", "network"),
        (busybox("mount -t tmpfs x /tmp", securityContext={"privileged": True}), {}, "skipped", "privileges"),
        (busybox("exit 1", spec={"runtimeClassName": "other"}), {}, "skipped", "sandbox"),
        (busybox("sleep 99", image="lab.local/absent:1"), {}, "skipped", "not on this node"),
        (busybox("head -c 400m /dev/zero | sort"), {"memory": 200 << 20}, "skipped", "200 MiB of memory"),
        (busybox("cat /dev/zero >/file"), {}, "skipped", "wrote more than"),
        (busybox("sleep 99"), {"reserve": 1 << 50}, "skipped", "short of memory"),
    ],
)
def test_verdicts(node, pod, limits, result, reason):
    seen = rehearse(node, pod, **limits)
    assert (seen["result"], reason in seen["reason"]) == (result, True), seen


@pytest.mark.slow
def test_a_kernel_that_allows_no_namespaces_means_skipped(node):
    result = node.run("setpriv", "--bounding-set=-sys_admin", *DIRECT, input=request(busybox("exit 1")))
    assert json.loads(result.stdout)["reason"] == "the kernel allows no new namespaces: operation not permitted"


# A step has been reached once this many processes match the pattern.
STEPS = {
    "started": ("manifestctl-rehearsa[l]", 1),
    "isolated": ("manifestctl-rehearsa[l]", 2),
    "runc": ("run rehearsa[l]", 1),
    "running": ("^sleep 4711", 1),
}
VICTIMS = {
    "command": "$!",
    "parent": "$(pgrep -of 'manifestctl-rehearsa[l]')",
    "process-1": "$(pgrep -nf 'manifestctl-rehearsa[l]')",
    "all": "$! $(pgrep -f 'manifestctl-rehearsa[l]')",
}
KILLS = [
    pytest.param(step, victim, marks=() if (step, victim) == ("running", "command") else pytest.mark.slow)
    for step in STEPS
    for victim in VICTIMS
]


@pytest.mark.parametrize(("step", "victim"), KILLS)
def test_nothing_is_left_after_a_kill(node, folder, step, victim):
    wait_until_no_pod_is_left(node)
    pod = busybox(f"touch {folder}/made; exec sleep 4711", [folder], startupProbe={"tcpSocket": {"port": 80}})
    (node.folder / "pod.json").write_text(json.dumps(pod))
    before, (pattern, count) = host_state(node, folder), STEPS[step]
    command = *MANIFESTCTL, "apply", "-f", node.folder / "pod.json", "--dry-run", "--rehearse"
    script = f"""\"$@\" & until [ $(pgrep -cf '{pattern}') -ge {count} ]; do kill -0 $! || exit 1; sleep 0.01; done
        kill -KILL {VICTIMS[victim]}; wait"""
    subprocess.run(node.command("sh", "-c", script, "sh", *command), check=True, timeout=300, start_new_session=True)
    wait_until(lambda: host_state(node, folder)["processes"] == before["processes"])
    if victim == "all":
        apply_on(node, ONE, "--dry-run")
    assert host_state(node, folder) == before


@pytest.mark.slow
def test_the_next_change_removes_the_view_of_an_image_that_a_kill_has_left(node):
    def snapshots():
        return node.run("ctr", "-n", "k8s.io", "snapshots", "ls").stdout

    image = next(row.split()[0] for row in snapshots().splitlines() if "Committed" in row)
    node.run("ctr", "-n", "k8s.io", "snapshots", "view", "manifestctl-rehearsal", image)
    assert "manifestctl-rehearsal" in snapshots()
    apply_on(node, ONE, "--dry-run")
    assert "manifestctl-rehearsal" not in snapshots()
