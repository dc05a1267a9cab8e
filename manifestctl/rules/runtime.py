"""Finds what the kubelet accepts but the container runtime fails on."""

import re
from collections.abc import Iterator
from functools import lru_cache

from manifestctl.findings import Finding, SetVolumeType, quoted, start_failure
from manifestctl.kubelet.defaults import LONGEST_NAME, PATH_STEP, REGISTRY
from manifestctl.rules.host import FileKind
from manifestctl.rules.slips import find_marker
from manifestctl.rules.subject import Subject

DIGEST_LENGTHS = {"sha256": 64, "sha384": 96, "sha512": 128}
FILE_ENDINGS = (
    *(".conf", ".config", ".cfg", ".yaml", ".yml", ".json", ".toml", ".ini", ".csv", ".txt", ".log"),
    *(".pem", ".crt", ".key", ".pub", ".kubeconfig", ".sock", ".lock"),
)


def images(subject: Subject) -> Iterator[Finding]:
    for field, container in subject.containers:
        image = container.get("image", "")
        # The kubelet itself refuses an image that is empty or padded, and a marker has a rule of its own.
        if image and image == image.strip() and (fault := _image_fault(image)) and not find_marker(image):
            message = f"{quoted(image, 120)} is not an image reference: {fault}"
            effect = "the container never starts, with InvalidImageName"
            yield start_failure("invalid-image", message, (*field, "image"), "write registry/name:tag", effect)


@lru_cache(maxsize=256)
def _image_fault(image: str) -> str | None:
    rest, has_digest, digest = image.partition("@")
    folder, slash, last = rest.rpartition("/")
    last, has_tag, tag = last.partition(":")
    parts = (folder + slash + last).split("/")
    algorithm, _, digits = digest.partition(":")
    if has_digest and (len(digits) != DIGEST_LENGTHS.get(algorithm) or digits.strip("0123456789abcdef")):
        return "the digest must be sha256: and 64 hexadecimal digits"
    if has_tag and not re.fullmatch(r"\w[\w.-]{0,127}", tag, re.ASCII):
        return "the tag must be 1 to 128 letters, digits, dots, dashes or underscores"
    if len(folder + last) > 2 * LONGEST_NAME:
        return f"the name is longer than {LONGEST_NAME} characters"
    if len(parts) > 1 and re.fullmatch(REGISTRY, parts[0]):
        del parts[0]
    if not all(re.fullmatch(PATH_STEP, part) for part in parts):
        return "it must have no scheme" if "://" in image else "the name takes only lower-case letters, digits and ._-/"
    return f"the name is longer than {LONGEST_NAME} characters" if len("/".join(parts)) > LONGEST_NAME else None


def untyped_host_files(subject: Subject) -> Iterator[Finding]:
    for index, volume in enumerate(subject.pod["spec"].get("volumes", ())):
        source = volume.get("hostPath")
        if not source or source.get("type") or not (path := source.get("path", "")).endswith(FILE_ENDINGS):
            continue
        on_node = subject.host.is_node
        if not on_node or subject.host.status(path).kind in (FileKind.ABSENT, FileKind.UNREACHABLE):
            state = "and is missing on this node" if on_node else "so nothing checks that the node has it"
            kind = (
                "Socket" if path.endswith(".sock") else "FileOrCreate" if path.endswith((".log", ".lock")) else "File"
            )
            yield Finding(
                "untyped-host-file",
                "warning",
                f"this hostPath looks like a file but has no type, {state}",
                ("spec", "volumes", index, "hostPath", "path"),
                f'add "type: {kind}"' + (", and create the file" if on_node and kind == "File" else ""),
                "where the file is missing, the runtime makes a directory in its place",
                remedy=SetVolumeType(kind),
            )
