"""Tells whether a Pod is meant for a kubelet. Nothing in a manifest says so, so it goes by signs."""

import os
import re

KUBELET_FOLDER = re.compile(
    r"(?i)(?:^|/)(?:kubernetes/manifests|static[-_]?(?:pod|manifest)s?|kubelet\.d|pod-manifests)$"
)
# A program of Kubernetes as a command or an image. etcd alone says little, since applications run it too.
CONTROL_PLANE = re.compile(
    r"""(?m)^[ \t-]{0,40}(?:"?(?:command|image)"?: {0,4})?\[?["']?(?:\S{0,200}/)?"""
    r"(?:kube-(?:apiserver|controller-manager|scheduler|proxy)|hyperkube)\b(?!-)"
)
HELM = re.compile(r"\.(?:Release|Chart)\.|helm\.sh/hook")
# A static pod cannot use these, so a pod that does is meant for the API server.
API_OBJECTS = re.compile(r"""\b(?:serviceAccount(?:Name)?|configMap\w*|secretName|secret(?:Key)?Ref|claimName)["']?:""")
USES_HOST = (r"""hostNetwork["']?: *[Tt]rue""", r"hostPath")
IS_SYSTEM = (r"""namespace["']?: *["']?kube-system""", r"system-(?:node|cluster)-critical", r"--listen-client-urls\b")


def is_kubelet_folder(folder: str) -> bool:
    return KUBELET_FOLDER.search(folder.replace(os.sep, "/")) is not None


def is_static_pod(path: str, text: str, is_alone: bool) -> bool:
    """Whether a file that starts with a Pod is meant for a kubelet. `is_alone` says that no other document follows."""
    folder, name = os.path.split(path)
    if HELM.search(text):
        return False
    if is_kubelet_folder(folder):
        return True
    is_filed_so = os.path.basename(folder) == "manifests" or re.search(r"(?i)\.manifest|static", name) is not None
    host_signs, system_signs = (sum(bool(re.search(sign, text)) for sign in signs) for signs in (USES_HOST, IS_SYSTEM))
    if CONTROL_PLANE.search(text):
        return is_filed_so or host_signs > 0 or not API_OBJECTS.search(text)
    if not host_signs or not is_alone or API_OBJECTS.search(text):
        return False
    return is_filed_so + host_signs + system_signs >= 2
