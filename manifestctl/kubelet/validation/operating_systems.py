"""Checks what depends on `spec.os`, and the options of Windows containers."""

import re

from manifestctl.findings import FieldPath, Json, quoted
from manifestctl.kubelet.validation.checks import each, forbidden, one_of, struct, text
from manifestctl.kubelet.validation.formats import SUBDOMAIN
from manifestctl.kubelet.validation.review import Check, Review, size

SIGNALS = {
    "linux": r"SIG(?:ABRT|ALRM|BUS|CHLD|CLD|CONT|FPE|HUP|ILL|INT|IOT?|KILL|PIPE|POLL|PROF|PWR|QUIT|SEGV|STKFLT|STOP|SYS"
    r"|TERM|TRAP|TSTP|TTIN|TTOU|URG|USR[12]|VTALRM|WINCH|XCPU|XFSZ|RTMIN(?:\+(?:[1-9]|1[0-5]))?"
    r"|RTMAX(?:-(?:[1-9]|1[0-4]))?)",
    "windows": r"SIGKILL|SIGTERM",
}
NETBIOS_DOMAIN = r'(?!\.)[^\\/:*?"<>|]{1,15}'
DNS_STEP = r"(?!-)[A-Za-z0-9-]{1,63}(?<!-)"
WINDOWS_USER = r'(?![. ]*\Z)[^"/\\:;|=,+*?<>@\[\]]+'


def _refuse(system: str, keys: str, even_empty: bool = True) -> dict[str, Check]:
    return dict.fromkeys(keys.split(), forbidden(f"where os.name is {system}", even_empty=even_empty))


def _pod(in_spec: dict[str, Check], in_pod: dict[str, Check], in_container: dict[str, Check]) -> Check:
    containers = each(struct(securityContext=struct(required="", **in_container)))
    context = struct(required="", **in_pod)
    return struct(required="", **in_spec, securityContext=context, containers=containers, initContainers=containers)


LINUX_ONLY = "appArmorProfile seLinuxOptions seccompProfile runAsUser runAsGroup"
LINUX_ONLY_IN_POD = "fsGroup fsGroupChangePolicy supplementalGroups supplementalGroupsPolicy seLinuxChangePolicy"
LINUX_ONLY_IN_CONTAINER = "capabilities readOnlyRootFilesystem privileged allowPrivilegeEscalation procMount"
SYSTEMS = {
    "linux": _pod({}, _refuse("linux", "windowsOptions"), _refuse("linux", "windowsOptions")),
    "windows": _pod(
        _refuse("windows", "hostUsers hostPID hostIPC shareProcessNamespace"),
        _refuse("windows", f"{LINUX_ONLY} {LINUX_ONLY_IN_POD}") | _refuse("windows", "sysctls", even_empty=False),
        _refuse("windows", f"{LINUX_ONLY} {LINUX_ONLY_IN_CONTAINER}"),
    ),
}


def _fits_the_pod(system: Json, field: FieldPath, review: Review) -> None:
    if system.get("name") in SYSTEMS:
        SYSTEMS[system["name"]](review.spec, field[:-1], review)


def stop_signal(signal: str, field: FieldPath, review: Review) -> None:
    if "os" not in review.spec:
        review.forbidden(field, "in a pod without os.name", 'add "os: {name: linux}" to the pod\'s spec')
    elif (system := review.spec["os"].get("name")) in SIGNALS and not re.fullmatch(SIGNALS[system], signal):
        review.invalid(field, f"must be a signal of {system}, such as SIGTERM, not {quoted(signal)}")


def _is_account(account: str) -> bool:
    domain, backslash, user = account.rpartition("\\")
    if size(domain) > 255 or size(user) > 104 or re.search(r"[\x00-\x1f\x7f]", account):
        return False
    is_domain = re.fullmatch(rf"{NETBIOS_DOMAIN}|{DNS_STEP}(?:\.{DNS_STEP})*", domain)
    return bool(re.fullmatch(WINDOWS_USER, user) and (is_domain or not backslash))


def _host_process(owner: Json, inherited: bool | None = None) -> bool | None:
    wish: bool | None = owner.get("securityContext", {}).get("windowsOptions", {}).get("hostProcess", inherited)
    return wish


def host_processes(spec: Json, field: FieldPath, review: Review) -> None:
    """The pod and all its containers must agree, and host processes need the node's network."""
    of_pod = _host_process(spec)
    wishes = [(place, bool(_host_process(container, of_pod))) for place, container in review.containers()]
    wanted = any(wish for _, wish in wishes) if of_pod is None else of_pod
    for place, wish in wishes:
        if wish != wanted:
            setting = (*place, "securityContext", "windowsOptions", "hostProcess")
            review.conflict(setting, "must be the same for the pod and all its containers", "set it only on the pod")
    if wanted and "hostNetwork" not in spec:
        review.missing((*field, "hostNetwork"), "with hostProcess: true", "set hostNetwork: true")


OS = struct(_fits_the_pod, required="name", name=one_of(*SYSTEMS))
WINDOWS_OPTIONS = struct(
    gmsaCredentialSpecName=SUBDOMAIN,
    gmsaCredentialSpec=text(lambda content: 0 < size(content) <= 65536, "from 1 byte to 64 KiB"),
    runAsUserName=text(_is_account, "a Windows account, as USER or DOMAIN\\USER"),
)
