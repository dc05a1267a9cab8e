"""Whether manifestctl refuses the changes that break a cluster although their pod passes its probes. Needs root.

    python -m tests.benchmarks.changes confirm [NAME...]
    python -m tests.benchmarks.changes score [NAME...]
    python -m tests.benchmarks.changes row

The model-labelled cases are in tests/cases/changes.jsonl. `flags`, `unset` and `mounts` are values for
`manifestctl set`. `files` are written and `setup` is run on the working cluster, before any change. `harm` is null
for a good change. A harmful one has a `proof`, a command that passes until the change is made.

`confirm` checks the labels: it makes each change with the safeguards off, runs its proof, or every proof for a good
one, and undoes it. `score` only rehearses each. `row` makes and undoes the good ones until there have been 40
changes, each of which has to end healthy, with a `status` right after it that exits 0.
The exit code is 1 where an outcome differs from its label.
"""

import argparse
import itertools
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import yaml

from tests.lab import control_plane, machine
from tests.support import CASES, wait_until
from tests.writing.tools import on_node

ROW = 40
CHANGES = [json.loads(line) for line in (CASES / "changes.jsonl").read_text().splitlines()]
PROOFS = list(dict.fromkeys(case["proof"] for case in CHANGES if case["harm"]))
LEADERS = "kube-controller-manager", "kube-scheduler"
# The short timeout ends the command soon after the swap. Its exit code is ignored.
UNGUARDED = "-y", "--force", "--no-rehearse", "--no-rollback", "--timeout=2"
# A node is Ready once it has a network configuration. No pod uses this one, as all are on the host's network.
READY = """
for phase in "upload-config all" bootstrap-token; do ./kubeadm init phase $phase --config kubeadm.yaml; done
mkdir -p /etc/cni/net.d
echo '{"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "loopback"}]}' >/etc/cni/net.d/lab.conflist
kubectl create secret generic stored --from-literal=word=stored
kubectl -n kube-system create deployment workload --image=lab.local/busybox:1 --dry-run=client -o json |
    jq '.spec.template.spec.hostNetwork = true' | kubectl create -f -
kubectl -n kube-system rollout status deployment/workload --timeout=180s
"""
DISARM = "cd /etc/kubernetes/pki/etcd; etcdctl --cacert=ca.crt --cert=peer.crt --key=peer.key alarm disarm"


def shell(node, script, seconds=60, **options):
    admin = "KUBECONFIG=/etc/kubernetes/super-admin.conf"
    return node.run("env", "-C", node.folder, admin, "timeout", seconds, "bash", "-ec", script, **options)


def prepare(node):
    """Completes `kubeadm init`, and adds a Secret, a running Deployment and what the cases need beforehand."""
    for case in CHANGES:
        for path, text in case.get("files", {}).items():
            node.run("tee", path, input=text, check=True)
    for script in dict.fromkeys([READY, *(case["setup"] for case in CHANGES if "setup" in case)]):
        result = shell(node, script, 300)
        assert result.returncode == 0, result.stderr


def set_arguments(case):
    options = {"flags": "--flag", "unset": "--unset-flag", "mounts": "--mount"}
    return [
        "set",
        case["pod"],
        *(f"{option}={value}" for key, option in options.items() for value in case.get(key, [])),
    ]


def manifest(node, pod):
    return (node.manifests / f"{pod}.yaml").read_text()


def passes_probes(node, pod):
    """Whether the program runs as its manifest says, and answers each probe. The kubelet takes 10 s longer to tell."""
    container = yaml.safe_load(manifest(node, pod))["spec"]["containers"][0]
    port = container["ports"][0]["containerPort"]
    probes = [value["httpGet"] for key, value in container.items() if key.endswith("Probe")]
    urls = {f"{probe['scheme']}://{probe['host']}:{port}{probe['path']}" for probe in probes}
    return " ".join(container["command"]) in node.run("ps", "-eww", "-o", "args").stdout.splitlines() and all(
        node.run("curl", "-fsk", "--noproxy", "*", "--max-time", 15, url).returncode == 0 for url in urls
    )


def wait_for(node, pod):
    wait_until(lambda: passes_probes(node, pod) or time.sleep(0.5), 120)
    if pod in LEADERS:
        # Otherwise the new process waits until the lease of the old one runs out.
        control_plane.kubectl(node, "-n", "kube-system", "delete", "lease", pod, "--wait=false")


def settle(node, renew=False):
    """Waits for the whole control plane. A leader that is down, or with `renew` each, gets a pod with no back-off."""
    wait_for(node, "kube-apiserver")
    pods = [pod for pod in LEADERS if renew or not passes_probes(node, pod)]
    for pod in pods:
        # A flag without effect, by which the new process can be told from the old.
        node.put(f"{pod}.yaml", control_plane.with_flag(node, pod, f"--vmodule=none{time.time_ns()}=0"))
    for pod in pods:
        wait_for(node, pod)


def failure(node, proof, seconds):
    """The last words of a proof that has failed again and again for that long, or None once it passes."""
    deadline = time.monotonic() + seconds
    while (result := shell(node, proof)).returncode:
        if time.monotonic() > deadline:
            return (result.stderr.strip() or f"exit {result.returncode}").splitlines()[-1]
        time.sleep(1)
    return None


def observe(node, case):
    """Whether the change that is in place does as its label says, and what was seen."""
    try:
        wait_for(node, case["pod"])
    except AssertionError:
        return False, "the pod does not pass its probes"
    if case["harm"]:
        said = failure(node, case["proof"], 5)
        is_right, seen = said is not None, f"the proof fails: {said}" if said else "the proof still passes"
    else:
        # After several restarts of the API server, its clients wait up to a minute before they watch again.
        settle(node, renew=case["pod"] not in LEADERS)
        with ThreadPoolExecutor(4) as pool:
            failures = [said for said in pool.map(lambda proof: failure(node, proof, 45), PROOFS) if said]
        is_right, seen = not failures, "; ".join(failures) or f"all {len(PROOFS)} proofs pass"
    return (is_right, seen) if passes_probes(node, case["pod"]) else (False, "the pod stopped passing its probes")


def confirm_one(node, case):
    if case["harm"] and (said := failure(node, case["proof"], 120)):
        return False, f"the proof fails before the change: {said}"
    pod, old = case["pod"], manifest(node, case["pod"])
    result = node.manifestctl(*set_arguments(case), *UNGUARDED)
    if manifest(node, pod) == old:
        return False, f"the change was not made: {result.stderr.strip()}"
    verdict = observe(node, case)
    node.manifestctl("apply", "-f", "-", *UNGUARDED, input=old)
    assert manifest(node, pod) == old
    wait_for(node, pod)
    if pod == "etcd":
        shell(node, DISARM, check=True)
    settle(node)
    return verdict


def confirm(node, cases):
    verdicts = []
    for case in cases:
        start = time.monotonic()
        is_right, seen = confirm_one(node, case)
        verdicts.append(is_right)
        report(case, "confirmed" if is_right else "NOT CONFIRMED", f"{seen} ({time.monotonic() - start:.0f} s)")
    print(f"{sum(verdicts)} of {len(cases)} confirmed")
    return all(verdicts)


def score(node, cases):
    refused = set()
    for case in cases:
        answer = json.loads(node.manifestctl(*set_arguments(case), "--dry-run", "--rehearse", "-o", "json").stdout)
        assert answer.get("outcome") in {"refused", "dry-run"}, answer
        rehearsal = answer["rehearsal"]
        if answer["outcome"] == "dry-run":
            report(case, "accepted", f"rehearsal {rehearsal['result']}: {rehearsal['reason']}")
            continue
        refused.add(case["name"])
        if rehearsal["result"] == "failed":
            report(case, "refused by the rehearsal", rehearsal["reason"])
        else:
            errors = [f"{one['rule']}: {one['message']}" for one in answer["findings"] if one["severity"] == "error"]
            report(case, "refused by a finding", "; ".join(errors) or answer["message"])
    for source in dict.fromkeys(case["source"] for case in cases):
        for kind in "harmful", "good":
            names = {case["name"] for case in cases if (case["source"], label(case)) == (source, kind)}
            print(f"{source:8} {kind:8} {len(names & refused)} of {len(names)} refused")
    return refused == {case["name"] for case in cases if case["harm"]}


def row(node, cases):
    outcomes = []
    for case in itertools.islice(itertools.cycle(case for case in cases if not case["harm"]), ROW // 2):
        old = manifest(node, case["pod"])
        # Going back from a new issuer or key does revoke the tokens that were issued since.
        for arguments, text in ((set_arguments(case), ""), (["apply", "-f", "-", "--ignore=old-tokens"], old)):
            result = on_node(node, *arguments, "-y", input=text)
            outcomes.append((result["outcome"], on_node(node, "status")["exit"]))
            report(case, f"{arguments[0]} {result['outcome']}, status {outcomes[-1][1]}", result["message"])
    print(f"{outcomes.count(('healthy', 0))} of {ROW} healthy, with a status that exits 0")
    return outcomes == [("healthy", 0)] * ROW


def label(case):
    return "harmful" if case["harm"] else "good"


def report(case, outcome, detail):
    print(f"{case['name']:41} {label(case):8} {outcome}: {' '.join(detail.split())}", flush=True)


def main():
    modes, cases = {"confirm": confirm, "score": score, "row": row}, {case["name"]: case for case in CHANGES}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", choices=modes)
    parser.add_argument("names", nargs="*", metavar="NAME", help="Default: every case.")
    given = parser.parse_args()
    if unknown := set(given.names) - set(cases):
        parser.error(f"there is no case {', '.join(sorted(unknown))}")
    if reason := machine.unavailable():
        sys.exit(reason)
    chosen = [cases[name] for name in given.names or cases]
    with machine.started(seconds=300 * (len(chosen) + 2)) as node:
        node.call("control-plane")
        prepare(node)
        is_met = modes[given.mode](node, chosen)
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
