"""kubeadm's patch files, each laid over the pod that kubeadm writes by default."""

import os
import re
from collections.abc import Iterator, Sequence

from manifestctl.repository.wrappers.extra_args import VersionChoice
from manifestctl.repository.wrappers.kubeadm_facts import PROGRAMS
from manifestctl.repository.wrappers.kubeadm_pods import KubeadmCluster
from manifestctl.repository.wrappers.located import Located, built
from manifestctl.repository.wrappers.merging import apply_operations, merged
from manifestctl.repository.wrappers.parts import GeneratedPod, Part


def patch_target(path: str) -> str:
    """Returns the program that a patch of this name is for, if any."""
    match = re.search(rf"(?<![a-z])(?:{'|'.join(PROGRAMS)})", os.path.basename(path))
    return match[0] if match else ""


def patch_parts(path: str, patches: Sequence[Located], versions: VersionChoice) -> Iterator[Part]:
    pod = KubeadmCluster(built({}), versions.of(Located()), Located()).pod(patch_target(path))
    for patch in patches:
        if patch.items:
            apply_operations(pod, patch.items)
        else:
            pod = merged(pod, patch, is_strategic="+merge." not in path)
    yield GeneratedPod(pod, patches[0], completed_by="the kubeadm config or another patch")
