"""Decodes a document by the Pod schema, keeping, dropping and refusing what Go's decoder does."""

from typing import Any, NamedTuple

from manifestctl.document.scalars import Number
from manifestctl.findings import FieldPath, Json
from manifestctl.kubelet.quantity import PADDING, is_quantity
from manifestctl.kubelet.schema import BOOLEAN, STRING, Shape
from manifestctl.kubelet.timestamps import is_timestamp

# What Go leaves in a list or a map for a null.
ZERO = {"string": "", "integer": 0, "boolean": False, "Quantity": ""}
# Scalars for which 0, false or "" is a value of its own. For every other scalar it equals leaving the field out.
SCALAR_POINTERS = {
    "AppArmorProfile": "localhostProfile",
    "AzureDiskVolumeSource": "cachingMode fsType kind readOnly",
    "CSIVolumeSource": "fsType readOnly",
    "ClaimSource": "resourceClaimName resourceClaimTemplateName",
    "ClusterTrustBundleProjection": "name optional signerName user",
    "ConfigMapEnvSource": "optional",
    "ConfigMapKeySelector": "optional",
    "ConfigMapProjection": "optional",
    "ConfigMapVolumeSource": "defaultMode defaultUser optional",
    "Container": "restartPolicy",
    "ContainerStatus": "started stopSignal",
    "DownwardAPIVolumeFile": "mode user",
    "DownwardAPIVolumeSource": "defaultMode defaultUser",
    "EmptyDirVolumeSource": "mode",
    "EphemeralContainer": "restartPolicy",
    "EvictionResponder": "priority",
    "FCVolumeSource": "lun",
    "FileKeySelector": "optional",
    "GRPCAction": "mode service",
    "HTTPGetAction": "protocol",
    "HostPathVolumeSource": "type",
    "ISCSIVolumeSource": "initiatorName",
    "KeyToPath": "mode user",
    "Lifecycle": "stopSignal",
    "ObjectMeta": "deletionGracePeriodSeconds",
    "OwnerReference": "blockOwnerDeletion controller",
    "PersistentVolumeClaimSpec": "storageClassName volumeAttributesClassName volumeMode",
    "PodCertificateProjection": "maxExpirationSeconds user",
    "PodDNSConfigOption": "value",
    "PodResourceClaim": "resourceClaimName resourceClaimTemplateName",
    "PodResourceClaimStatus": "resourceClaimName",
    "PodSchedulingGroup": "podGroupName",
    "PodSecurityContext": "fsGroup fsGroupChangePolicy runAsGroup runAsNonRoot runAsUser seLinuxChangePolicy "
    "supplementalGroupsPolicy",
    "PodSpec": "activeDeadlineSeconds automountServiceAccountToken enableServiceLinks hostUsers hostnameOverride "
    "preemptionPolicy priority runtimeClassName setHostnameAsFQDN shareProcessNamespace terminationGracePeriodSeconds",
    "Probe": "terminationGracePeriodSeconds",
    "ProjectedVolumeSource": "defaultMode defaultUser",
    "ResourceHealth": "message",
    "SeccompProfile": "localhostProfile",
    "SecretEnvSource": "optional",
    "SecretKeySelector": "optional",
    "SecretProjection": "optional",
    "SecretVolumeSource": "defaultMode defaultUser optional",
    "SecurityContext": "allowPrivilegeEscalation privileged procMount readOnlyRootFilesystem runAsGroup runAsNonRoot "
    "runAsUser",
    "ServiceAccountTokenProjection": "expirationSeconds user",
    "Toleration": "tolerationSeconds",
    "TopologySpreadConstraint": "minDomains nodeAffinityPolicy nodeTaintsPolicy",
    "TypedLocalObjectReference": "apiGroup",
    "TypedObjectReference": "apiGroup namespace",
    "VolumeMount": "mountPropagation recursiveReadOnly",
    "VolumeMountStatus": "recursiveReadOnly",
    "WindowsSecurityContextOptions": "gmsaCredentialSpec gmsaCredentialSpecName hostProcess runAsUserName",
}

# Structs for which {} equals leaving the field out. Every other empty struct, list or map is a value of its own.
INLINE_STRUCTS = {
    "Container": "resources",
    "ContainerStatus": "lastState state",
    "EphemeralContainer": "resources",
    "PersistentVolumeClaimSpec": "resources",
    "PersistentVolumeClaimTemplate": "metadata spec",
    "Pod": "metadata spec status",
    "PodResourceClaim": "source",
    "PreferredSchedulingTerm": "preference",
    "WeightedPodAffinityTerm": "podAffinityTerm",
}


class Misfit(NamedTuple):
    """A value that does not fit `shape`, or an unknown key in a struct of that shape."""

    field: FieldPath
    value: Any
    shape: Shape


class Decoded:
    """The result of decoding. `pod` is a copy without nulls, unknown keys, misfits, and zeros that mean absence.

    Quantities in it are strings.
    """

    def __init__(self, document: Json, shape: Shape) -> None:
        self.unknown: list[Misfit] = []
        self.mistyped: list[Misfit] = []
        self.pod = self._struct(document, shape, ())

    def _struct(self, mapping: Json, shape: Shape, field: FieldPath) -> Json:
        result = {}
        fields = shape.fields
        for key, value in mapping.items():
            if key not in fields:
                self.unknown.append(Misfit((*field, key), value, shape))
                continue
            inner, given = fields[key], type(value)
            # The commonest values are settled here, without a call.
            if (
                (given is str and inner is STRING and value)
                or (given is int and 0 < value <= inner.maximum)
                or (value is True and inner is BOOLEAN)
            ):
                result[key] = value
                continue
            if given is dict and inner.kind == "struct":
                decoded = self._struct(value, inner, field + (key,))
            else:
                decoded = self._value(value, inner, field, key)
            if decoded or (decoded is not None and keeps_zero(shape.name, key, inner.kind)):
                result[key] = decoded
        return result

    def _member(self, value: Any, shape: Shape, parent: FieldPath, step: str | int) -> Any:
        decoded = self._value(value, shape, parent, step)
        return ZERO.get(shape.kind, {}) if decoded is None else decoded

    def _value(self, value: Any, shape: Shape, parent: FieldPath, step: str | int) -> Any:
        kind, given = shape.kind, type(value)
        if given is dict and kind == "struct":
            return self._struct(value, shape, (*parent, step))
        if given is list and kind == "array":
            item, field = shape.item, (*parent, step)
            types = set(map(type, value))
            if item is STRING and types == {str}:
                return list(value)
            if item.kind == "struct" and types == {dict}:
                return [self._struct(member, item, field + (index,)) for index, member in enumerate(value)]
            return [self._member(member, item, field, index) for index, member in enumerate(value)]
        if given is dict and kind == "map":
            if shape.item is STRING and set(map(type, value.values())) == {str}:
                return dict(value)
            field = (*parent, step)
            return {key: self._member(member, shape.item, field, key) for key, member in value.items()}
        decoded = _leaf(value, shape)
        if decoded is None and value is not None:
            self.mistyped.append(Misfit((*parent, step), value, shape))
        return decoded


def _leaf(value: Any, shape: Shape) -> Any:
    kind, given = shape.kind, type(value)
    if given is int and shape.maximum:
        return value if -shape.maximum - 1 <= value <= shape.maximum else None
    if kind == "Quantity" and given in (str, int, Number):
        text = value.text if given is Number else str(value).strip(PADDING)
        return text if is_quantity(text) else None
    if given is str:
        fits = kind in ("string", "IntOrString", "FieldsV1") or (kind == "Time" and is_timestamp(value, shape.any_zone))
        return value if fits else None
    return value if (given is bool and shape is BOOLEAN) or kind == "FieldsV1" else None


def keeps_zero(struct: str, key: str, kind: str) -> bool:
    if kind in ("string", "integer", "boolean"):
        return key in SCALAR_POINTERS.get(struct, "").split()
    return key not in INLINE_STRUCTS.get(struct, "").split()
