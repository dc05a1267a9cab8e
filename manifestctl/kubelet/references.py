"""Finds a pod's references to objects that only the API server holds."""

from collections.abc import Iterator

from manifestctl.findings import FieldPath, Json, quoted

# Sources that need the API server: the key that names the object, and its kind.
IN_ENV = {"secretKeyRef": ("name", "Secret"), "configMapKeyRef": ("name", "ConfigMap")}
IN_ENV_FROM = {"secretRef": ("name", "Secret"), "configMapRef": ("name", "ConfigMap")}
API_VOLUMES = {
    "secret": ("secretName", "Secret"),
    "configMap": ("name", "ConfigMap"),
    "persistentVolumeClaim": ("claimName", "PersistentVolumeClaim"),
    "ephemeral": ("", "PersistentVolumeClaim"),
    "azureFile": ("secretName", "Secret"),
    "csi": ("driver", "CSIDriver"),
    "glusterfs": ("endpoints", "Endpoints object"),
}
API_PROJECTIONS = {
    "secret": ("name", "Secret"),
    "configMap": ("name", "ConfigMap"),
    "serviceAccountToken": ("", "ServiceAccount token"),
    "clusterTrustBundle": ("name", "ClusterTrustBundle"),
    "podCertificate": ("", "PodCertificateRequest"),
}

Reference = tuple[FieldPath, str]


def api_references(pod: Json) -> Iterator[Reference]:
    """Yields each such field, with a phrase such as `the Secret "x"`."""
    spec = pod["spec"]
    account = "serviceAccountName" if "serviceAccountName" in spec else "serviceAccount"
    if account in spec:
        yield ("spec", account), _phrase("ServiceAccount", spec[account])
    for index, secret in enumerate(spec.get("imagePullSecrets", ())):
        if "name" in secret:
            yield ("spec", "imagePullSecrets", index, "name"), _phrase("Secret", secret["name"])
    for index, claim in enumerate(spec.get("resourceClaims", ())):
        yield ("spec", "resourceClaims", index), _phrase("ResourceClaim", claim.get("resourceClaimName"))
    for group in ("initContainers", "containers"):
        for index, container in enumerate(spec.get(group, ())):
            if "env" in container or "envFrom" in container:
                yield from _in_container(container, ("spec", group, index))
    for index, volume in enumerate(spec.get("volumes", ())):
        if "hostPath" not in volume or len(volume) > 2:
            yield from _in_volume(volume, ("spec", "volumes", index))


def _in_container(container: Json, field: FieldPath) -> Iterator[Reference]:
    for index, variable in enumerate(container.get("env", ())):
        if "valueFrom" in variable:
            yield from _among(variable["valueFrom"], IN_ENV, (*field, "env", index, "valueFrom"))
    for index, source in enumerate(container.get("envFrom", ())):
        yield from _among(source, IN_ENV_FROM, (*field, "envFrom", index))


def _in_volume(volume: Json, field: FieldPath) -> Iterator[Reference]:
    yield from _among(volume, API_VOLUMES, field)
    for key, source in volume.items():
        if key != "name" and "name" in source.get("secretRef", ()):
            yield (*field, key, "secretRef"), _phrase("Secret", source["secretRef"]["name"])
    for index, source in enumerate(volume.get("projected", {}).get("sources", ())):
        yield from _among(source, API_PROJECTIONS, (*field, "projected", "sources", index))


def _among(sources: Json, kinds: dict[str, tuple[str, str]], field: FieldPath) -> Iterator[Reference]:
    for key, source in sources.items():
        if key in kinds:
            name_key, kind = kinds[key]
            yield (*field, key), _phrase(kind, source.get(name_key))


def _phrase(kind: str, name: str | None) -> str:
    return f"the {kind} {quoted(name)}" if name else f"{'an' if kind[0] == 'E' else 'a'} {kind}"
