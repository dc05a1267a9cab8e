"""failureThreshold and initialDelaySeconds: a pod that a real kubelet is content with is not rolled back."""

import json

import pytest

from tests.support import pod, wait_until

pytestmark = pytest.mark.slow

# It fails for one second in every six, which is never three tries in a row.
BLIPS = """\
    readinessProbe:
      exec: {command: [sh, -c, 'test `expr \\`date +%s\\` % 6` != 0']}
      periodSeconds: 2
      timeoutSeconds: 20
      failureThreshold: 3
"""
NOT_YET_DUE = """\
    livenessProbe:
      exec: {command: ["false"]}
      initialDelaySeconds: 3000
      periodSeconds: 1
      failureThreshold: 1
"""


def change(node, name, probe, *options):
    """Adds a probe to a running pod, and returns the outcome and the kubelet's status of the container."""
    node.put(f"{name}.yaml", pod(name))
    wait_until(lambda: node.running(name))
    result = node.manifestctl("apply", "-f", "-", "--yes", "-o", "json", *options, input=pod(name) + probe)
    assert (node.manifests / f"{name}.yaml").read_text() == pod(name) + probe, result.stdout
    return json.loads(result.stdout)["outcome"], node.pods()[name]["status"]["containerStatuses"][0]


def test_a_failure_counts_only_when_it_does_for_the_kubelet(node):
    outcome, theirs = change(node, "blips", BLIPS)
    assert (outcome, theirs["ready"]) == ("healthy", True)
    states = [json.loads(node.manifestctl("status", "-o", "json").stdout)["pods"][0]["state"] for _ in range(15)]
    assert set(states) == {"healthy"}

    outcome, theirs = change(node, "late", NOT_YET_DUE, "--timeout", "30")
    assert (outcome, theirs["ready"], theirs["restartCount"]) == ("unknown", True, 0)
