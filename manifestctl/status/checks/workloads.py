"""Checks that the cluster still serves its APIs, runs its controllers, and gets a pod to a node."""

import math
import re
from contextlib import suppress
from urllib.parse import urlencode

from manifestctl.components.addresses import EVERYWHERE
from manifestctl.components.controllers import DEFAULT_SCHEDULER, ControllerManager
from manifestctl.findings import Json
from manifestctl.node.kube_api.client import ApiRequest, ApiUnreachable, api_get, connection_to
from manifestctl.node.kube_api.queries import lease_in
from manifestctl.pod.command_line import TRUE
from manifestctl.status.checks.cluster import NO_MANAGER, PUBLIC, SYSTEM, Cluster, needed
from manifestctl.status.checks.model import Access, Controllers, Fails, Served, Skips
from manifestctl.status.checks.sample import MOST_NODES
from manifestctl.status.checks.storage import ONLY_METADATA, OWN_OBJECT

DISCOVERY = ",".join(
    f"application/json;g=apidiscovery.k8s.io;v={version};as=APIGroupDiscoveryList" for version in ("v2", "v2beta1")
)
# The server gives this label to its own groups, and not to those of a CRD or an aggregated server.
BUILT_IN = urlencode({"labelSelector": "kube-aggregator.kubernetes.io/automanaged=onstart"})
RUNNING = re.compile(r"^\[\+\](\S+) ok$", re.MULTILINE)
NO_CONTROLLERS = {"leaderElection", "ping", "log"}
# The flags beside --controllers by which one is turned off on purpose.
SWITCHES = ("allocate-node-cidrs", "configure-cloud-routes")
MOST_NAMED = 4
NONE_STARTED = "no controller has started"
# What a busy node may take to start all controllers, and then to act on an object.
START_SECONDS, WORK_SECONDS = 90.0, 30.0
# It meets the strictest Pod Security Standard, and no taint keeps it from a node.
POD: Json = {
    "tolerations": [{"operator": "Exists"}],
    "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
    "containers": [
        {
            "name": "pause",
            "image": "registry.k8s.io/pause:3.10",
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
    ],
}
SYSTEM_POD: Json = {
    "hostNetwork": True,
    "priorityClassName": "system-node-critical",
    "containers": [{**POD["containers"][0], "securityContext": {"privileged": True}}],
}


def served_apis(cluster: Cluster) -> Served:
    """Returns the built-in resources. An alpha or beta one counts only if it is in use."""
    services = cluster.find(f"/apis/apiregistration.k8s.io/v1/apiservices?{BUILT_IN}").get("items") or ()
    built_in = {f"{one['spec'].get('group')}/{one['spec']['version']}" for one in services}
    now = _discovered(cluster)

    def is_used(name: str) -> bool:
        return bool(cluster.ask(ApiRequest(f"/apis/{name}?limit=1", accept=ONLY_METADATA)).json().get("items"))

    own = (name for name in now.resources if name.rpartition("/")[0] in built_in)
    return now._replace(resources=frozenset(name for name in own if _is_stable(name) or is_used(name)))


def _discovered(cluster: Cluster) -> Served:
    groups = cluster.ask(ApiRequest("/apis", accept=DISCOVERY)).json().get("items")
    resources = frozenset(
        f"{group['metadata']['name']}/{version['version']}/{resource['resource']}"
        for group in needed(groups, "the API server has no aggregated discovery")
        for version in group.get("versions", ())
        for resource in version.get("resources", ())
    )
    return Served(int(re.sub(r"\D", "", cluster.find("/version").get("minor", "")) or 0), resources)


def _is_stable(name: str) -> bool:
    return name.split("/")[1][1:].isdigit()


def serves_apis(cluster: Cluster) -> str:
    before, now = needed(cluster.earlier.served, cluster.earlier.gap), _discovered(cluster)
    if now.minor < before.minor:
        raise Skips("an older release serves less")
    in_any_version = {tuple(name.split("/")[::2]) for name in now.resources}
    missing = before.resources - now.resources
    if lost := [name for name in missing if _is_stable(name) or tuple(name.split("/")[::2]) not in in_any_version]:
        raise Fails(f"the API server no longer serves {_some(lost)}")
    return f"the API server still serves its {len(before.resources)} resources"


def running_controllers(cluster: Cluster) -> Controllers:
    """The controller-manager's health page needs no credentials, and lists the controllers once they have started."""
    manager = needed(cluster.manager, NO_MANAGER)
    if manager.holds_election is not False:
        lease = lease_in(cluster.find(needed(manager.lease_path, "its lease is unknown")))
        if not lease.is_of_this_host or lease.acquired < cluster.since:
            raise Skips("this controller-manager does not lead")
    _, host, port, _ = needed(next(iter(manager.listeners), None), "its port is unknown")
    try:
        connection = connection_to("https://localhost", None).unverified()
        answer = api_get(connection, "/healthz?verbose", via=("127.0.0.1" if host in EVERYWHERE else host, port))
    except ApiUnreachable as error:
        raise Skips(f"the controller-manager does not answer: {error}") from None
    if answer.status != 200:
        raise Skips(f"the controller-manager's health page answers {answer.status}")
    running = frozenset(RUNNING.findall(answer.body.decode())) - NO_CONTROLLERS
    build = manager.line.build.version if manager.line.build else manager.line.container["image"]
    return Controllers(running, _switches(manager), f"{build} {manager.setting('cloud-provider')}")


def _switches(manager: ControllerManager) -> dict[str, bool]:
    """Returns what it turns on or off by name, each of which may stand for one controller."""
    named = {name.lstrip("-"): name[:1] != "-" for name in manager.items("controllers") or () if name != "*"}
    gates = (item.partition("=") for item in manager.items("feature-gates") or ())
    flags = {name: manager.is_on(name) for name in SWITCHES if manager.line.flag(name)}
    return named | flags | {name: value in TRUE for name, _, value in gates}


def runs_controllers(cluster: Cluster) -> str:
    manager = needed(cluster.manager, NO_MANAGER)
    named = manager.items("controllers")
    if named and all(name.startswith("-") for name in named):
        raise Fails(f"--controllers={','.join(named)} has no *, so no controller runs", patience=0)
    workers = (flag.name for flag in manager.line.flags if flag.name.startswith("concurrent-"))
    if idle := next((name for name in workers if manager.setting(name) == "0"), None):
        raise Fails(f"--{idle}=0 leaves that controller without a worker", patience=0)
    now, before = running_controllers(cluster), cluster.before and cluster.before.controllers
    if not now.running:
        raise Fails(NONE_STARTED, START_SECONDS) if before and before.running else Skips(NONE_STARTED)
    if before and len(lost := before.running - now.running) > may_stop(before, now):
        raise Fails(f"{len(lost)} controllers no longer run: {_some(list(lost))}")
    return f"{len(now.running)} controllers run"


def may_stop(before: Controllers, now: Controllers) -> float:
    """A controller has several names, so those that a change turns off are counted rather than matched."""
    if before.edition != now.edition:
        return math.inf
    dropped = {name for name, is_on in before.switches.items() if is_on and name not in now.switches}
    return len(
        dropped | {name for name, is_on in now.switches.items() if not is_on and before.switches.get(name, True)}
    )


def scheduler_names(cluster: Cluster) -> tuple[str, ...]:
    return needed(needed(cluster.scheduler, "this node has no scheduler").profiles, "its config cannot be read")


def starts_pods(cluster: Cluster) -> str:
    cluster.require(Access.TRY)
    earlier = cluster.before.scheduler_names or () if cluster.before else ()
    with suppress(Skips):
        if DEFAULT_SCHEDULER in earlier and DEFAULT_SCHEDULER not in scheduler_names(cluster):
            raise Fails(f"the scheduler has no profile {DEFAULT_SCHEDULER} any more", patience=0)
    cluster.find(f"{PUBLIC}/serviceaccounts/default")
    if cluster.is_rehearsing(cluster.scheduler):
        return _schedules(cluster)
    if cluster.is_rehearsing(cluster.manager):
        return _deploys(cluster)
    now = admitted(cluster)
    if lost := sorted((cluster.before.admitted or now if cluster.before else now) - now):
        raise Fails(f"it no longer holds that {lost[0]}")
    return "a new pod is admitted"


def admitted(cluster: Cluster) -> frozenset[str]:
    """Says what else admission does for the pods that every cluster has. Raises Fails if it lets in none."""
    cluster.require(Access.TRY)
    plain = cluster.demand(_dry_run(PUBLIC, POD), "a new pod")
    cluster.find(f"{SYSTEM}/serviceaccounts/default")
    facts = {
        "a new pod gets its service account's token": any(
            "projected" in one for one in plain["spec"].get("volumes", ())
        ),
        "a pod like kube-proxy is admitted in kube-system": cluster.ask(_dry_run(SYSTEM, SYSTEM_POD)).status < 300,
    }
    return frozenset(fact for fact, holds in facts.items() if holds)


def _dry_run(namespace: str, spec: Json) -> ApiRequest:
    return ApiRequest(f"{namespace}/pods?dryRun=All", "POST", {"metadata": {"name": OWN_OBJECT}, "spec": spec})


def _schedules(cluster: Cluster) -> str:
    if cluster.scheduler and cluster.scheduler.has_extenders:
        raise Skips("a rehearsal cannot reach the scheduler's extenders")
    cluster.find(f"/api/v1/nodes/{cluster.node.kubelet.node_name}")
    names = scheduler_names(cluster)
    spec = {**POD, "schedulerName": DEFAULT_SCHEDULER if DEFAULT_SCHEDULER in names else names[0]}
    greedy = {**POD["containers"][0], "resources": {"requests": {"cpu": "1000000"}}}
    large = _created(cluster, f"{PUBLIC}/pods", {"spec": {**spec, "containers": [greedy]}}, f"{OWN_OBJECT}-large")
    pod = _created(cluster, f"{PUBLIC}/pods", {"spec": spec})
    if not pod["spec"].get("nodeName"):
        if _complaint(pod) and len(cluster.find("/api/v1/nodes")["items"]) >= MOST_NODES:
            raise Skips("a new pod fits none of the nodes in the sample, and the cluster has more")
        raise Fails(f"a new pod is not scheduled{_complaint(pod)}", WORK_SECONDS)
    # The scheduler takes the older pod first.
    if cluster.find(f"{PUBLIC}/pods/{large['metadata']['name']}")["spec"].get("nodeName"):
        raise Fails("a pod is put on a node that has no room for it", patience=0)
    return "a new pod is scheduled"


def _deploys(cluster: Cluster) -> str:
    labels = {"app": OWN_OBJECT}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": POD}}
    deployment = _created(cluster, "/apis/apps/v1/namespaces/kube-public/deployments", {"spec": spec})
    if not cluster.find(f"{PUBLIC}/pods?labelSelector=app").get("items"):
        raise Fails(f"a new Deployment gets no pod{_complaint(deployment)}", WORK_SECONDS)
    return "a new Deployment gets its pod"


def _created(cluster: Cluster, path: str, body: Json, name: str = OWN_OBJECT) -> Json:
    """Returns our object as it is by now. The first try makes it."""
    if (answer := cluster.ask(ApiRequest(f"{path}/{name}"))).status != 200:
        cluster.demand(ApiRequest(path, "POST", {"metadata": {"name": name}, **body}), "a new workload")
        cluster.node.clock.sleep(0.1)
        return cluster.find(f"{path}/{name}")
    return answer.json()


def _complaint(workload: Json) -> str:
    conditions = workload.get("status", {}).get("conditions") or ()
    return next((f": {one['message']}" for one in reversed(conditions) if one.get("message")), "")


def _some(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(sorted(names)[:MOST_NAMED]) + more
