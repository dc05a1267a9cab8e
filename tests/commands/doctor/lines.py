"""Kubelet log lines written to the known patterns, and a way to ask about them."""

import json

from manifestctl.commands.doctor.log import examine_blocks

DIRECTORY = "/etc/kubernetes/manifests"
UID = "00112233445566778899aabbccddeeff"
WINDOWS_ROOT = r"C:\\var\\lib\\kubelet"

NO_SELECTOR = 'failed to list *v1.Service: "spec.clusterIP" is not a known field selector: only "metadata.name"'
NO_SERVICES = '"Unhandled Error" err="start failed: services have not yet been read at least once"'
NOT_DELETED = (
    '"Failed to delete pod" pod="kube-system/etcd-cp1" err="skipping delete because sources aren\'t ready yet"'
)
NOT_TERMINATED = f'"Pod worker has been requested for removal but is still not fully terminated" podUID={UID}'
REJECTED = f'"Could not process manifest file" err="invalid pod: [no name]" path="{DIRECTORY}/etcd.yaml"'
SOCKET_TAKEN = (
    rf'"Failed to start ContainerManager" err="listen unix {WINDOWS_ROOT}\\device-plugins\\kubelet.sock: bind: '
    'Only one usage of each socket address (protocol/network address/port) is normally permitted."'
)
NOT_A_SOCKET = '"Ignoring non socket file" path="disk.csi.example-reg.sock"'
USUAL = '"RemoveContainer" containerID="4f1d"'


def at(seconds, text, day="0312"):
    return (
        f"E{day} {seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.000100     811 kubelet.go:12] {text}\n"
    )


def sync_loop(verb, source="file", pod="kube-system/etcd-cp1"):
    return f'"SyncLoop {verb}" source="{source}" pods=["{pod}"]'


def watch_event(name, error):
    return rf'"Unable to process watch event" err="can\'t process config file \"{DIRECTORY}/{name}\": {error}"'.replace(
        r"\'", "'"
    )


def diagnoses(*lines):
    return examine_blocks(["".join(lines).encode()], "log").diagnoses


def verdicts(*lines):
    return [(one.finding.rule, one.finding.severity) for one in diagnoses(*lines)]


def findings(result):
    """By rule, from the output of `doctor -o json`."""
    return {finding["rule"]: finding for finding in json.loads(result.stdout)["findings"]}
