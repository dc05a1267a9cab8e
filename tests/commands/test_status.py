import json
import subprocess

from tests.support import MANIFESTCTL, manifestctl, pod, wait_until

SERVER = "echo ok >/tmp/index.html; httpd -f -p 8080 -h /tmp"
CRASH = pod("crash", command="echo run $(cat /proc/sys/kernel/random/uuid); echo no such flag >&2; exit 2; true")
PROBED = """\
    env: [{name: WORD, value: "yes"}]
    ports: [{name: web, containerPort: 8080}]
    livenessProbe: {httpGet: {port: web}}
    readinessProbe: {exec: {command: [test, $(WORD), =, "yes"]}}
"""
STEP = "  initContainers: [{name: step, image: 'lab.local/busybox:1', command: [sh, -c, 'echo stuck; exit %d']}]\n"


def pods(node):
    return {
        one["file"] or one["pod"]: one for one in json.loads(node.manifestctl("status", "-o", "json").stdout)["pods"]
    }


def states(node):
    return {name: one["state"] for name, one in pods(node).items()}


def test_away_from_a_node_nothing_is_claimed(directory):
    (directory / "web.yaml").write_text(pod())
    result = manifestctl("status", "--dir", directory)
    assert (result.returncode, result.stdout.splitlines()[1].split()[:3]) == (0, ["default/web", "web.yaml", "unknown"])
    assert "this machine has no kubelet" in result.stdout
    result = manifestctl("logs", directory / "web.yaml")
    assert (result.returncode, "no kubelet" in result.stderr) == (3, True)


def test_each_state_and_its_reason(node):
    files = {
        "plain.yaml": (pod("plain") + STEP % 0, "running", None),
        "web.yaml": (pod(command=SERVER) + PROBED, "healthy", None),
        "done.yaml": (pod("done", command="true") + "  restartPolicy: Never\n", "completed", None),
        "crash.yaml": (CRASH, "crashing", "the container main exited with code 2"),
        "init.yaml": (pod("init") + STEP % 1, "crashing", "the container step exited with code 1: stuck"),
        "typo.yaml": (pod("typo").replace("- sh", "- shh"), "crashing", "executable file not found"),
        "image.yaml": (pod("image").replace(":1", ":2") + "    imagePullPolicy: Never\n", "pending", "busybox:2"),
        "big.yaml": (pod("big") + "    resources: {requests: {cpu: 9000}}\n", "pending", "cpu"),
        "echo.yaml": (pod("echo") + "    readinessProbe: {tcpSocket: {port: 8080}}\n", "unhealthy", "held by httpd"),
        "wreck.yaml": (pod("wreck").replace("true", "yess"), "rejected", "line 7"),
    }
    for name, (text, _, _) in files.items():
        node.put(name, text)

    def wrong():
        found = pods(node)
        return {
            name: found[name]
            for name, (_, state, reason) in files.items()
            if found[name]["state"] != state or (reason or "") not in (found[name]["reason"] or "")
        }

    wait_until(lambda: not wrong(), 120)
    assert [pods(node)["web.yaml"][key] for key in ("matches", "restarts", "generations")] == [True, 0, 1]
    result = node.manifestctl("status")
    assert (result.returncode, "\n  the container step exited with code 1: stuck\n" in result.stdout) == (1, True)


def test_with_the_kubelet_down_what_runs_is_held_against_the_files(node):
    node.put("web.yaml", pod(command="echo hello; sleep 1000"))
    node.put("gone.yaml", pod("gone", command="echo still here; sleep 1000"))
    wait_until(lambda: node.manifestctl("status").returncode == 0)
    node.call("kubelet", "stop")
    node.put("web.yaml.bak", pod(command="sleep 5").replace("  name: web", "  name: web\n  labels: {a: b}"))
    (node.manifests / "gone.yaml").unlink()

    found = pods(node)
    assert states(node) == {"web.yaml.bak": "running", "default/gone": "orphaned"}
    assert (found["web.yaml.bak"]["shadowed"], found["web.yaml.bak"]["differences"]) == (
        ["web.yaml"],
        ["command", "labels"],
    )
    assert "the kubelet is not running" in node.manifestctl("status").stdout

    node.run("sh", "-c", "kill $(pidof containerd)")
    wait_until(lambda: states(node) == {"web.yaml.bak": "unknown"})
    assert node.manifestctl("logs", "web-node1").stdout == "hello\n"
    assert node.manifestctl("logs", "gone").stdout == "still here\n"


def test_logs_of_a_crash_loop(node):
    # The kubelet deletes the earlier log once the next container has ended, so it has to be stopped before that.
    node.put("crash.yaml", CRASH.replace(" >&2", "; sleep 8"))
    with subprocess.Popen(
        node.command("timeout", 120, *MANIFESTCTL, "logs", "-f", "crash"), stdout=subprocess.PIPE, text=True
    ) as follower:
        followed = [follower.stdout.readline() for _ in range(4)]
        node.call("kubelet", "stop")
        latest = node.manifestctl("logs", "crash").stdout
        previous = node.manifestctl("logs", "crash", "--previous").stdout
        last = json.loads(node.manifestctl("logs", "crash", "--tail", 1, "-o", "json").stdout)
        wrong = node.manifestctl("logs", "crash", "-c", "mian")
        node.call("down")
    assert followed[1::2] == ["no such flag\n"] * 2
    assert followed[0] != followed[2]
    assert (latest[:4], previous[:4], latest != previous) == ("run ", "run ", True)
    assert (last["stream"], last["text"]) == ("stdout", "no such flag")
    assert (wrong.returncode, "it has main" in wrong.stderr) == (2, True)


def test_an_empty_log_is_said_to_be_empty(node):
    node.put("web.yaml", pod())
    wait_until(lambda: node.running("web"))
    result = node.manifestctl("logs", "web")
    assert (result.returncode, result.stdout, "has logged nothing" in result.stderr) == (0, "", True)


def test_a_failed_change_shows_in_status_and_its_log_is_kept(node):
    node.put("crash.yaml", pod("crash"))
    wait_until(lambda: node.running("crash"))
    assert node.manifestctl("apply", "-f", "-", "-y", input=CRASH).returncode == 4
    found = pods(node)["crash.yaml"]
    assert (found["state"], found["matches"]) == ("running", True)
    assert (found["lastChange"]["outcome"], found["lastChange"]["rollback"]["outcome"]) == ("rolled-back", "running")
    assert "no such flag" in node.manifestctl("logs", "crash", "--previous").stdout
    assert node.manifestctl("disable", "crash", "-y").returncode == 0
    wait_until(lambda: states(node) == {"crash.yaml": "disabled"})
