"""Checks environment variables."""

from manifestctl.findings import FieldPath
from manifestctl.kubelet.validation.checks import by_release, choice, each, struct, text
from manifestctl.kubelet.validation.downward import CONTAINER_AMOUNT, VARIABLE_FIELD
from manifestctl.kubelet.validation.formats import IN_WORD, NAME_PREFIX, NO_PARENT_STEP, SUBDOMAIN
from manifestctl.kubelet.validation.mounts import volume_name
from manifestctl.kubelet.validation.review import Review


def _is_file_name(name: str) -> bool:
    return not name.strip(IN_WORD) and name != "." and not name.startswith("..")


def _env_file_volume(name: str, field: FieldPath, review: Review) -> None:
    volume_name(name, field, review)
    if name in review.volumes and "emptyDir" not in review.volumes[name]:
        review.conflict(field, "names a volume that is not an emptyDir")


ANY_NAME = text(
    lambda name: name.isascii() and name.isprintable() and "=" not in name, "printable ASCII characters other than '='"
)
PLAIN_NAME = text(
    lambda name: _is_file_name(name) and not name[0].isdigit(), "letters, digits, '_', '-' and '.', with no digit first"
)
NAME = by_release("any-env-name", ANY_NAME, PLAIN_NAME)
OBJECT_KEY = struct(
    required="name key",
    name=SUBDOMAIN,
    key=text(lambda key: len(key) <= 253 and _is_file_name(key), "a file name of letters, digits, '_', '-' and '.'"),
)
SOURCES = {
    "fieldRef": VARIABLE_FIELD,
    "resourceFieldRef": CONTAINER_AMOUNT,
    "configMapKeyRef": OBJECT_KEY,
    "secretKeyRef": OBJECT_KEY,
    "fileKeyRef": struct(
        required="key path volumeName", key=ANY_NAME, path=NO_PARENT_STEP, volumeName=_env_file_volume
    ),
}
ENV = each(
    struct(
        choice(["value", "valueFrom"], optional=True),
        required="name",
        name=NAME,
        valueFrom=struct(choice(SOURCES), required="", **SOURCES),
    )
)

OBJECT = struct(required="name", name=NAME_PREFIX)
ENV_FROM = each(struct(choice(["configMapRef", "secretRef"]), prefix=NAME, configMapRef=OBJECT, secretRef=OBJECT))
