"""The lines by which a fault shows in a kubelet's log, in old and new wording, and those that show its end."""

import math
from typing import NamedTuple

FOREVER = math.inf


class Pattern(NamedTuple):
    """A line counts only if it holds one of `markers`, which avoid the quotes and apostrophes that some formats escape.

    The group `subject` of `regex` tells occurrences apart; as a remedy, one without it clears them all.
    """

    markers: tuple[str, ...]
    regex: str = ""


class Sign(NamedTuple):
    """`message` may use `subject` and `detail`. A sign that goes on for `lasting` seconds is an error.

    `apart` gives each subject a diagnosis of its own. A `burst` counts only when repeated within that many seconds.
    A `routine` sign is part of any start or change, and not worth a word once it has cleared.
    `minors` are the kubelet's releases for which it holds; None stands for a log that does not name its release.
    """

    rule: str
    message: str
    pattern: Pattern
    remedies: tuple[Pattern, ...] = ()
    lasting: float = FOREVER
    apart: bool = False
    routine: bool = False
    burst: float = 0.0
    minors: tuple[int | None, ...] = ()


def _sync_loop(verb: str, source: str) -> Pattern:
    return Pattern((f"SyncLoop {verb}", f"SyncLoop ({verb}, "), rf'(?:source=|, )"{source}"\)?:? ?(?P<pods>.*)')


VERSION = Pattern(("Kubelet version",), r'kubeletVersion="(?P<version>v1\.(\d{1,4})[^"\s]*)')
POD = r'(?:pod="[^"/]*/|pod for "|pod "|for pod )(?P<subject>[a-z0-9][-a-z0-9.]*)'
UID = r'(?:podUID="?|Pod worker )(?P<subject>[0-9a-f][-0-9a-f]{7,})'
SOCKET = r'(?P<subject>[^\\/"\s=]+\.sock)\b'
EDITOR_FILE = r'[^"]*[/\\](?:[^"/\\]*(?:\.sw[a-px]x?|~|#)|4913|5036|5159|sed\w{6})'
GONE = r".*(?:no such file or directory|cannot find the file)"
WATCH_EVENT = ("t process config file",)

FILE_ADDED, FILE_UPDATED, FILE_REMOVED = (_sync_loop(verb, "file") for verb in ("ADD", "UPDATE", "REMOVE"))
MIRRORED = _sync_loop("ADD", "api")
STARTED = Pattern(("Observed pod startup duration",), POD)
CONTAINER_STARTED = Pattern(("ContainerStarted",), r'(?:pod="[^"/]*/|\(PLEG\): ")(?P<subject>[-a-z0-9.]+)')
READY = Pattern(("SyncLoop (probe)",), r'(?=.*status="ready").*' + POD)
REREAD = Pattern(("Adding static pod path", "Adding pod path: "))
HEARD = Pattern(("Watching apiserver", "running in standalone mode"))
HEARD_PODS = Pattern(MIRRORED.markers, r'(?:source=|, )"api"')
SERVICES_READ = Pattern(("Caches populated",), r"\*v1\.Service\b")
RUNNING = Pattern(("Starting Kubelet Plugin Manager", "Starting kubelet main sync loop"))
REGISTERED = Pattern(("Adding socket path or updating",), SOCKET)
PLUGIN_ADDED = Pattern(("Register new plugin with name",), SOCKET)
PLUGIN_GONE = Pattern(("Removing socket path",), SOCKET)
NO_SERVICES = Pattern(("services have not yet been read",))
MENDED = (FILE_ADDED, FILE_UPDATED, REREAD)

# Of several signs of one rule, the first that was seen words the diagnosis.
SIGNS = (
    Sign(
        "editor-in-directory",
        "an editor or a script has worked inside the manifest directory: the kubelet tried to read {subject}",
        Pattern(WATCH_EVENT, rf'config file "(?={EDITOR_FILE}"|{GONE})(?P<subject>[^"]+)'),
    ),
    Sign(
        "editor-in-directory",
        "the kubelet removed {subject} twice within two seconds, as when an editor saves in the directory",
        FILE_REMOVED,
        burst=2,
    ),
    Sign(
        "manifest-rejected",
        "the kubelet rejects {subject}: {detail}",
        Pattern(
            ("t process manifest file",),
            r'(?=.*(?:manifest file |path=)"(?P<subject>[^"]+)")'
            r'.*?(?:err=["<]|file "[^"]+": )(?:(?P=subject): )?\s*(?P<detail>.*?)(?:[">] path="[^"]*")?"?$',
        ),
        MENDED,
        lasting=1,
        apart=True,
    ),
    Sign(
        "manifest-rejected",
        "the kubelet rejected {subject} as it was being written, perhaps only half of it: {detail}",
        Pattern(
            WATCH_EVENT,
            rf'config file "(?!{EDITOR_FILE}"|{GONE})(?P<subject>[^"]+)": (?:(?P=subject): )?(?P<detail>.*?)"?$',
        ),
        MENDED,
        apart=True,
        routine=True,
    ),
    Sign(
        "stale-pod-kept",
        "the kubelet did not stop {subject}, because it has not heard from the API server",
        Pattern(("skipping delete because sources",), rf"(?:.*?{POD})?"),
        (HEARD, HEARD_PODS),
        lasting=1,
    ),
    Sign(
        "stale-pod-kept",
        "the kubelet still waits for the end of a pod that was removed: {subject}",
        Pattern(("is still not fully terminated",), rf"(?:.*?{UID})?"),
        (Pattern(("Cleaned up orphaned pod volumes dir", "the worker can now stop", "has been terminated"), UID),),
        lasting=120,
        routine=True,
    ),
    Sign(
        "stale-pod-kept",
        "the kubelet puts off cleaning up pods, because it has not heard from the API server",
        Pattern(("housekeeping, skipped): sources",)),
        (HEARD, HEARD_PODS, Pattern(("SyncLoop (housekeeping)",))),
        routine=True,
    ),
    Sign(
        "api-server-unreachable",
        "the kubelet has not heard from the API server since it started",
        Pattern(("Waiting for node sync before watching",)),
        (HEARD, HEARD_PODS),
        routine=True,
    ),
    Sign(
        "api-server-too-old",
        "the API server is older than this kubelet: it does not know the field selector spec.clusterIP",
        Pattern(("is not a known field selector", "field label not supported: spec.clusterIP"), r"spec\.clusterIP"),
        (SERVICES_READ,),
        lasting=1,
    ),
    Sign(
        "api-server-too-old",
        "pods cannot start, as the kubelet has not listed the Services; the usual cause is an older API server",
        NO_SERVICES,
        (SERVICES_READ,),
        lasting=120,
        routine=True,
        minors=(None, *range(31, 100)),
    ),
    Sign(
        "services-unread",
        "pods cannot start, as the kubelet has not listed the Services",
        NO_SERVICES,
        (SERVICES_READ,),
        lasting=120,
        routine=True,
        minors=tuple(range(31)),
    ),
    Sign(
        "stale-kubelet-socket",
        "the kubelet cannot start, because kubelet.sock is left over from its last run",
        Pattern(("Only one usage of each socket", "kubelet.sock: bind: address already"), r"kubelet\.sock"),
        (Pattern(RUNNING.markers[:1]),),
        lasting=1,
    ),
    Sign(
        "plugin-socket-dead",
        "the kubelet dialled {subject} in vain, also when it tried again",
        Pattern(("Failed all attempts to dial the socket", "dial failed at socket"), SOCKET),
        (REGISTERED, PLUGIN_ADDED, PLUGIN_GONE),
        apart=True,
    ),
    Sign(
        "plugin-socket-slow",
        "the kubelet ignored the plugin socket {subject}, because it could not dial it",
        Pattern(("Ignoring non socket file",), SOCKET),
        (REGISTERED, PLUGIN_ADDED),
        apart=True,
    ),
    Sign(
        "plugin-unregistered",
        "volumes cannot be mounted, because the kubelet does not know the CSI driver {subject}",
        Pattern(("not found in the list of registered CSI",), r"driver name (?P<subject>\S+)"),
        (Pattern(PLUGIN_ADDED.markers, r"with name: (?P<subject>\S+)"),),
        apart=True,
        routine=True,
    ),
    Sign(
        "host-path-type",
        "{subject} cannot start: {detail}",
        Pattern(("hostPath type check failed",), rf'(?:.*?{POD})?.*?check failed: (?P<detail>[^"]*)'),
        (FILE_REMOVED, CONTAINER_STARTED, STARTED),
        lasting=1,
        apart=True,
    ),
    Sign(
        "mirror-pod-refused",
        "the API server refuses the mirror pod of {subject}: {detail}",
        Pattern(
            ("Failed creating a mirror pod",),
            # A new API server makes its own namespaces and priority classes a moment after it begins to answer.
            r'(?!.*(?:PriorityClass with name system-|"kube-system" not found|not yet ready to handle))'
            rf"(?=.*?{POD})(?=.*(?:forbidden|is invalid|not found|denied))"
            r'.*?(?:err="|\)": )(?P<detail>.*?)(?:" pod="[^"]*")?"?$',
        ),
        (MIRRORED, FILE_REMOVED, STARTED),
        apart=True,
    ),
    Sign(
        "pod-down",
        "a container of {subject} does not run: {detail}",
        Pattern(
            ("Error syncing pod",),
            # A static pod's uid is a hash, without the dashes of others.
            rf'(?=.*podUID="?[0-9a-f]{{32}}\b)(?=.*?{POD}).*?"StartContainer" for "[^"]*" with '
            r"(?P<detail>CrashLoopBackOff|\w*Image\w*|CreateContainerError|RunContainerError)",
        ),
        (FILE_REMOVED, READY),
        apart=True,
    ),
    Sign(
        "kubelet-down",
        "the kubelet failed to start: {detail}",
        Pattern(("command failed",), r'err="(?P<detail>failed to \w+ [Kk]ubelet.*?)"?$'),
        (RUNNING,),
        lasting=1,
    ),
    Sign(
        "directory-missing",
        "the kubelet's staticPodPath does not exist: {subject}",
        Pattern(("path does not exist, ignoring",), r'(?:config path |path=)"(?P<subject>[^"]+)"'),
        (Pattern(FILE_ADDED.markers, r'"file"\)?:? ?(?:pods=\[|")"?\w'),),
    ),
    Sign(
        "ignored-drop-in",
        "the kubelet skipped {subject}, whose name does not end in .conf",
        Pattern(("Skipped file in drop-in directory",), r'file="(?P<subject>[^"]+)"'),
    ),
)
