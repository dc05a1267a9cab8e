"""Finds the secrets in the value of a field, and hides those in the differences between two pods."""

import re
from collections.abc import Collection
from functools import cache
from typing import Any

from manifestctl.kubelet.releases import NEWEST_RECORDED
from manifestctl.kubelet.schema import pod_shape
from manifestctl.pod.difference import Difference
from manifestctl.secrets import HIDDEN
from manifestctl.secrets.arguments import (
    FLAG,
    SCRIPT_FLAG,
    SENSITIVE_NAME,
    argument_secrets,
    script_secrets,
    unquoted,
    value_secrets,
    word_secrets,
)
from manifestctl.secrets.harmless import Spellings, is_name, is_url, looks_random, path_secrets, url_secrets
from manifestctl.secrets.spans import Secret, masked, whole

# Outside a pod, as in a wrapper or a patch, these keys hold a name, a path or one of a fixed set of words.
HARMLESS_KEY = re.compile(
    r"[a-zA-Z]*(?:Name|Policy|Path|Dir|Type|Port|Version|Repository|Endpoint|Domain|Subnet|Tag|SANs)|apiVersion"
    r"|cpu|memory|ephemeral-storage|hugepages-\w+|op|encoding|permissions|owner|\$patch|<<"
)
# In these mappings the user chooses the keys, so a key says nothing about its value.
FREE_MAPPINGS = ("annotations", "labels", "nodeSelector", "volumeAttributes", "fieldsV1", "data", "stringData")
FREE_KEY = re.compile(rf"\.(?:{'|'.join(FREE_MAPPINGS)}|flexVolume\.options)\.(.*)", re.DOTALL)
WELL_KNOWN_KEY = re.compile(
    r"component|tier|app|k8s-app|(?:app|kubeadm|node-role)\.kubernetes\.io/[\w.-]+|kubernetes\.io/[\w.]+"
    r"|prometheus\.io/(?:port|scheme)|scheduler\.alpha\.kubernetes\.io/[\w-]+|manifestctl[\w./-]*"
    r"|(?:container\.)?(?:apparmor|seccomp)\.security\.\w+\.kubernetes\.io/[\w-]+"
)
# In the items of these lists, `key` and `value` are names.
NAMING_LISTS = re.compile(r"tolerations|sysctls|options|match(?:Expressions|Fields)|items|\w+Ref")
IMAGE_CREDENTIALS = re.compile(r"(?:\w+://)?([^\s:]*:\S*)@(?!sha\d)")


@cache
def pod_keys() -> Spellings:
    """Returns the name of every field of Pod, at any depth."""
    shapes = [pod_shape(NEWEST_RECORDED)]
    seen = set(shapes)
    for shape in shapes:
        inner = {*shape.fields.values(), getattr(shape, "item", shape)} - seen
        seen |= inner
        shapes += inner
    return Spellings((key for shape in shapes for key in shape.fields), 4)


def field_secrets(parent: str, key: str, value: str, at: int = 0) -> list[Secret]:
    """Judges the value of `key`, which stands in the mapping or list `parent`. Both may be unknown or misspelt."""
    value, at = unquoted(value, at)
    field = key if key in pod_keys().names or SENSITIVE_NAME.search(key) else pod_keys().meant_by(key) or key
    if field in ("key", "value", "secret") and not NAMING_LISTS.fullmatch(parent):
        return value_secrets(field, value, at)
    if (parent, field) == ("httpGet", "path"):
        return path_secrets(value, at, is_public=True)
    if field == "image":
        return whole(login[1], at + login.start(1)) if (login := IMAGE_CREDENTIALS.match(value)) else []
    if field in ("command", "args", *FREE_MAPPINGS, "env", "httpHeaders"):
        return script_secrets(value, at, starts_with_program=field == "command")
    if field in pod_keys().names or HARMLESS_KEY.fullmatch(field):
        return [] if field == "uid" else name_secrets(value, at)
    return value_secrets(key, value, at)


def label_secrets(key: str, value: str, at: int = 0) -> list[Secret]:
    """Judges a value in a mapping whose keys the user chooses."""
    if WELL_KNOWN_KEY.fullmatch(key):
        return name_secrets(*unquoted(value, at))
    # The prefix keeps a key such as `name` from passing for a flag of the control plane.
    return value_secrets(f"/{key}", value, at)


def name_secrets(value: str, at: int) -> list[Secret]:
    """Judges a field that is not meant for a secret. A slip can still put one there, as in `name: A=abc`."""
    found: list[Secret] = []
    for match in re.finditer(r"\S+", value):
        word, start = match[0], at + match.start()
        if is_url(word):
            found += url_secrets(word, start, has_public_path=True)
        elif re.search(r"=.|^--", word) or (word.endswith(":") and match.end() < len(value)):
            return found + script_secrets(value[match.start() :], start)
        elif looks_random(word) or re.search(r":.*@", word[:300]):
            found += whole(word, start)
    return found


def shown_difference(difference: Difference) -> Difference:
    """Hides every value that is not known to be harmless."""
    before, after = (_shown(difference, side) for side in (difference.before, difference.after))
    # A slip can put a value into the name by which a list's item is known, as in `name: A=abc`.
    start, bracket, rest = difference.field.partition("[")
    keys = "".join(part if part in "[]" or is_name(part) else HIDDEN for part in re.split(r"([\[\]])", rest))
    flag = difference.flag and masked(difference.flag, word_secrets(difference.flag))
    return difference._replace(field=start + bracket + keys, before=before, after=after, flag=flag)


def _shown(difference: Difference, value: Any) -> Any:
    if isinstance(value, list) and difference.field.endswith(".command"):
        pairs = enumerate(zip(["", *value], value, strict=False))
        return [masked(item, argument_secrets(item, 0, previous, not index)) for index, (previous, item) in pairs]
    if isinstance(value, list):
        return [_shown(difference, item) for item in value]
    if not isinstance(value, str):
        return HIDDEN if value and isinstance(value, dict) else value
    return masked(value, _secrets(difference.field, difference.flag, value, difference.programs))


def _secrets(field: str, flag: str, value: str, programs: Collection[str]) -> list[Secret]:
    if SCRIPT_FLAG.fullmatch(flag):
        return argument_secrets(value, previous=flag)
    if flag:
        # In `--token a=b`, written as one item, the value starts inside the flag's name.
        is_whole = (parts := FLAG.fullmatch(flag)) and parts[1] == flag and not word_secrets(flag)
        return value_secrets(flag.lstrip("-"), value) if is_whole else whole(value)
    if free := FREE_KEY.search(field):
        return label_secrets(free[1], value)
    if field.endswith(".command"):
        return script_secrets(value, programs=programs)
    if variable := re.search(r"\.env\[([^\[\]]*)\]\.value$", field):
        return value_secrets(variable[1], value)
    *_, parent, key = ["", *re.sub(r"\[[^\[\]]*\]", "", field).split(".")]
    return field_secrets(parent, key, value)
