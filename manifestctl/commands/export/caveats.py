"""Warns of what a patch cannot express, or expresses only for today's kubeadm and this node."""

import json
import re
from collections.abc import Iterator

from manifestctl.checking.file import CheckSettings, check_content
from manifestctl.checking.hosts import NO_HOST
from manifestctl.commands.export.baseline import is_other_release
from manifestctl.commands.export.documents import FlagChanges
from manifestctl.commands.export.outline import Outline

NAME_RULES = ("unknown-flag", "unknown-feature-gate", "locked-feature-gate", "unknown-admission-plugin")
ADDRESS_FLAGS = ("advertise-address", "initial-advertise-peer-urls")


def caveats(base: Outline, edited: Outline, flags: FlagChanges, text: str) -> Iterator[str]:
    """Returns the warnings for one pod, whose patches have this `text`."""
    if edited.image != base.image:
        yield f"the image {edited.image} is not exported, so that an upgrade brings its own"
    if is_other_release(base, edited):
        yield f"the baseline has {base.image}; if kubeadm has upgraded the pod since, its changes are exported as yours"
    if edited.frame != base.frame:
        yield "the command around the flags is not exported, nor flags in a script: that would pin every flag"
    for word in flags.removed:
        if word not in flags.added:
            yield _by_text(word, edited)
    for address in sorted(_addresses(base) | _addresses(edited)):
        if re.search(rf"(?<![\w.]){re.escape(address)}(?![\w.])", text):
            yield f"the patches hold this node's address, {address}; export on each node rather than copying them"


def _by_text(word: str, edited: Outline) -> str:
    name = word.partition("=")[0]
    if name.lstrip("-") in edited.flags:
        return f"{name} is matched by its text: if kubeadm comes to write another value, yours is added after that one"
    return f"{name} is matched by its text: if kubeadm comes to write another value, the flag is back"


def _addresses(outline: Outline) -> set[str]:
    words = [word.partition("=")[2] for name in ADDRESS_FLAGS for word in outline.flags.get(name, ())]
    return {re.sub(r"^\w+://\[?(.*?)\]?:\d+$", r"\1", word) for word in words if word}


def next_release_faults(edited: Outline, flags: FlagChanges, policy: CheckSettings) -> Iterator[str]:
    """Reports the exported flags that the program's next release does not accept."""
    tag = re.fullmatch(r"(.*:v?\d+\.)(\d{1,4})\.\d+(?:-\d+)?", edited.image)
    if not tag or not flags.added:
        return
    image = f"{tag[1]}{int(tag[2]) + 1}.0"
    container = {"name": edited.target, "image": image, "command": [edited.target, *flags.added]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": edited.target}, "spec": {"containers": [container]}}
    for finding in check_content("", json.dumps(pod).encode(), policy._replace(host=NO_HOST)).findings:
        if finding.rule in NAME_RULES:
            yield f"before upgrading to {image}: {finding.message}"
