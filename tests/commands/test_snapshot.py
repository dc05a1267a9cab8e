import json
import subprocess

from tests.support import MANIFESTCTL, wait_until
from tests.writing.tools import ONE, on_node, start_pod, state_of

# The kubelet itself does not get to this probe within the test.
HELD_PROBE = """\
    livenessProbe:
      exec: {command: [sh, -c, 'touch /host/probed; until [ -e /host/go ]; do sleep 0.1; done']}
      initialDelaySeconds: 1000
      timeoutSeconds: 100
    volumeMounts: [{name: host, mountPath: /host}]
  volumes: [{name: host, hostPath: {path: %s}}]
"""


def test_it_probes_without_the_lock_and_vouches_only_for_what_it_probed(node):
    text = ONE + HELD_PROBE % node.folder
    start_pod(node, text)
    with subprocess.Popen(node.command(*MANIFESTCTL, "snapshot", "-o", "json"), stdout=subprocess.PIPE) as snapshot:
        wait_until((node.folder / "probed").exists)
        is_free = node.run("flock", "--nonblock", state_of(node.manifests) / "lock", "true").returncode == 0
        node.put("web.yaml", f"{text}# later\n")
        (node.folder / "go").touch()
        (changed,) = json.load(snapshot.stdout)["pods"]
    assert (is_free, changed["outcome"]) == (True, None)
    assert on_node(node, "snapshot")["pods"][0]["outcome"] == "healthy"
