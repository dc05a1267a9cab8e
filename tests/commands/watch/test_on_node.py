"""`watch` beside a real kubelet: what it says must be what the kubelet's log shows."""

import base64
import json
import re
import time

from manifestctl.commands.watch.rescans import TOLERANCE
from manifestctl.node.discovery.inotify import ATTACH_SECONDS
from tests.commands.watch.watcher import UNIT, Watcher, operations
from tests.lab.machine import OPERATION
from tests.support import CASES, MANIFESTCTL, pod, wait_until

PERIOD = 5
VIM = "vim -Nu NONE -i NONE -es -c 'set backupskip=' -c wq"
RESCAN_MARK = 'Could not process manifest file" err="/etc/kubernetes/manifests/z'
RESTART = ["REMOVE default/web", "ADD default/web"]


def watching(node):
    """With the capabilities that the systemd unit leaves it."""
    allowed = re.search(r"^CapabilityBoundingSet=(.*)", UNIT.read_text(), re.MULTILINE)[1].lower().split()
    bounds = ",".join(["-all", *(name.replace("cap_", "+") for name in allowed)])
    return Watcher(program=node.command("setpriv", "--no-new-privs", "--bounding-set", bounds, *MANIFESTCTL))


def on_node(node, script):
    node.run("sh", "-ec", f"cd /etc/kubernetes/manifests; {script}", check=True)


def await_rescan(node):
    """Returns how many operations were logged before it. The rejected file `z` marks each rescan in the log."""

    def stretches():
        return node.log.read_text(errors="replace").split(RESCAN_MARK)

    before = len(stretches())
    wait_until(lambda: len(stretches()) > before)
    return sum(len(json.loads(names)) for _, names in OPERATION.findall("".join(stretches()[:before])))


def test_everyday_mistakes_are_reported_as_the_kubelet_logs_them(start_node):
    node = start_node(rescan=f"{PERIOD}s")
    node.put("x.yaml", pod())
    node.put("z", "no manifest")
    wait_until(lambda: node.running("web"))

    def step(script):
        """The operations now and at the rescan, as told and as logged."""
        start, told = await_rescan(node), len(watcher.lines)
        time.sleep(2 * TOLERANCE)
        on_node(node, script)
        rescan = await_rescan(node)
        time.sleep(PERIOD / 2)
        lines, logged = watcher.lines[told:], node.operations()
        return (
            (operations(lines, "now"), operations(lines, "next-rescan")),
            (logged[start:rescan], logged[rescan:]),
            lines,
        )

    with watching(node) as watcher:
        assert f"rescans every {PERIOD} s" in watcher.lines[0]["message"]
        await_rescan(node)
        # Until the watch has seen two rescans, it does not know their phase.
        await_rescan(node)

        told, logged, lines = step("cp x.yaml x.yaml.bak")
        assert told == logged == (RESTART, [])
        assert lines[-1]["pods"] == {"default/web": "x.yaml.bak"}

        told, logged, lines = step("rm x.yaml.bak")
        assert told == logged == (["REMOVE default/web"], ["ADD default/web"])
        assert all(line["certain"] for line in lines)

        told, logged, lines = step("cp x.yaml ../good; echo '  broken: [' >> x.yaml")
        assert told == logged == ([], ["REMOVE default/web"])
        assert any("unless x.yaml is mended" in line["message"] for line in lines)

        told, logged, _ = step("cat ../good > x.yaml")
        assert told == logged == (["ADD default/web"], [])

        # How often the pod flaps during the save is a race, and about one save in a hundred leaves it running.
        for _ in range(3):
            told, logged, lines = step(f"{VIM} x.yaml")
            if logged[1]:
                break
        assert (told[0][-1], told[1]) == (logged[0][-1], logged[1]) == ("REMOVE default/web", ["ADD default/web"])
        assert any("vim" in (line["habit"] or "") for line in lines)


def test_a_file_mended_before_the_rescan_costs_nothing(start_node):
    node = start_node(rescan="1h")
    with watching(node) as watcher:
        node.put("x.yaml", pod())
        watcher.expect(operations=["ADD default/web"])
        node.put("x.yaml", "broken")
        watcher.expect(when="next-rescan", operations=["REMOVE default/web"])
        node.put("x.yaml", pod())
        assert watcher.expect(when="next-rescan", operations=[])["pods"] == {"default/web": "x.yaml"}
        assert operations(watcher.lines, "now") == node.operations() == ["ADD default/web"]


def test_predictions_are_followed_by_what_the_runtime_did(node):
    with watching(node) as watcher:
        node.put("web.yaml", pod())
        node.put("bad.yaml", pod("bad", command="exit 7; true"))
        watcher.expect(change="observed", pod="default/web", state="started")
        assert node.run("pgrep", "-f", "^sleep 1000").returncode == 0
        crash = watcher.expect(change="observed", pod="default/bad", state="exited")
        assert "code 7" in crash["message"]
        assert crash["severity"] == "error"

        (node.manifests / "web.yaml").unlink()
        watcher.expect(change="observed", pod="default/web", state="stopped")
        assert node.run("pgrep", "-f", "^sleep 1000").returncode == 1


def test_a_watch_is_dead_until_the_kubelet_restarts(node):
    on_node(node, "cd ..; mv manifests away; mv away manifests")
    # A directory that has only just changed may still be about to get its watch.
    time.sleep(ATTACH_SECONDS)
    with watching(node) as watcher:
        assert "only at its rescans" in watcher.lines[0]["message"]
        node.put("a.yaml", pod("a"))
        assert watcher.expect(file="a.yaml", when="now")["operations"] == []

        node.call("kubelet", "restart")
        wait_until(lambda: any("a kubelet has started" in line["message"] for line in watcher.lines))
        node.put("b.yaml", pod("b"))
        assert watcher.expect(file="b.yaml", when="now")["operations"] == ["ADD default/b"]
        wait_until(lambda: "ADD default/b" in node.operations())


def test_a_mirror_pod_is_logged_but_does_not_run(node):
    mirror = pod("ghost").replace("spec:", "  annotations: {kubernetes.io/config.mirror: x}\nspec:")
    with watching(node) as watcher:
        node.put("ghost.yaml", mirror)
        node.put("web.yaml", pod())
        line = watcher.expect(file="web.yaml")
        wait_until(lambda: "web" in node.pods())
        assert operations(watcher.lines, "now") == node.operations()
        assert [f"default/{name}" for name in node.pods()] == list(line["pods"])


def test_a_key_that_another_program_takes_away_is_an_error(node):
    def config(name):
        key = {"name": name, "secret": base64.b64encode(name.encode() * 32).decode()}
        resources = [{"resources": ["secrets"], "providers": [{"aescbc": {"keys": [key]}}, {"identity": {}}]}]
        return json.dumps(
            {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": resources}
        )

    keys = node.folder / "kubernetes/pki/keys.yaml"
    keys.parent.mkdir()
    keys.write_text(config("a"))
    flag = "    - --encryption-provider-config=/etc/kubernetes/pki/keys.yaml\n    image:"
    node.put(
        "kube-apiserver.yaml", (CASES / "kubeadm/1.34/kube-apiserver.yaml").read_text().replace("    image:", flag)
    )
    with watching(node) as watcher:
        keys.write_text(config("b"))
        findings = watcher.expect(change="host-file")["findings"]
    assert ("encrypted-data-cut-off", "error") in [(one["rule"], one["severity"]) for one in findings]
