"""Checks the kernel settings that a pod asks for."""

import re

from manifestctl.findings import FieldPath
from manifestctl.kubelet.validation.checks import each, every, struct, text
from manifestctl.kubelet.validation.review import Review

STEP = r"[a-z0-9]+(?:[-_]+[a-z0-9]+)*"
SHARED_WITH_NODE = {
    "hostNetwork": r"net\..*",
    "hostIPC": r"fs\.mqueue\..*|kernel\.(?:sem|shm(?:all|max|mni|_rmid_forced)?|msg(?:max|mnb|mni)?)",
}


def _is_name(name: str) -> bool:
    return len(name) <= 253 and all(re.fullmatch(STEP, step) for step in re.split(r"[./]", name))


def _own_namespace(name: str, field: FieldPath, review: Review) -> None:
    """Where the first separator is a slash, dots and slashes have swapped roles."""
    if "/" in name.partition(".")[0]:
        name = name.translate(str.maketrans("./", "/."))
    for key, pattern in SHARED_WITH_NODE.items():
        if key in review.spec and re.fullmatch(pattern, name):
            review.conflict(field, f"would change the node itself, because of {key}: true", "set it on the node")


NAME = text(_is_name, "a kernel setting such as net.core.somaxconn", str.lower)
SYSCTLS = each(struct(required="name", name=every(NAME, _own_namespace)), unique="name")
