"""The one list of cluster checks, which the rehearsal, the guard, `status` and `doctor` share."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from manifestctl.components.api_server import ApiServer
from manifestctl.components.controllers import ControllerManager, Scheduler
from manifestctl.components.etcd import Etcd
from manifestctl.components.kubeadm import CLUSTER_INFO
from manifestctl.findings import Finding, Severity
from manifestctl.status.checks import storage, trust, workloads
from manifestctl.status.checks.cluster import Cluster
from manifestctl.status.checks.model import Check

ETCD, SERVER, MANAGER, SCHEDULER = (kind.program for kind in (Etcd, ApiServer, ControllerManager, Scheduler))
IDENTITY_RULE, QUOTA_RULE, WRITE_RULE = "cluster-identity", "etcd-quota", "cluster-write"
SECRETS_RULE = "secrets-readable"
# What a finding names in place of a file.
PLACE = "the cluster"
ETCD_RECIPES = "docs/etcd.md in the manual"
MAKE_ROOM = f'make room as "etcd is full" in {ETCD_RECIPES} shows'
RAISE_QUOTA = "`manifestctl set etcd --flag quota-backend-bytes=BYTES`"


class ClusterCheck(NamedTuple):
    """`ask` returns what it saw, or raises Fails or Skips. It is made for a change to a program in `concerns`.

    `loss` says what users lose if it fails, and `fix` gives the safe way.
    `facts` says how to get each field of the Baseline that it compares with.
    """

    ask: Callable[[Cluster], str]
    concerns: tuple[str, ...]
    loss: str
    fix: str
    facts: Mapping[str, Callable[[Cluster], object]] = {}
    is_warning: bool = False
    # Whether no change ends as healthy while it fails, even if it did so before.
    is_vital: bool = False
    # Whether it needs the real node, so that it is made beside a rehearsal and not in it.
    needs_node: bool = False


CHECKS = {
    IDENTITY_RULE: ClusterCheck(
        storage.same_cluster,
        (ETCD, SERVER),
        "every object is gone, and the kubelets delete their pods with their data",
        "keep --etcd-prefix, --etcd-servers and etcd's data, or copy the data to the new place first",
        {"identity": storage.identity},
    ),
    "etcd-alarm": ClusterCheck(
        storage.no_alarm,
        (ETCD,),
        "etcd refuses every write",
        f"for NOSPACE, {RAISE_QUOTA}, which also disarms it; or {MAKE_ROOM}."
        " For CORRUPT, replace the member or restore a snapshot",
        is_vital=True,
    ),
    QUOTA_RULE: ClusterCheck(
        storage.has_room,
        (ETCD,),
        "at its quota, etcd refuses every write",
        f"{RAISE_QUOTA}, or {MAKE_ROOM}",
        is_warning=True,
        needs_node=True,
    ),
    WRITE_RULE: ClusterCheck(
        storage.can_write,
        (ETCD, SERVER),
        "objects cannot be created or changed",
        "keep etcd's --max-request-bytes at 1572864 or more, and look at the admission plugins",
        is_vital=True,
    ),
    SECRETS_RULE: ClusterCheck(
        storage.can_read_secrets,
        (ETCD, SERVER),
        "no pod that needs a secret can start",
        "keep every key of the encryption config until all secrets have been written anew",
    ),
    "old-tokens": ClusterCheck(
        trust.accepts_old_token,
        (SERVER,),
        "every running pod loses the API",
        "add the new key or issuer beside the old: give --service-account-key-file or --service-account-issuer twice,"
        " the new issuer first, and keep the old one in --api-audiences",
        {"tokens": trust.issued_tokens},
    ),
    "new-tokens": ClusterCheck(
        trust.accepts_new_token,
        (SERVER,),
        "new pods cannot use the API, nor any other once its token is renewed",
        "list the signing key's public half in a --service-account-key-file first",
    ),
    "node-kubeconfigs": ClusterCheck(
        trust.serves_kubeconfigs,
        (SERVER,),
        "its user is locked out of the API",
        "keep the Node and RBAC authorizers, and add a new authority or name beside the old",
        {"kubeconfigs": trust.working_kubeconfigs},
    ),
    "served-apis": ClusterCheck(
        workloads.serves_apis,
        (SERVER,),
        "those objects cannot be read or changed, and their controllers fail",
        "keep them on in --runtime-config and --feature-gates",
        {"served": workloads.served_apis},
    ),
    "controllers-run": ClusterCheck(
        workloads.runs_controllers,
        (MANAGER,),
        "their work is not done, such as giving a Deployment its pods",
        "begin --controllers with *, and name each one that is to stop: *,-ttl",
        {"controllers": workloads.running_controllers},
    ),
    "new-pods": ClusterCheck(
        workloads.starts_pods,
        (SERVER, MANAGER, SCHEDULER),
        "new pods do not work, so none that ends is replaced",
        "keep the admission plugins, controllers and scheduler profile that pods rely on",
        {"scheduler_names": workloads.scheduler_names, "admitted": workloads.admitted},
    ),
    "pods-trust-server": ClusterCheck(
        trust.pods_trust_server,
        (SERVER, MANAGER),
        "no pod can use the API",
        "put the old and the new authority into --root-ca-file first, and keep the Service's address in the server's"
        " certificate",
        {"advertises_own_address": trust.advertises_own_address},
    ),
    "kubelet-reachable": ClusterCheck(
        trust.reaches_kubelet,
        (SERVER,),
        "kubectl logs, exec and port-forward fail",
        "keep a client certificate and address types that the kubelets accept; before --kubelet-certificate-authority,"
        " set serverTLSBootstrap on every kubelet and approve its request",
        needs_node=True,
    ),
    "aggregated-apis": ClusterCheck(
        trust.fronts_aggregated_apis,
        (SERVER,),
        "aggregated APIs fail, such as the metrics for kubectl top and autoscaling",
        "add the certificate's authority to --requestheader-client-ca-file and its name to"
        " --requestheader-allowed-names first",
    ),
    "signers-trusted": ClusterCheck(
        trust.accepts_signed,
        (SERVER, MANAGER),
        "what it signs gets 401, so new nodes cannot join and the others drop out when they renew",
        "have the API server trust the new signer beside the old first",
    ),
    "token-join": ClusterCheck(
        trust.can_join,
        (SERVER, MANAGER),
        "kubeadm join with a token fails",
        f"allow anonymous requests for {CLUSTER_INFO}, and keep bootstrap tokens and their signer on;"
        " or join with --discovery-file",
        is_warning=True,
    ),
}


def explained(check: Check) -> str:
    """Says what a failed check saw, and what users lose by that."""
    return f"{check.reason}; as a result, {CHECKS[check.rule].loss} ({check.rule})"


def finding_of(check: Check) -> Finding:
    entry = CHECKS[check.rule]
    severity: Severity = "warning" if check.is_warning else "error"
    return Finding(check.rule, severity, check.reason, fix=entry.fix, effect=entry.loss, path=PLACE)


def advice(check: Check) -> str:
    waiver = f". If it is meant, give --ignore {check.rule}" if check.blocks else ""
    return CHECKS[check.rule].fix + waiver
