"""Image references, as far as the default pull policy depends on them."""

import re

HOST_LABEL = r"[a-zA-Z0-9]+(?:-+[a-zA-Z0-9]+)*"
REGISTRY = rf"(?:{HOST_LABEL}(?:\.{HOST_LABEL})*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?"
PATH_STEP = r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*"
DIGEST = r"sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}"
LONGEST_NAME = 255


def default_pull_policy(image: str) -> str:
    """Always for the tag `latest`, written or implied, but only in a reference that can be parsed."""
    name, at, digest = image.partition("@")
    if name.endswith(":latest"):
        is_latest = _is_name(name.removesuffix(":latest")) and (not at or bool(re.fullmatch(DIGEST, digest)))
    else:
        is_latest = not at and ":" not in name.rpartition("/")[2] and _is_name(name)
        is_latest = is_latest and not re.fullmatch(r"[0-9a-f]{64}", name)
    return "Always" if is_latest else "IfNotPresent"


def _is_name(name: str) -> bool:
    first, slash, _ = name.partition("/")
    if not slash:
        name = f"docker.io/library/{name}"
    elif first != "localhost" and first == first.lower() and "." not in first and ":" not in first:
        name = f"docker.io/{name}"
    return len(name) <= LONGEST_NAME and bool(re.fullmatch(rf"(?:{REGISTRY}/)?{PATH_STEP}(?:/{PATH_STEP})*", name))
