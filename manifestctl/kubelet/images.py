"""Parses image references, as far as the default pull policy depends on them."""

import re

from manifestctl.kubelet.releases import Release

HOST_LABEL = r"[a-zA-Z0-9]+(?:-+[a-zA-Z0-9]+)*"
REGISTRY = rf"(?:{HOST_LABEL}(?:\.{HOST_LABEL})*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?"
PATH_STEP = r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*"
DIGEST = r"sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}"
LONGEST_NAME = 255


def default_pull_policy(image: str, release: Release) -> str:
    """Returns `Always` for a valid reference whose tag, written or implied, is `latest`."""
    name, at, digest = image.partition("@")
    if name.endswith(":latest"):
        is_latest = not at or bool(re.fullmatch(DIGEST, digest))
    else:
        is_latest = not at and ":" not in name.rpartition("/")[2] and not re.fullmatch(r"[0-9a-f]{64}", name)
    return "Always" if is_latest and _is_name(name.removesuffix(":latest"), release) else "IfNotPresent"


def _is_name(name: str, release: Release) -> bool:
    registry, slash, path = name.partition("/")
    if not slash or (registry != "localhost" and registry == registry.lower() and not {".", ":"} & set(registry)):
        registry, path = "docker.io", name
    if registry in ("docker.io", "index.docker.io"):
        registry, path = "docker.io", path if "/" in path else f"library/{path}"
    name = f"{registry}/{path}"
    if len(path if release.has("image-limit-skips-registry") else name) > LONGEST_NAME:
        return False
    return bool(re.fullmatch(rf"(?:{REGISTRY}/)?{PATH_STEP}(?:/{PATH_STEP})*", name))
