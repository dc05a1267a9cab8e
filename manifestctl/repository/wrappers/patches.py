"""kubeadm's patch files, laid over the pod that kubeadm writes by default."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from manifestctl.components.kubeadm import PODS, PROBE_PORT_NAME, patch_target
from manifestctl.repository.wrappers.excerpt import Excerpt
from manifestctl.repository.wrappers.extra_args import VersionChoice
from manifestctl.repository.wrappers.kubeadm_pods import KubeadmCluster
from manifestctl.repository.wrappers.located import Located, Unreadable, built, read
from manifestctl.repository.wrappers.merging import apply_operations, merged
from manifestctl.repository.wrappers.parts import GeneratedPod, Part


def program_in_name(path: str) -> str | None:
    """Returns the program that a patch is for. A repository may name it otherwise than kubeadm demands."""
    match = re.search(rf"(?<![a-z])(?:{'|'.join(PODS)})", os.path.basename(path))
    return match[0] if match else None


def is_applied_with(path: str, other: str) -> bool:
    """Whether kubeadm lays the other file over the same pod."""
    (folder, name), (other_folder, other_name) = os.path.split(path), os.path.split(other)
    target = patch_target(name)
    return target is not None and folder == other_folder and name != other_name and patch_target(other_name) == target


def patch_parts(
    path: str, documents: Sequence[Excerpt], versions: VersionChoice, other_files: Mapping[str, str]
) -> Iterator[Part]:
    """Applies this patch, and those among `other_files` that go with it, in kubeadm's order. Raises Unreadable."""
    patches = {path: [read(document) for document in documents]}
    texts, others = [document.text for document in documents], []
    for other in other_files:
        excerpt = documents[0].decoded(other_files[other]) if is_applied_with(path, other) else None
        # One that cannot be read has a finding of its own.
        with suppress(Unreadable):
            if excerpt and not excerpt.has_statements and (own := list(excerpt.documents())):
                patches[other] = [read(document) for document in own]
                others += own
                texts.append(excerpt.text)
    pod = KubeadmCluster(built({}), versions.of(Located()), Located()).pod(program_in_name(path) or "")
    if any(PROBE_PORT_NAME in text for text in texts):
        _name_probe_port(pod.at("spec", "containers").items[0])
    for name in sorted(patches):
        for patch in patches[name]:
            pod = apply_operations(pod, patch.items) if patch.items else merged(pod, patch, "+merge." not in name)
    # A fault that lies in no line, such as an absent flag, is reported once, for the last patch.
    yield GeneratedPod(pod, patches[path][0], None, "the kubeadm config or another patch", others, path == max(patches))


def _name_probe_port(container: Located) -> None:
    """Gives the container the form of the releases whose probes name their port."""
    port = container.at("livenessProbe", "httpGet", "port")
    container.mapping["ports"] = built([{"name": PROBE_PORT_NAME, "containerPort": port}])
    for value in container.mapping.values():
        if value["httpGet"].exists:
            value["httpGet"].mapping["port"] = Located(PROBE_PORT_NAME)
