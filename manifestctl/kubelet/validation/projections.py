"""Checks the volumes whose files the kubelet writes: Secrets, ConfigMaps, tokens and the pod's fields."""

from collections.abc import Iterator

from manifestctl.findings import FieldPath, Json
from manifestctl.kubelet.validation.checks import between, by_release, choice, distinct, each, every, struct
from manifestctl.kubelet.validation.downward import CONTAINER_AMOUNT, FILE_FIELD
from manifestctl.kubelet.validation.formats import FILE_PATH, USER_ID, file_mode
from manifestctl.kubelet.validation.review import Review

KINDS = ("downwardAPI", "secret", "configMap", "serviceAccountToken", "clusterTrustBundle", "podCertificate")

KEY_FILES = each(struct(required="key path", path=FILE_PATH, mode=file_mode, user=USER_ID))
FACT_FILES = each(
    struct(
        choice(["fieldRef", "resourceFieldRef"]),
        required="path",
        path=FILE_PATH,
        mode=file_mode,
        user=USER_ID,
        fieldRef=FILE_FIELD,
        resourceFieldRef=every(struct(required="containerName"), CONTAINER_AMOUNT),
    )
)


def _has_account(token: Json, field: FieldPath, review: Review) -> None:
    if "serviceAccountName" not in review.spec and "serviceAccount" not in review.spec:
        review.forbidden(field, "in a pod without a serviceAccountName")


def _no_trust_bundle(bundle: Json, field: FieldPath, review: Review) -> None:
    """Releases that refuse every reference report this one with the rest."""
    if not review.release.has("rejects-api-references"):
        review.reject("api-reference", field, "a static pod cannot use a ClusterTrustBundle", "mount a hostPath")


def _files(sources: list[Json], field: FieldPath) -> Iterator[tuple[FieldPath, object]]:
    for index, source in enumerate(sources):
        for kind, projection in source.items():
            for position, item in enumerate(projection.get("items", ())):
                yield (*field, index, kind, "items", position, "path"), item.get("path")


def _distinct_files(sources: list[Json], field: FieldPath, review: Review) -> None:
    distinct(_files(sources, field), review)


SOURCE = struct(
    by_release("rejects-api-references", choice(KINDS), choice(KINDS, optional=True)),
    secret=struct(required="name", items=KEY_FILES),
    configMap=struct(required="name", items=KEY_FILES),
    downwardAPI=struct(items=FACT_FILES),
    serviceAccountToken=struct(
        _has_account,
        required="path",
        path=by_release("checks-token-path", FILE_PATH),
        expirationSeconds=between(600, 2**32),
    ),
    clusterTrustBundle=_no_trust_bundle,
)
ANY_VOLUME = struct(defaultMode=file_mode, defaultUser=USER_ID)
SECRET = struct(ANY_VOLUME, required="secretName", items=KEY_FILES)
CONFIG_MAP = struct(ANY_VOLUME, required="name", items=KEY_FILES)
DOWNWARD_API = struct(ANY_VOLUME, items=FACT_FILES)
PROJECTED = struct(ANY_VOLUME, sources=every(each(SOURCE), _distinct_files))
