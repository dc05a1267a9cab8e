"""Finds flags of the scheduler that its config file silently overrides, and the reverse."""

from collections.abc import Iterator

from manifestctl.components.forms import seconds
from manifestctl.findings import Finding
from manifestctl.pod.command_line import FALSE, TRUE, Flag
from manifestctl.rules.config_files.config import ConfigValue
from manifestctl.rules.config_files.kinds import ConfigKind
from manifestctl.rules.control_plane.inspection import Inspection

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


def overridden_flags(inspection: Inspection, config: ConfigValue) -> Iterator[Finding]:
    """A flag that agrees with the file has no finding."""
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
