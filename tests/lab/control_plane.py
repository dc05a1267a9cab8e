"""What tests and benchmarks do to a lab node's control plane: traffic, an audit log and more etcd members."""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.lab import machine
from tests.support import missing, wait_until

ADDRESS = "192.0.2.10"
ETCD_PKI = "/etc/kubernetes/pki/etcd"
AUDIT_POLICY = """\
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, verbs: [create], resources: [{resources: [configmaps]}]}]
"""


@contextmanager
def started():
    """A node with a control plane, for the tests of a whole module."""
    if reason := machine.unavailable():
        missing(reason)
    with machine.started(seconds=3600) as node:
        node.call("control-plane")
        yield node


def kubectl(node, *arguments):
    return node.run("kubectl", "--kubeconfig=/etc/kubernetes/super-admin.conf", "--request-timeout=30s", *arguments)


def is_ready(node):
    return kubectl(node, "get", "--raw=/readyz").returncode == 0


def with_flag(node, name, flag):
    """The manifest `name` with `flag`, in place of any earlier value."""
    program = "etcd" if name.startswith("etcd") else name
    lines = (node.manifests / f"{name}.yaml").read_text().splitlines(keepends=True)
    text = "".join(line for line in lines if not line.startswith(f"    - {flag.partition('=')[0]}="))
    return text.replace(f"    - {program}\n", f"    - {program}\n    - {flag}\n", 1)


def etcd_upgrade(node):
    """The version of the node's etcd, and the first of the next minor release."""
    version = node.run("etcd", "--version", check=True).stdout.split()[2]
    major, minor, _ = version.split(".")
    return version, f"{major}.{int(minor) + 1}.0"


def enable_audit(node):
    (node.folder / "kubernetes/pki/audit.yaml").write_text(AUDIT_POLICY)
    (node.folder / "log/audit").mkdir(exist_ok=True)
    flags = "--flag=audit-policy-file=/etc/kubernetes/pki/audit.yaml", "--flag=audit-log-path=/var/log/audit/log"
    result = node.manifestctl("set", "kube-apiserver", *flags, "--mount=/var/log/audit:rw", "-y", "--no-rehearse")
    assert result.returncode == 0, result.stdout + result.stderr


class Traffic:
    """What `outage_meter.py` has seen so far."""

    def __init__(self, node, folder):
        self.node, self.folder = node, folder

    def polls(self):
        return [(float(moment), verdict == "1") for moment, verdict in map(str.split, self._lines("polls"))]

    def writes(self):
        return self._lines("writes")

    def outage(self, since):
        """The seconds from a good poll to the next, added up over every run of failed polls after `since`."""
        polls = self.polls()
        good = [index for index, (_, passed) in enumerate(polls) if passed]
        gaps = [(polls[one][0], polls[other][0]) for one, other in itertools.pairwise(good) if other > one + 1]
        return sum(end - start for start, end in gaps if end > since)

    def has_failed(self, since):
        return any(moment > since and not passed for moment, passed in self.polls())

    def wait_until_steady(self, seconds=2):
        """Waits until polls have passed for that long, and a further write is acknowledged."""

        def is_steady():
            time.sleep(0.5)
            polls, start = self.polls(), time.time() - seconds
            recent = [passed for moment, passed in polls if moment > start]
            return recent and all(recent) and polls[0][0] < start

        wait_until(is_steady, 600)
        count = len(self.writes())
        wait_until(lambda: len(self.writes()) > count)

    def lost_writes(self):
        acknowledged = set(self.writes())
        listing = kubectl(self.node, "get", "--raw=/api/v1/namespaces/default/configmaps")
        return acknowledged - {item["metadata"]["name"] for item in json.loads(listing.stdout)["items"]}

    def unaudited_writes(self):
        acknowledged = set(self.writes())
        # The line of a write follows its answer, but comes before the answer to the next.
        wait_until(lambda: len(self.writes()) > len(acknowledged))
        lines = (self.node.folder / "log/audit/log").read_text().split("\n")[:-1]
        events = [event for event in map(json.loads, lines) if event["responseStatus"]["code"] == 201]
        return acknowledged - {event["objectRef"].get("name") for event in events}

    def _lines(self, name):
        path = self.folder / name
        return path.read_text().split("\n")[:-1] if path.exists() else []


@contextmanager
def traffic(node):
    # kubeadm makes this binding in a phase that the lab leaves out.
    kubectl(
        node, "create", "clusterrolebinding", "lab", "--clusterrole=cluster-admin", "--group=kubeadm:cluster-admins"
    )
    folder = Path(tempfile.mkdtemp(prefix="traffic-", dir=node.folder))
    command = node.command(sys.executable, Path(__file__).with_name("outage_meter.py"), folder, f"w{time.time_ns()}")
    with subprocess.Popen(command, stdin=subprocess.DEVNULL):
        try:
            seen = Traffic(node, folder)
            seen.wait_until_steady()
            yield seen
        finally:
            (folder / "stop").touch()


def ask_etcd(node, path, port=2379, **request):
    """The answer of etcd's JSON gateway, which owes nothing to manifestctl's client. Empty where there is none."""
    identity = f"--cacert {ETCD_PKI}/ca.crt --cert {ETCD_PKI}/peer.crt --key {ETCD_PKI}/peer.key".split()
    url = f"https://127.0.0.1:{port}/v3/{path}"
    result = node.run("curl", "-sf", "--noproxy", "*", "--max-time", 10, *identity, "-d", json.dumps(request), url)
    return json.loads(result.stdout or "{}")


def add_etcd_member(node, name, port, peers, is_learner=False):
    """Adds a member on this node to the cluster of `peers`, and returns the new list of peers."""
    url, text = f"https://{ADDRESS}:{port + 1}", (node.manifests / "etcd.yaml").read_text()
    # etcd takes a new member only once the others have been connected for some seconds.
    wait_until(lambda: ask_etcd(node, "cluster/member/add", peerURLs=[url], isLearner=is_learner) or time.sleep(1), 120)
    peers += f",{name}={url}"
    for offset in range(3):
        text = text.replace(f":{2379 + offset}", f":{port + offset}").replace(
            f" {2379 + offset}\n", f" {port + offset}\n"
        )
    text = text.replace(f"cluster=node1={url}", f"cluster={peers}\n    - --initial-cluster-state=existing")
    text = text.replace("--name=node1", f"--name={name}").replace("\n  name: etcd\n", f"\n  name: {name}\n")
    if is_learner:
        # A learner is never ready.
        text = text.replace("path: /readyz", "path: /livez")
    node.put(f"{name}.yaml", text.replace("path: /var/lib/etcd\n", f"path: /var/lib/{name}\n"))
    return peers


def add_etcd_members(node):
    """Grows kubeadm's etcd to three members, and returns the client port of each by the name of its pod."""
    ports, peers = {"etcd": 2379}, f"node1=https://{ADDRESS}:2380"
    for name, port in (("etcd-b", 2479), ("etcd-c", 2579)):
        peers = add_etcd_member(node, name, port, peers)
        wait_until(lambda port=port: ask_etcd(node, "kv/range", port, key="AA==") or time.sleep(1), 300)
        ports[name] = port
    return ports
