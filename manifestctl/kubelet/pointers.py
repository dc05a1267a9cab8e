"""Lists the fields in which Go tells zero from absent. OpenAPI does not say; validation and the uid depend on it."""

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


def keeps_zero(struct: str, key: str, kind: str) -> bool:
    if kind in ("string", "integer", "boolean"):
        return key in SCALAR_POINTERS.get(struct, "").split()
    return key not in INLINE_STRUCTS.get(struct, "").split()
