"""Lists the lines, in old and new wording, that show a fault in a kubelet's log, and those that show its end."""

import math
from typing import NamedTuple

from manifestctl.kubelet import leftovers

FOREVER = math.inf
# The kubelet repeats a lasting fault at least every two minutes or so.
QUIET_SECONDS = 300
EXPIRED = "kubelet-certificate-expired"


class LinePattern(NamedTuple):
    """A line counts only if it holds one of `markers`, which avoid the quotes and apostrophes that some formats escape.

    The group `subject` of `regex` tells occurrences apart; as a remedy, one without it clears them all.
    """

    markers: tuple[str, ...]
    regex: str = ""


class Symptom(NamedTuple):
    """`message` may use `subject` and `detail`. A symptom that goes on for `error_after` seconds is an error.

    `per_subject` gives each subject its own diagnosis. A `burst` counts only when repeated within that many seconds.
    A `routine` symptom is part of any start or change, and not worth a word once it has cleared.
    `minors` are the kubelet's releases for which it holds; None stands for a log that does not name its release.
    One that `is_final` is logged once and lasts. Any other is no error once it has been `quiet` that long.
    It is an effect where the log also shows the rule that it `follows`.
    """

    rule: str
    message: str
    pattern: LinePattern
    cleared_by: tuple[LinePattern, ...] = ()
    error_after: float = FOREVER
    per_subject: bool = False
    routine: bool = False
    burst: float = 0.0
    minors: tuple[int | None, ...] = ()
    is_final: bool = False
    quiet: float = QUIET_SECONDS
    follows: str = ""


def _sync_loop(verb: str, source: str) -> LinePattern:
    return LinePattern((f"SyncLoop {verb}", f"SyncLoop ({verb}, "), rf'(?:source=|, )"{source}"\)?:? ?(?P<pods>.*)')


VERSION = LinePattern(("Kubelet version",), r'kubeletVersion="(?P<version>v1\.(\d{1,4})[^"\s]*)')
POD = r'(?:pod="[^"/]*/|pod for "|pod "|for pod )(?P<subject>[a-z0-9][-a-z0-9.]*)'
UID = r'(?:podUID="?|Pod worker )(?P<subject>[0-9a-f][-0-9a-f]{7,})'
SOCKET = r'(?P<subject>[^\\/"\s=]+\.sock)\b'
EDITOR_FILE = rf'[^"]*[/\\](?:{leftovers.EDITOR_FILE.pattern})'
GONE = r".*(?:no such file or directory|cannot find the file)"
WATCH_EVENT = ("t process config file",)
OF_CERTIFICATE = ("client certificate",)

FILE_ADDED, FILE_UPDATED, FILE_REMOVED = (_sync_loop(verb, "file") for verb in ("ADD", "UPDATE", "REMOVE"))
MIRRORED = _sync_loop("ADD", "api")
STARTED = LinePattern(("Observed pod startup duration",), POD)
CONTAINER_STARTED = LinePattern(("ContainerStarted",), r'(?:pod="[^"/]*/|\(PLEG\): ")(?P<subject>[-a-z0-9.]+)')
READY = LinePattern(("SyncLoop (probe)",), r'(?=.*status="ready").*' + POD)
REREAD = LinePattern(("Adding static pod path", "Adding pod path: "))
HEARD = LinePattern(("Watching apiserver", "running in standalone mode"))
HEARD_PODS = LinePattern(MIRRORED.markers, r'(?:source=|, )"api"')
SERVICES_READ = LinePattern(("Caches populated",), r"\*v1\.Service\b")
RUNNING = LinePattern(("Starting Kubelet Plugin Manager", "Starting kubelet main sync loop"))
REGISTERED = LinePattern(("Adding socket path or updating",), SOCKET)
PLUGIN_ADDED = LinePattern(("Register new plugin with name",), SOCKET)
PLUGIN_GONE = LinePattern(("Removing socket path",), SOCKET)
NO_SERVICES = LinePattern(("services have not yet been read",))
VOLUME_SET_UP = LinePattern(("VerifyControllerAttachedVolume started",), POD)
ACCEPTED = LinePattern(("Successfully registered node", "ertificate rotation detected"))
FAILED_START = LinePattern(("command failed",), r'err="(?!.*load bootstrap)(?P<detail>failed to \w+ [Kk]ubelet.*?)"?$')
MENDED = (FILE_ADDED, FILE_UPDATED, REREAD)

# Of several symptoms of one rule, the first that was seen words the diagnosis.
SYMPTOMS = (
    Symptom(
        "editor-in-directory",
        "an editor or a script has worked inside the manifest directory: the kubelet tried to read {subject}",
        LinePattern(WATCH_EVENT, rf'config file "(?={EDITOR_FILE}"|{GONE})(?P<subject>[^"]+)'),
    ),
    Symptom(
        "editor-in-directory",
        "the kubelet removed {subject} twice within two seconds, as when an editor saves in the directory",
        FILE_REMOVED,
        burst=2,
    ),
    Symptom(
        "manifest-rejected",
        "the kubelet rejects {subject}: {detail}",
        LinePattern(
            ("t process manifest file",),
            r'(?=.*(?:manifest file |path=)"(?P<subject>[^"]+)")'
            r'.*?(?:err=["<]|file "[^"]+": )(?:(?P=subject): )?\s*(?P<detail>.*?)(?:[">] path="[^"]*")?"?$',
        ),
        MENDED,
        error_after=1,
        per_subject=True,
    ),
    Symptom(
        "manifest-rejected",
        "the kubelet rejected {subject} as it was being written, perhaps only half of it: {detail}",
        LinePattern(
            WATCH_EVENT,
            rf'config file "(?!{EDITOR_FILE}"|{GONE})(?P<subject>[^"]+)": (?:(?P=subject): )?(?P<detail>.*?)"?$',
        ),
        MENDED,
        per_subject=True,
        routine=True,
    ),
    Symptom(
        "stale-pod-kept",
        "the kubelet did not stop {subject}, because it has not heard from the API server",
        LinePattern(("skipping delete because sources",), rf"(?:.*?{POD})?"),
        (HEARD, HEARD_PODS),
        error_after=1,
    ),
    Symptom(
        "stale-pod-kept",
        "the kubelet still waits for the end of a pod that was removed: {subject}",
        LinePattern(("is still not fully terminated",), rf"(?:.*?{UID})?"),
        (LinePattern(("Cleaned up orphaned pod volumes dir", "the worker can now stop", "has been terminated"), UID),),
        error_after=120,
        routine=True,
    ),
    Symptom(
        "stale-pod-kept",
        "the kubelet puts off cleaning up pods, because it has not heard from the API server",
        LinePattern(("housekeeping, skipped): sources",)),
        (HEARD, HEARD_PODS, LinePattern(("SyncLoop (housekeeping)",))),
        routine=True,
    ),
    Symptom(
        "api-server-unreachable",
        "the kubelet has not heard from the API server since it started",
        LinePattern(("Waiting for node sync before watching",)),
        (HEARD, HEARD_PODS),
        routine=True,
        follows=EXPIRED,
    ),
    Symptom(
        "api-server-too-old",
        "the API server is older than this kubelet: it does not know the field selector spec.clusterIP",
        LinePattern(("is not a known field selector", "field label not supported: spec.clusterIP"), r"spec\.clusterIP"),
        (SERVICES_READ,),
        error_after=1,
    ),
    Symptom(
        "api-server-too-old",
        "pods cannot start, as the kubelet has not listed the Services; the usual cause is an older API server",
        NO_SERVICES,
        (SERVICES_READ,),
        error_after=120,
        routine=True,
        minors=(None, *range(31, 100)),
        follows=EXPIRED,
    ),
    Symptom(
        "services-unread",
        "pods cannot start, as the kubelet has not listed the Services",
        NO_SERVICES,
        (SERVICES_READ,),
        error_after=120,
        routine=True,
        minors=tuple(range(31)),
        follows=EXPIRED,
    ),
    Symptom(
        "stale-kubelet-socket",
        "the kubelet cannot start, because kubelet.sock is left over from its last run",
        LinePattern(("Only one usage of each socket", "kubelet.sock: bind: address already"), r"kubelet\.sock"),
        (LinePattern(RUNNING.markers[:1]),),
        error_after=1,
    ),
    Symptom(
        "plugin-socket-dead",
        "the kubelet dialled {subject} in vain, also when it tried again",
        LinePattern(("Failed all attempts to dial the socket", "dial failed at socket"), SOCKET),
        (REGISTERED, PLUGIN_ADDED, PLUGIN_GONE),
        per_subject=True,
    ),
    Symptom(
        "plugin-socket-slow",
        "the kubelet ignored the plugin socket {subject}, because it could not dial it",
        LinePattern(("Ignoring non socket file",), SOCKET),
        (REGISTERED, PLUGIN_ADDED),
        per_subject=True,
    ),
    Symptom(
        "plugin-unregistered",
        "volumes cannot be mounted, because the kubelet does not know the CSI driver {subject}",
        LinePattern(("not found in the list of registered CSI",), r"driver name (?P<subject>\S+)"),
        (LinePattern(PLUGIN_ADDED.markers, r"with name: (?P<subject>\S+)"),),
        per_subject=True,
        routine=True,
    ),
    Symptom(
        "host-path-type",
        "{subject} cannot start: {detail}",
        LinePattern(("hostPath type check failed",), rf'(?:.*?{POD})?.*?check failed: (?P<detail>[^"]*)'),
        (FILE_REMOVED, CONTAINER_STARTED, STARTED),
        error_after=1,
        per_subject=True,
    ),
    Symptom(
        "mirror-pod-refused",
        "the API server refuses the mirror pod of {subject}: {detail}",
        LinePattern(
            ("Failed creating a mirror pod",),
            # A new API server makes its own namespaces and priority classes a moment after it begins to answer.
            r'(?!.*(?:PriorityClass with name system-|"kube-system" not found|not yet ready to handle))'
            rf"(?=.*?{POD})(?=.*(?:forbidden|is invalid|not found|denied))"
            r'.*?(?:err="|\)": )(?P<detail>.*?)(?:" pod="[^"]*")?"?$',
        ),
        (MIRRORED, FILE_REMOVED, STARTED),
        per_subject=True,
    ),
    Symptom(
        "pod-down",
        "a container of {subject} does not run: {detail}",
        LinePattern(
            ("Error syncing pod",),
            # A static pod's uid is a hash, without the dashes of others.
            rf'(?=.*podUID="?[0-9a-f]{{32}}\b)(?=.*?{POD}).*?"StartContainer" for "[^"]*" with '
            r"(?P<detail>CrashLoopBackOff|\w*Image\w*|CreateContainerError|RunContainerError)",
        ),
        (FILE_REMOVED, READY),
        error_after=120,
        per_subject=True,
        # The kubelet syncs each pod at least every 90 s, and at the default verbosity no line says that it is up.
        quiet=100,
    ),
    Symptom(
        "pod-not-admitted",
        "the kubelet refused to admit {subject}: {detail}",
        LinePattern(
            ("Failed to admit pod", "Pod admission denied", "Predicate failed on Pod"),
            # Most of these lines have no uid, and then only its name shows that a pod is static.
            r'(?=.*(?:podUID="?[0-9a-f]{32}\b|pod="kube-system/(?:etcd|kube-(?:apiserver|controller-manager|scheduler))-))'
            rf'(?=.*?{POD}).*(?:err|message|reason)="(?P<detail>.*?)"(?: \w+=|$)',
        ),
        (FILE_REMOVED, CONTAINER_STARTED, STARTED, VOLUME_SET_UP, REREAD),
        per_subject=True,
        is_final=True,
    ),
    Symptom(
        EXPIRED,
        "the kubelet's client certificate in {subject} expired on {detail}",
        LinePattern(
            OF_CERTIFICATE,
            r"bootstrap client certificate in (?P<subject>\S+) is expired: (?P<detail>[-0-9]+)",
        ),
        (ACCEPTED,),
        error_after=1,
    ),
    Symptom(
        EXPIRED,
        "the kubelet's client certificate has expired",
        LinePattern(OF_CERTIFICATE, "currently active client certificate has expired"),
        (ACCEPTED,),
        error_after=1,
    ),
    Symptom(
        "kubelet-down",
        "the kubelet failed to start: {detail}",
        LinePattern(FAILED_START.markers, r'(?P<detail>unable to load bootstrap.*?)"?$'),
        (RUNNING, FAILED_START),
        error_after=1,
        follows=EXPIRED,
    ),
    Symptom(
        "kubelet-down",
        "the kubelet failed to start: {detail}",
        FAILED_START,
        (RUNNING,),
        error_after=1,
    ),
    Symptom(
        "directory-missing",
        "the kubelet's staticPodPath does not exist: {subject}",
        LinePattern(("path does not exist, ignoring",), r'(?:config path |path=)"(?P<subject>[^"]+)"'),
        (LinePattern(FILE_ADDED.markers, r'"file"\)?:? ?(?:pods=\[|")"?\w'),),
    ),
    Symptom(
        "ignored-drop-in",
        "the kubelet skipped {subject}, whose name does not end in .conf",
        LinePattern(("Skipped file in drop-in directory",), r'file="(?P<subject>[^"]+)"'),
    ),
)
