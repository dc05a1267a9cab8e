"""Checks what the schema cannot say about the scheduler's config: plugins, leases, and how flags and file combine."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from operator import itemgetter

from manifestctl.components.forms import seconds
from manifestctl.findings import FieldPath, Finding, Json, quoted
from manifestctl.kubelet.releases import NEWEST_RECORDED
from manifestctl.pod.command_line import FALSE, TRUE, Flag
from manifestctl.rules.config_files.config import ConfigValue, select
from manifestctl.rules.config_files.kinds import ConfigKind
from manifestctl.rules.control_plane.inspection import Inspection
from manifestctl.suggestions import nearest

FILTERS, SCORES = "preFilter filter", "preScore score"
# Each plugin's extension points, as of NEWEST_RECORDED.
PLUGINS = {
    "DefaultBinder": "bind",
    "DefaultPreemption": "preEnqueue postFilter",
    "DynamicResources": f"preEnqueue {FILTERS} postFilter reserve preBind",
    "ImageLocality": "score",
    "InterPodAffinity": f"{FILTERS} {SCORES}",
    "NodeAffinity": f"{FILTERS} {SCORES}",
    "NodeName": "filter",
    "NodePorts": FILTERS,
    "NodeResourcesBalancedAllocation": SCORES,
    "NodeResourcesFit": f"{FILTERS} {SCORES}",
    "NodeUnschedulable": "filter",
    "NodeVolumeLimits": FILTERS,
    "PodTopologySpread": f"{FILTERS} {SCORES}",
    "PrioritySort": "queueSort",
    "SchedulingGates": "preEnqueue",
    "TaintToleration": f"filter {SCORES}",
    "VolumeBinding": f"{FILTERS} {SCORES} reserve preBind",
    "VolumeRestrictions": FILTERS,
    "VolumeZone": FILTERS,
}
# The last minor release that has each, and what took its place.
REMOVED = {
    **dict.fromkeys(("AzureDiskLimits", "CinderLimits", "EBSLimits", "GCEPDLimits"), (30, "NodeVolumeLimits")),
    **dict.fromkeys(("NodeResourcesLeastAllocated", "NodeResourcesMostAllocated"), (22, "NodeResourcesFit")),
    "RequestedToCapacityRatio": (22, "NodeResourcesFit"),
    "SelectorSpread": (28, "PodTopologySpread"),
}
PLUGIN_LISTS = ("enabled", "disabled")
SHAPES = {"NodeResourcesFit": "args.scoringStrategy.requestedToCapacityRatio.shape", "VolumeBinding": "args.shape"}
SOLE_PLUGINS = {"queueSort": "PrioritySort", "bind": "DefaultBinder"}
LEASE = (
    ("lease-duration", "leaseDuration", 15),
    ("renew-deadline", "renewDeadline", 10),
    ("retry-period", "retryPeriod", 2),
)
RETRY_JITTER = 1.2
# The flags that are ignored beside --config, with the field that counts and its default.
IGNORED = {
    "kubeconfig": ("clientConnection.kubeconfig", ""),
    "kube-api-qps": ("clientConnection.qps", 50),
    "kube-api-burst": ("clientConnection.burst", 100),
    "kube-api-content-type": ("clientConnection.contentType", "application/vnd.kubernetes.protobuf"),
    "profiling": ("enableProfiling", True),
    "contention-profiling": ("enableContentionProfiling", True),
}
WINNING = {
    "leader-elect": "leaderElect",
    "leader-elect-lease-duration": "leaseDuration",
    "leader-elect-renew-deadline": "renewDeadline",
    "leader-elect-retry-period": "retryPeriod",
    "leader-elect-resource-name": "resourceName",
    "leader-elect-resource-namespace": "resourceNamespace",
}


def faults(config: ConfigValue) -> Iterator[Finding]:
    yield from _connection(config)
    yield from _leader_election(config)
    if config.get("podMaxBackoffSeconds", 10) < config.get("podInitialBackoffSeconds", 1):
        problem = "must be at least podInitialBackoffSeconds; without a value it is 10"
        yield config.fatal((*config.field, "podMaxBackoffSeconds"), problem, "raise it")
    for field, plugins in config.select("profiles.*.plugins"):
        yield from _plugins(config, field, plugins)
    yield from _queue_sort(config)
    for field, entry in config.select("profiles.*.pluginConfig.*"):
        yield from _arguments(config, field, entry)


def _queue_sort(config: ConfigValue) -> Iterator[Finding]:
    """All profiles share one queue."""
    first = None
    for field, profile in config.select("profiles.*"):
        names = [[name for _, name in select(profile, f"plugins.queueSort.{key}.*.name")] for key in PLUGIN_LISTS]
        first = first or names
        if names != first:
            fix = "write it alike in every profile"
            yield config.fatal((*field, "plugins", "queueSort"), "differs from that of the first profile", fix)


def _arguments(config: ConfigValue, field: FieldPath, entry: Json) -> Iterator[Finding]:
    name, minor = entry.get("name"), config.reader.minor
    for shape_field, shape in select(entry, SHAPES[name], field) if name in SHAPES else ():
        if any(low >= high for low, high in pairwise((point or {}).get("utilization") or 0 for point in shape)):
            yield config.fatal(shape_field, "must rise in utilization from point to point", "sort the points")
        if name == "VolumeBinding":
            gate = "StorageCapacityScoring" if minor >= 33 else "VolumeCapacityPriority"
            for finding in config.needs_gate(shape_field, "is set", gate):
                yield finding if minor <= NEWEST_RECORDED.minor else finding.doubted("it is on by default by now")


def _connection(config: ConfigValue) -> Iterator[Finding]:
    line = config.reader.line
    if line is None or config.get("clientConnection.kubeconfig") or config.reader.items("master") != []:
        return
    if not any(entry.get("name") == "KUBERNETES_MASTER" for entry in line.container.get("env", ())):
        problem = "is not set, and beside --config the scheduler ignores --kubeconfig"
        fix = f"add clientConnection.kubeconfig: {line.value('kubeconfig') or '/etc/kubernetes/scheduler.conf'}"
        yield config.fatal((*config.field, "clientConnection", "kubeconfig"), problem, fix, "config-flag")


def _leader_election(config: ConfigValue) -> Iterator[Finding]:
    """These flags, unlike the others, win over the file."""
    line, field = config.reader.line, (*config.field, "leaderElection")

    def setting(flag: str, key: str) -> str:
        given = line.flag(f"leader-elect{flag}") if line else None
        return (given.value or "true") if given else str(config.get(f"leaderElection.{key}", ""))

    if setting("", "leaderElect") in FALSE:
        return
    lease, renew, retry = (seconds(setting(f"-{flag}", key)) or default for flag, key, default in LEASE)
    if lease <= renew:
        problem = f"is {lease:g} s, and must be more than the renewDeadline of {renew:g} s"
        yield config.fatal((*field, "leaseDuration"), problem, "raise it")
    elif not 0 < retry * RETRY_JITTER < renew:
        problem = f"is {retry:g} s; it must be above 0, and 1.2 times it below the renewDeadline of {renew:g} s"
        yield config.fatal((*field, "retryPeriod"), problem, "lower it, or raise renewDeadline")
    if setting("-resource-lock", "resourceLock") not in ("", "leases"):
        yield config.fatal((*field, "resourceLock"), "must be leases", "write leases, or remove it")


def _plugins(config: ConfigValue, field: FieldPath, plugins: Json) -> Iterator[Finding]:
    def names(path: str) -> set[str]:
        return {name for _, name in select(plugins, f"{path}.*.name")}

    for point in plugins:
        for name_field, name in select(plugins, f"{point}.enabled.*.name", field):
            if isinstance(name, str) and (finding := _misplaced(config, name_field, name, point)):
                yield finding
    # The scheduler's guard against an overflow misfires as soon as the sum so far is negative.
    weights = list(select(plugins, "score.enabled.*.weight", field))
    if weights and min(accumulate(weight for _, weight in weights)) < 0:
        yield config.fatal(min(weights, key=itemgetter(1))[0], "makes the sum of the weights negative", "raise it")
    for point, name in SOLE_PLUGINS.items():
        is_off = {name, "*"} & names(f"{point}.disabled") or (
            {name, "*"} & names("multiPoint.disabled") and name not in names("multiPoint.enabled")
        )
        if is_off and not names(f"{point}.enabled") and names("multiPoint.enabled") <= PLUGINS.keys():
            yield config.fatal(field, f"leaves no {point} plugin", f"enable {name}")


def _misplaced(config: ConfigValue, field: FieldPath, name: str, point: str) -> Finding | None:
    reader = config.reader
    if name in PLUGINS:
        if point == "multiPoint" or point in PLUGINS[name].split():
            return None
        fix = f"enable it under multiPoint, or one of {', '.join(PLUGINS[name].split())}"
        finding = config.fatal(field, f"is {name}, which is no {point} plugin", fix)
        return finding if reader.minor <= NEWEST_RECORDED.minor else finding.doubted("this release made it one")
    last, successor = REMOVED.get(name, (0, ""))
    if reader.minor <= last:
        return None
    near = nearest(name, PLUGINS)
    fix = f"use {successor}" if successor else f"did you mean {near}?" if near else "remove it"
    finding = config.fatal(field, f"is {quoted(name)}, which is no plugin of {reader.label}", fix)
    if successor or (reader.is_stock and reader.minor <= NEWEST_RECORDED.minor):
        return finding
    return finding.doubted("this build has such a plugin")


def overridden_flags(inspection: Inspection, config: ConfigValue) -> Iterator[Finding]:
    """Finds flags that the scheduler's config overrides, and the reverse.

    A flag that agrees with the file has no finding.
    """
    if config.kind is not ConfigKind.SCHEDULER:
        return
    for name, (path, default) in IGNORED.items():
        if (flag := inspection.line.flag(name)) and _differs(flag, config.get(path, default)):
            message, fix = f"--{name} is ignored beside --config", f"set {path} in the config, and remove the flag"
            effect = f"kube-scheduler takes {path} from the config, or its default"
            yield Finding("overridden-flag", "warning", message, flag.field, fix, effect)
    for name, key in WINNING.items():
        value = config.get(f"leaderElection.{key}")
        if (flag := inspection.line.flag(name)) and value is not None and _differs(flag, value):
            message = f"--{name} overrides leaderElection.{key}, which the config sets to another value"
            effect = "kube-scheduler ignores that field of the config"
            yield Finding("overridden-flag", "warning", message, flag.field, "remove one of them", effect)


def _differs(flag: Flag, value: object) -> bool:
    text = "true" if flag.value is None else flag.value
    if not flag.known:
        return False
    if isinstance(value, bool):
        return text not in (TRUE if value else FALSE)
    unit = "s" if isinstance(value, int | float) else ""
    length = seconds(text + unit)
    return text != str(value) and (length is None or length != seconds(f"{value}{unit}"))
