"""What the tests and benchmarks of the rehearsal share."""

import json
import sys
from pathlib import Path

import yaml

DIRECT = sys.executable, Path(__file__).with_name("direct.py")
EXTRA = "/etc/kubernetes/extra"


def request(manifest, files=None, metadata=None, **limits):
    return json.dumps(
        {"manifest": json.dumps(manifest), "files": files or {}, "metadata": metadata or {}, "limits": limits}
    )


def rehearse(node, manifest, files=None, **limits):
    result = node.run(*DIRECT, input=request(manifest, files, **limits))
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def component(node, name, *flags, unset=(), mounts=(), **fields):
    """The node's manifest `name`, with these flags, writable `mounts` and `fields` of its container."""
    manifest = yaml.safe_load((node.manifests / f"{name}.yaml").read_text())
    container = manifest["spec"]["containers"][0]
    dropped = {*unset, *(flag[2:].partition("=")[0] for flag in flags)}
    kept = [word for word in container["command"] if word[2:].partition("=")[0] not in dropped]
    container.update(command=[*kept, *flags], **fields)
    return with_mounts(manifest, mounts)


def busybox(script, mounts=(), spec=None, **fields):
    container = {"name": "main", "image": "lab.local/busybox:1", "command": ["sh", "-c", script], **fields}
    spec = {"hostNetwork": True, "containers": [container], **(spec or {})}
    return with_mounts({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec}, mounts)


def with_mounts(manifest, paths):
    for number, path in enumerate(map(str, paths)):
        name = f"added-{number}"
        manifest["spec"].setdefault("volumes", []).append({"name": name, "hostPath": {"path": path}})
        manifest["spec"]["containers"][0].setdefault("volumeMounts", []).append({"name": name, "mountPath": path})
    return manifest


def live_containers(node):
    """The ids of the containers that run."""
    rows = map(str.split, node.run("ctr", "-n", "k8s.io", "tasks", "ls").stdout.splitlines())
    return {row[0] for row in rows if row[2] == "RUNNING"}


def host_state(node, *paths):
    """The node's mounts, processes, containers and snapshots, and the files in `paths` and where scratch files go."""

    def lines(script):
        return sorted(node.run("sh", "-c", script).stdout.splitlines())

    places = " ".join(map(str, paths))
    return {
        "mounts": lines("cat /proc/1/mountinfo"),
        # Process 1 of a lab node does not collect those that have ended.
        # The listing comes first, or it would catch the filters as they start.
        "processes": lines(
            """all=$(ps -eo stat=,pid=,args=); echo "$all" | grep -Ev '^Z| (ps|sh -c all=.*) ' | cut -c5-"""
        ),
        "runtime": lines("ctr -n k8s.io containers ls; ctr -n k8s.io snapshots ls; ctr -n k8s.io leases ls"),
        "scratch": lines("find /dev/shm /run -xdev -maxdepth 2"),
        "files": lines(f"find {places} -printf '%p %m %u %s %C@\\n' -type f -exec sha256sum {{}} +"),
    }
