"""Checks security contexts, and the namespaces that a pod shares with the node."""

from manifestctl.findings import FieldPath, Json, quoted
from manifestctl.kubelet.validation.checks import by_release, each, every, needs, one_of, only_with, struct, text
from manifestctl.kubelet.validation.formats import INNER_PATH, UNPADDED, USER_ID
from manifestctl.kubelet.validation.operating_systems import WINDOWS_OPTIONS, host_processes
from manifestctl.kubelet.validation.review import Check, Review, size
from manifestctl.kubelet.validation.sysctls import SYSCTLS

POD_SECCOMP = "seccomp.security.alpha.kubernetes.io/pod"
SECCOMP_PREFIX = "container.seccomp.security.alpha.kubernetes.io/"
APPARMOR_PREFIX = "container.apparmor.security.beta.kubernetes.io/"
AS_ANNOTATION = {"RuntimeDefault": ("runtime/default", "docker/default"), "Unconfined": ("unconfined",)}


def _profile(file_name: Check) -> Check:
    return struct(
        needs("localhostProfile", "type", "Localhost"),
        only_with("localhostProfile", "type", "Localhost"),
        required="type",
        type=one_of("RuntimeDefault", "Localhost", "Unconfined"),
        localhostProfile=file_name,
    )


def _agrees_with(key: str, profile: Json, field: FieldPath, review: Review) -> None:
    if key in review.annotations:
        spellings = AS_ANNOTATION.get(profile.get("type", ""), (f"localhost/{profile.get('localhostProfile')}",))
        if review.annotations[key] not in spellings:
            complaint = f"differs from the annotation that says {quoted(review.annotations[key])}"
            review.conflict(field, complaint, f"remove the annotation {quoted(key, 120)}")


def _pod_profiles(context: Json, field: FieldPath, review: Review) -> None:
    if "seccompProfile" in context:
        _agrees_with(POD_SECCOMP, context["seccompProfile"], (*field, "seccompProfile"), review)
    if "appArmorProfile" in context:
        for _, container in review.containers():
            if "appArmorProfile" not in container.get("securityContext", ()):
                key = APPARMOR_PREFIX + container.get("name", "")
                _agrees_with(key, context["appArmorProfile"], (*field, "appArmorProfile"), review)


def _container_profiles(context: Json, field: FieldPath, review: Review) -> None:
    for key, prefix in (("seccompProfile", SECCOMP_PREFIX), ("appArmorProfile", APPARMOR_PREFIX)):
        if key in context:
            _agrees_with(prefix + review.container.get("name", ""), context[key], (*field, key), review)


def _no_escalation(context: Json, field: FieldPath, review: Review) -> None:
    if context.get("allowPrivilegeEscalation") is False:
        is_admin = "CAP_SYS_ADMIN" in context.get("capabilities", {}).get("add", ())
        if power := "privileged: true" if context.get("privileged") else "CAP_SYS_ADMIN" if is_admin else "":
            review.conflict((*field, "allowPrivilegeEscalation"), f"cannot be false with {power}", "remove either")


def _unmasked_needs_user_namespace(mount: str, field: FieldPath, review: Review) -> None:
    if mount == "Unmasked" and review.spec.get("hostUsers", True):
        review.conflict(field, "is Unmasked, which needs hostUsers: false in the pod's spec", "remove procMount")


def windows_processes(spec: Json, field: FieldPath, review: Review) -> None:
    for owner in (spec, *spec.get("containers", ()), *spec.get("initContainers", ())):
        if "windowsOptions" in owner.get("securityContext", ()):
            host_processes(spec, field, review)
            return


def host_users(is_shared: bool, field: FieldPath, review: Review) -> None:
    if is_shared:
        return
    for key in ("hostNetwork", "hostPID", "hostIPC"):
        if key in review.spec:
            review.conflict(field, f"cannot be false with {key}: true", "remove either")


def share_process_namespace(is_shared: bool, field: FieldPath, review: Review) -> None:
    if is_shared and "hostPID" in review.spec:
        review.conflict(field, "cannot be true with hostPID: true", "remove either")


ANY_CONTEXT: dict[str, Check] = {
    "runAsUser": USER_ID,
    "runAsGroup": USER_ID,
    "seccompProfile": _profile(INNER_PATH),
    "appArmorProfile": _profile(every(UNPADDED, text(lambda name: 0 < size(name) < 4096, "1 to 4095 characters"))),
    "windowsOptions": WINDOWS_OPTIONS,
}
POD_SECURITY = struct(
    _pod_profiles,
    required="",
    **ANY_CONTEXT,
    fsGroup=USER_ID,
    fsGroupChangePolicy=one_of("Always", "OnRootMismatch"),
    supplementalGroups=each(USER_ID),
    supplementalGroupsPolicy=one_of("Merge", "Strict"),
    seLinuxChangePolicy=by_release("selinux-only-recursive", one_of("Recursive"), one_of("Recursive", "MountOption")),
    sysctls=SYSCTLS,
)
CONTAINER_SECURITY = struct(
    _container_profiles,
    _no_escalation,
    required="",
    **ANY_CONTEXT,
    procMount=every(
        one_of("Default", "Unmasked"), by_release("unmasked-proc-needs-user-namespace", _unmasked_needs_user_namespace)
    ),
)
