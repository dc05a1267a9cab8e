"""What doctor reports, and what it knows about each fault wherever it is seen."""

import shlex
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from manifestctl.errors import Exit
from manifestctl.findings import Finding, Severity, fails

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
ALL_RELEASES = "all"


class KnownFault(NamedTuple):
    """`issue` is a number in kubernetes/kubernetes."""

    cause: str
    fix: str
    releases: str = ALL_RELEASES
    issue: int = 0


class Diagnosis(NamedTuple):
    """`path` is the file, pod or log that it is about.

    `lines` is how many lines of a log were folded into it, and `moment` is that of the last. One that is `caused_by`
    another is shown under that, in the words of `as_effect`.
    """

    path: str
    finding: Finding
    evidence: Sequence[str] = ()
    lines: int = 1
    cleared: bool = False
    moment: float | None = None
    is_windows: bool = False
    caused_by: Finding | None = None
    as_effect: str = ""

    @property
    def fault(self) -> KnownFault | None:
        return _faults(self.is_windows).get(self.finding.rule)


class Examination(NamedTuple):
    """`scope` says what was examined, and `notes` what could not be."""

    scope: str
    diagnoses: Sequence[Diagnosis]
    notes: Sequence[str] = ()

    def without(self, rules: frozenset[str]) -> "Examination":
        kept = [one for one in self.diagnoses if one.finding.rejects or one.finding.rule not in rules]
        return self._replace(diagnoses=kept)

    def causes(self) -> list[tuple[Diagnosis, list[Diagnosis]]]:
        """Pairs each diagnosis with its effects. An effect whose cause is silenced stands by itself."""
        roots = {one.finding for one in self.diagnoses if not one.caused_by}
        effects = [one for one in self.diagnoses if one.caused_by in roots]
        shown = (one for one in self.diagnoses if one.caused_by not in roots)
        return [(one, [effect for effect in effects if effect.caused_by == one.finding]) for one in shown]

    def exit_code(self, strict: bool) -> Exit:
        return Exit.FAULTS if fails((one.finding for one in self.diagnoses), strict) else Exit.OK


def diagnose(
    path: str,
    rule: str,
    severity: Severity,
    message: str,
    *evidence: str,
    fix: str = "",
    name: str = "",
    is_windows: bool = False,
) -> Diagnosis:
    """`name` is the pod or manifest that the usual fix is to be applied to."""
    fix = fix or _faults(is_windows)[rule].fix.replace("{name}", shlex.quote(name))
    return Diagnosis(path, Finding(rule, severity, message, fix=fix), evidence, is_windows=is_windows)


def _faults(is_windows: bool) -> dict[str, KnownFault]:
    return FAULTS | ON_WINDOWS if is_windows else FAULTS


def worst_first(diagnoses: Iterable[Diagnosis]) -> list[Diagnosis]:
    return sorted(diagnoses, key=lambda one: SEVERITIES.index(one.finding.severity))


FAULTS = {
    "editor-in-directory": KnownFault(
        "the kubelet reads an editor's temporary files as manifests, and stops the pod when such a copy is deleted; "
        "it ignores dot files such as .swp, but not name~",
        "change manifests with manifestctl edit, and take strays out with manifestctl tidy; "
        "a stopped pod returns at the next rescan",
        issue=40331,
    ),
    "stale-pod-kept": KnownFault(
        "a restarted kubelet stops no pod until it has heard from the API server, so an edited pod stays Pending",
        "bring the API server back, and the kubelet cleans up by itself. Restart the kubelet only if no old "
        "container of the pod runs (see manifestctl status): otherwise old and new run side by side",
        "reported on 1.22, reproduced on 1.29 and 1.34",
        109596,
    ),
    "api-server-too-old": KnownFault(
        "from 1.31 the kubelet lists Services by spec.clusterIP, which an older API server refuses: "
        "static pods run, and other pods do not start",
        "upgrade every API server that the kubelet can reach, also behind a load balancer, "
        "or go back to a kubelet that is no newer than they are",
        "a kubelet of 1.31 or later with an API server of 1.30 or earlier",
        127316,
    ),
    "stale-kubelet-socket": KnownFault(
        "the socket file of an earlier kubelet is still there",
        "start the kubelet, which replaces it; if it cannot, see whether another kubelet runs",
    ),
    "plugin-socket-slow": KnownFault(
        "the socket file is there, but the plugin does not take connections yet, or is busy",
        "if the plugin does not register, restart its pod",
    ),
    "plugin-socket-dead": KnownFault(
        "the plugin has ended or hangs and has left its socket behind, so the kubelet cannot register it",
        "see why the plugin's pod is down; delete the socket only if the plugin has been uninstalled",
    ),
    "plugin-unregistered": KnownFault(
        "the driver does not run on this node, or has not registered with the kubelet",
        "check the driver's pod on this node, and restart it so that it registers again",
    ),
    "kubelet-newer-than-server": KnownFault(
        "a kubelet must not be newer than any API server that it talks to",
        "upgrade the API servers first, or go back to the earlier kubelet",
    ),
    "api-server-unreachable": KnownFault(
        "the API server is down or out of reach; if the kubelet is restarted now, it stops no pod until that ends",
        "mend the API server first, and do not restart the kubelet while a container that must stop is running",
    ),
    "services-unread": KnownFault(
        "the kubelet starts no pod from the API server before it has listed the Services once",
        "look for `failed to list *v1.Service` in the kubelet's log; a few seconds of this at start-up are normal",
    ),
    "manifest-rejected": KnownFault(
        "the file is no valid Pod, so the kubelet runs nothing from it and stops its pod at the next rescan",
        "manifestctl validate on the node gives the line and the fix",
    ),
    "host-path-type": KnownFault(
        "a hostPath is absent or not of the volume's type, so no container of the pod starts",
        "create the path on the node, or correct the volume's path or type",
    ),
    "mirror-pod-refused": KnownFault(
        "the API server refuses the pod's mirror: the pod runs, but kubectl does not show it",
        "create the namespace, let its Pod Security level admit the pod, or drop references to API objects",
    ),
    "pod-down": KnownFault(
        "the kubelet accepts the manifest, but a container does not start, ends, or fails its probe",
        "manifestctl logs {name} shows its log. If a change caused this, mend it with manifestctl edit {name}, "
        "or go back with manifestctl rollback {name}",
    ),
    "pod-not-admitted": KnownFault(
        "the pod does not fit the node, and the kubelet does not try a pod again that it has refused",
        "mend what the refusal names with manifestctl edit {name}, or go back with manifestctl rollback {name}. "
        "If you make room on the node instead, run manifestctl restart {name}",
    ),
    "kubelet-certificate-expired": KnownFault(
        "the API server refuses an expired certificate, and a kubelet can renew its own only while that is valid",
        "`kubeadm certs renew` does not cover it. Write a new kubelet.conf with `kubeadm kubeconfig user`, and "
        "restart the kubelet; bootstrap-kubelet.conf is rightly absent. "
        "`manifestctl explain kubelet-certificate-expired` has the steps",
    ),
    "component-missing": KnownFault(
        "a part of this node's control plane has no manifest, so the kubelet does not run it",
        "put the manifest back",
    ),
    "pod-outdated": KnownFault(
        "the kubelet needs up to one rescan to see a change, and the old pod has its grace period to end",
        "wait, and look again with manifestctl status; if it stays, use manifestctl restart {name}",
    ),
    "kubelet-down": KnownFault(
        "without the kubelet, no change to a manifest takes effect and no container is restarted",
        "mend what its last log line names, then start it",
    ),
    "runtime-unreachable": KnownFault(
        "the container runtime is down, or its socket is closed to this user",
        "check that containerd or CRI-O is running",
    ),
    "wrong-directory": KnownFault(
        "the kubelet runs only what is in its staticPodPath",
        "put the manifests where the kubelet reads them, or set staticPodPath and restart it",
    ),
    "directory-missing": KnownFault(
        "staticPodPath names nothing, so there are no static pods; on a worker that is harmless",
        "create the directory, or correct staticPodPath",
    ),
    "dead-watch": KnownFault(
        "the directory was removed, renamed or replaced since the kubelet started, and it never watches a new one",
        "changes still take effect at each rescan; restart the kubelet at a time when the API server is up",
    ),
    "ignored-drop-in": KnownFault(
        "the kubelet merges only files named *.conf below --config-dir, in name order, and its flags beat them all",
        "rename the file to end in .conf, then restart the kubelet",
        "1.28 and later",
    ),
    "config-not-loaded": KnownFault(
        "the kubelet reads its settings only when it starts, so it may run with others than its files show",
        "restart the kubelet at a time when the API server is up, or undo the change",
    ),
    "unfinished-change": KnownFault(
        "manifestctl was killed, or the machine went down, before the change had an outcome; the manifest is whole",
        "check the pod with manifestctl status; manifestctl rollback {name} undoes the change, and any write closes it",
    ),
}
# What takes the place of those in the log of a Windows kubelet.
ON_WINDOWS = {
    "stale-kubelet-socket": KnownFault(
        "the socket file of an earlier kubelet is still there, and a kubelet that does not remove it cannot start",
        "upgrade to 1.31.1 or later; until then, delete kubelet.sock while the kubelet is stopped",
        "1.31.0 on Windows; fixed in 1.31.1",
        126965,
    ),
    "plugin-socket-slow": KnownFault(
        "the socket file appears before the plugin listens, and a Windows kubelet that dials only once ignores it",
        "restart the plugin's pod so that it registers again, and upgrade the kubelet",
        "Windows before 1.25; the fix was backported to late patches of 1.23 and 1.24",
        110075,
    ),
    "plugin-socket-dead": FAULTS["plugin-socket-dead"]._replace(issue=110075),
    "plugin-unregistered": FAULTS["plugin-unregistered"]._replace(
        cause="the driver does not run on this node, or a Windows kubelet before 1.25 dialled its socket too early",
        issue=110075,
    ),
}
