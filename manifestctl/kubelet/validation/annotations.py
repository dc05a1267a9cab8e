"""Checks the annotations that once did the work of a field."""

import json
import re
from typing import Any

from manifestctl.findings import FieldPath, Json, quoted
from manifestctl.kubelet.validation.checks import text
from manifestctl.kubelet.validation.formats import is_inner_path
from manifestctl.kubelet.validation.review import Review
from manifestctl.kubelet.validation.scheduling import TOLERATIONS
from manifestctl.kubelet.validation.security import APPARMOR_PREFIX, POD_SECCOMP, SECCOMP_PREFIX

TOLERATION_KEYS = {key.lower(): key for key in ("key", "operator", "value", "effect", "tolerationSeconds")}

SECCOMP = text(
    lambda name: (
        name in ("runtime/default", "docker/default", "unconfined")
        or (name.startswith("localhost/") and is_inner_path(name.removeprefix("localhost/")))
    ),
    "runtime/default, unconfined, or localhost/ and a relative path",
)
APPARMOR = text(
    lambda name: name in ("", "runtime/default", "unconfined") or name.startswith("localhost/"),
    "runtime/default, unconfined, or localhost/ and a profile's name",
)


def _is_cost(cost: str) -> bool:
    match = re.fullmatch(r"0|[1-9][0-9]{0,9}|-0*([0-9]{1,10})", cost)
    return match is not None and (int(match[1]) <= 2**31 if match[1] else int(cost) < 2**31)


def _tolerations(written: str, field: FieldPath, review: Review) -> None:
    try:
        items = json.loads(written or "null", parse_constant=int, object_pairs_hook=tuple)
        if not isinstance(items, list | None):
            raise ValueError(items)
        tolerations = [_toleration(() if item is None else item) for item in items or ()]
    except (ValueError, RecursionError):
        review.invalid(field, "must be a JSON list of tolerations", "remove it, and use spec.tolerations")
    else:
        TOLERATIONS(tolerations, field, review)


def _toleration(pairs: Any) -> Json:
    """Here Go matches keys in any case, and checks each occurrence of one."""
    if not isinstance(pairs, tuple):
        raise ValueError(pairs)
    toleration = {}
    for written, value in pairs:
        if (key := TOLERATION_KEYS.get(written.lower())) and value is not None:
            is_integer = type(value) is int and -(2**63) <= value < 2**63
            if not (is_integer if key == "tolerationSeconds" else type(value) is str):
                raise ValueError(value)
            toleration[key] = value
    return {key: value for key, value in toleration.items() if value != ""}


BY_KEY = {
    POD_SECCOMP: SECCOMP,
    "scheduler.alpha.kubernetes.io/tolerations": _tolerations,
    "controller.kubernetes.io/pod-deletion-cost": text(_is_cost, "a 32-bit whole number without a leading + or 0"),
}


def special_annotations(annotations: dict[str, str], field: FieldPath, review: Review) -> None:
    containers = {container.get("name", "") for _, container in review.containers()}
    for key, value in annotations.items():
        if key in BY_KEY or key.startswith(SECCOMP_PREFIX):
            BY_KEY.get(key, SECCOMP)(value, (*field, key), review)
        elif key.startswith(APPARMOR_PREFIX):
            APPARMOR(value, (*field, key), review)
            if (name := key.removeprefix(APPARMOR_PREFIX)) not in containers:
                message = f"this AppArmor annotation is for the container {quoted(name)}, which the pod does not have"
                review.reject("invalid-value", (*field, key), message, "end the key in a container's name", at_key=True)
