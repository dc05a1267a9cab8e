"""The kinds of files that the control plane reads, and how a flag or a file's content tells them."""

from manifestctl.enums import StrEnum


class ConfigKind(StrEnum):
    """Each value is the name of a schema in schemas/config."""

    AUDIT_POLICY = "audit-policy"
    ENCRYPTION = "encryption"
    AUTHENTICATION = "authentication"
    AUTHORIZATION = "authorization"
    ADMISSION = "admission"
    EGRESS = "egress"
    TRACING = "tracing"
    SCHEDULER = "scheduler"
    KUBECONFIG = "kubeconfig"
    POD_SECURITY = "pod-security"
    EVENT_RATE_LIMIT = "event-rate-limit"
    IMAGE_POLICY = "image-policy"
    RESOURCE_QUOTA = "resource-quota"
    WEBHOOK_ADMISSION = "webhook-admission"
    POD_TOLERATION_RESTRICTION = "pod-toleration-restriction"


class FileRole(StrEnum):
    CONFIG = "config"
    KUBECONFIG = "kubeconfig"
    CERTIFICATE = "certificate"
    PRIVATE_KEY = "private key"
    SOCKET = "socket"
    OTHER = "other"


FLAG_KINDS = {
    "audit-policy-file": ConfigKind.AUDIT_POLICY,
    "encryption-provider-config": ConfigKind.ENCRYPTION,
    "authentication-config": ConfigKind.AUTHENTICATION,
    "authorization-config": ConfigKind.AUTHORIZATION,
    "admission-control-config-file": ConfigKind.ADMISSION,
    "egress-selector-config-file": ConfigKind.EGRESS,
    "tracing-config-file": ConfigKind.TRACING,
}
KUBECONFIG_FLAGS = ("kubeconfig", "webhook-config-file")
KEY_FLAGS = ("key", "key-file", "keyfile")
CERTIFICATE_FLAGS = ("cert", "cert-file", "certfile", "ca-file", "cafile", "certificate", "certificate-authority")
BY_KIND = {
    "EncryptionConfiguration": ConfigKind.ENCRYPTION,
    "EncryptionConfig": ConfigKind.ENCRYPTION,
    "AuthenticationConfiguration": ConfigKind.AUTHENTICATION,
    "AuthorizationConfiguration": ConfigKind.AUTHORIZATION,
    "AdmissionConfiguration": ConfigKind.ADMISSION,
    "EgressSelectorConfiguration": ConfigKind.EGRESS,
    "TracingConfiguration": ConfigKind.TRACING,
    "KubeSchedulerConfiguration": ConfigKind.SCHEDULER,
    "PodSecurityConfiguration": ConfigKind.POD_SECURITY,
    "ResourceQuotaConfiguration": ConfigKind.RESOURCE_QUOTA,
    "WebhookAdmissionConfiguration": ConfigKind.WEBHOOK_ADMISSION,
    "WebhookAdmission": ConfigKind.WEBHOOK_ADMISSION,
}
# Other projects use these kinds' names too, so the group decides.
BY_GROUP = {
    "audit.k8s.io": ConfigKind.AUDIT_POLICY,
    "kubescheduler.config.k8s.io": ConfigKind.SCHEDULER,
    "pod-security.admission.config.k8s.io": ConfigKind.POD_SECURITY,
    "eventratelimit.admission.k8s.io": ConfigKind.EVENT_RATE_LIMIT,
    "resourcequota.admission.k8s.io": ConfigKind.RESOURCE_QUOTA,
    "podtolerationrestriction.admission.k8s.io": ConfigKind.POD_TOLERATION_RESTRICTION,
}


def kind_of_flag(program: str, flag: str) -> ConfigKind | None:
    if flag.endswith(KUBECONFIG_FLAGS):
        return ConfigKind.KUBECONFIG
    if (program, flag) == ("kube-scheduler", "config"):
        return ConfigKind.SCHEDULER
    return FLAG_KINDS.get(flag)


def role_of_kind(kind: ConfigKind) -> FileRole:
    return FileRole.KUBECONFIG if kind is ConfigKind.KUBECONFIG else FileRole.CONFIG


def role_of_flag(flag: str) -> FileRole:
    """Returns the role of a file that is no config. --service-account-key-file may hold a private key, too."""
    if flag.endswith(KEY_FLAGS):
        return FileRole.PRIVATE_KEY
    return FileRole.CERTIFICATE if flag.endswith(CERTIFICATE_FLAGS) else FileRole.OTHER


def recognise(value: object) -> ConfigKind | None:
    """Returns the kind of a parsed document, or None for anything that the control plane does not read."""
    if not isinstance(value, dict):
        return None
    kind, version = str(value.get("kind") or ""), str(value.get("apiVersion") or "")
    group = version.rpartition("/")[0]
    if group in BY_GROUP and not kind.startswith("Event") and not kind.endswith("Args"):
        return BY_GROUP[group]
    if group and not group.endswith(".k8s.io"):
        return None
    if kind == "Config" and "clusters" in value:
        return ConfigKind.KUBECONFIG
    if not kind and value.keys() == {"imagePolicy"} and "kubeconfigfile" in str(value["imagePolicy"]).lower():
        return ConfigKind.IMAGE_POLICY
    return BY_KIND.get(kind)
