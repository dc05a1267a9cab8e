"""Checks volumes, and the sources that live on the node itself."""

from manifestctl.findings import FieldPath, Json
from manifestctl.kubelet.quantity import amount
from manifestctl.kubelet.validation.checks import anything, between, by_release, choice, each, one_of, struct
from manifestctl.kubelet.validation.containers import PULL_POLICY
from manifestctl.kubelet.validation.formats import LABEL, NO_PARENT_STEP
from manifestctl.kubelet.validation.projections import CONFIG_MAP, DOWNWARD_API, PROJECTED, SECRET
from manifestctl.kubelet.validation.review import Check, Review
from manifestctl.kubelet.validation.storage_drivers import storage_driver
from manifestctl.kubelet.validation.volume_claims import CLAIM, EPHEMERAL

HOST_PATH_TYPE = one_of(
    "", "Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket", "CharDevice", "BlockDevice"
)


def _size_limit(text: str, field: FieldPath, review: Review) -> None:
    if amount(text).digits < 0:
        review.invalid(field, "must not be negative")


IMAGE = struct(
    by_release("image-volume-needs-reference", struct(required="reference")),
    required="pullPolicy",
    pullPolicy=PULL_POLICY,
)
SOURCES: dict[str, Check] = {
    "hostPath": struct(required="path", path=NO_PARENT_STEP, type=HOST_PATH_TYPE),
    "emptyDir": struct(sizeLimit=_size_limit, mode=between(0, 0o1777)),
    "image": by_release("unchecked-image-volume", anything, IMAGE),
    "secret": SECRET,
    "configMap": CONFIG_MAP,
    "downwardAPI": DOWNWARD_API,
    "projected": PROJECTED,
    "persistentVolumeClaim": CLAIM,
    "ephemeral": EPHEMERAL,
}
KNOWN_FIELDS = struct(required="name", name=LABEL, **SOURCES)
HOST_PATH_ALONE = {"name", "hostPath"}


def _volume(volume: Json, field: FieldPath, review: Review) -> None:
    KNOWN_FIELDS(volume, field, review)
    if volume.keys() == HOST_PATH_ALONE:
        return
    sources = [key for key in volume if key != "name"]
    if "image" in volume and review.release.has("unchecked-image-volume"):
        sources.remove("image")
        if not sources:
            review.forbidden((*field, "image"), f"by the kubelet {review.release}", "use a hostPath, or upgrade")
    if len(sources) > 1:
        choice(sources[:2])(volume, field, review)
    for key in sources:
        if key not in SOURCES:
            storage_driver(volume, (*field, key), review)


VOLUMES = each(_volume, unique="name")
