"""Tells what a file holds, and hands it to its adapter.

It goes by the top-level keys, which can be seen without parsing, so a broken file is recognised too. Nothing in a
manifest says that it is a static pod, so that goes by signs.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from manifestctl.document.syntax import ODD_SPACE
from manifestctl.repository.wrappers import cluster_api
from manifestctl.repository.wrappers.embedded import butane_parts, cloud_init_parts
from manifestctl.repository.wrappers.excerpt import Excerpt, WrapperFile
from manifestctl.repository.wrappers.extra_args import VersionChoice
from manifestctl.repository.wrappers.kind import kind_parts
from manifestctl.repository.wrappers.kubeadm import kubeadm_parts, patch_parts, program_in_name
from manifestctl.repository.wrappers.located import Unreadable, read
from manifestctl.repository.wrappers.parts import ConfigPart, Part, PodPart, WrapperKind
from manifestctl.repository.wrappers.talos import talos_parts
from manifestctl.rules.config_files.kinds import recognise

FIRST_LINE = re.compile(r"(?m)^(?!---)([ \t]*)(?!\{[{%#])([^\s#%$<])")
POD_KEYS = {"apiVersion", "kind", "metadata", "spec"}
TALOS_KEYS = {"version", "debug", "persist", "machine", "cluster"}
TALOS_SECTIONS = r"(?:apiServer|controllerManager|scheduler|etcd|pods|files)"
BUTANE_KEYS = {
    "variant",
    "version",
    "ignition",
    "storage",
    "systemd",
    "passwd",
    "networkd",
    "etcd",
    "locksmith",
    "update",
}
# Stands in a header for a document that is a JSON patch.
OPERATIONS = "[]"

Header = dict[str, str]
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


def file_kind(path: str, file: WrapperFile) -> WrapperKind | None:
    """Returns None for a file that holds nothing to check. Most files of a repository end here, before any masking."""
    return next((kind for kind, _ in _recognised(path, file.written)), None)


def _recognised(path: str, text: Excerpt) -> list[tuple[WrapperKind, list[Excerpt]]]:
    """Returns the documents that hold something to check. Those that are read together are in one list."""
    if text.text.startswith("#!") or not (documents := list(text.documents())):
        return []
    # Text pasted from a web page is still recognised, so that its odd spaces are reported.
    headers = [_header(re.sub(ODD_SPACE, " ", document.text)) for document in documents]
    if _is_patch(path, documents[0], headers[0]):
        return [(WrapperKind.PATCH, documents)]
    if headers[0].get("kind") == "Pod" and is_static_pod(path, text.text, len(documents) == 1):
        return [(WrapperKind.POD, [text])]
    kinds = [(_kind(document.text, header), document) for document, header in zip(documents, headers, strict=True)]
    groups: list[tuple[WrapperKind, list[Excerpt]]] = []
    if any(header.get("kind") == "ClusterConfiguration" for header in headers):
        groups.append((WrapperKind.KUBEADM, [document for kind, document in kinds if kind is WrapperKind.KUBEADM]))
    groups += [(kind, [document]) for kind, document in kinds if kind and kind is not WrapperKind.KUBEADM]
    return [group for group in groups if group[1]]


def _header(text: str) -> Header:
    """Returns the top-level keys, each with the first word of its value."""
    if not (first := FIRST_LINE.search(text)):
        return {}
    if first[2] in "-[":
        return {OPERATIONS: ""} if re.search(r"""op["']?: *["']?(?:add|replace|remove)""", text) else {}
    start = f"\n{first[1]}"
    if first[2] == "{":
        with suppress(ValueError, RecursionError):
            return {key: value if isinstance(value, str) else "" for key, value in json.loads(text).items()}
        start = r"(?:\n[ \t]*|[{,] ?)"
    pairs = re.findall(rf"""{start}["']?([A-Za-z][\w-]*)["']?[ \t]*:[ \t]*["']?([\w./-]*)""", f"\n{text}")
    return dict(reversed(pairs))


def _is_patch(path: str, document: Excerpt, header: Header) -> bool:
    folder, name = os.path.split(path)
    if not (target := program_in_name(name)) or is_kubelet_folder(folder):
        return False
    is_named_so = re.search(r"\+(?:json|merge|strategic)\.", name) is not None
    is_filed_so = "patch" in f"{os.path.basename(folder)}/{name}".lower()
    if OPERATIONS in header:
        # Kustomize has such patches too, for workloads and custom resources.
        fields = r"/(?:metadata/|spec/(?:containers|initContainers|volumes|securityContext|priority|host|dns))"
        return is_named_so or (
            is_filed_so and re.search(fields, document.text) is not None and "/template/" not in document.text
        )
    if not header or not header.keys() <= POD_KEYS or header.get("kind", "Pod") != "Pod":
        return False
    is_complete = "kind" in header and re.search(r"""\bimage["']?:""", document.text) and "command" in document.text
    is_bare = "kind" not in header and name.startswith(target) and "containers" in document.text
    return is_named_so or (is_filed_so and not is_complete) or (is_bare and os.path.basename(folder) != "manifests")


def _kind(text: str, header: Header) -> WrapperKind | None:
    kind, group = header.get("kind", ""), header.get("apiVersion", "").partition("/")[0]
    if OPERATIONS in header:
        if re.search(rf"""path["']?: *["']?/(?:cluster|machine)/{TALOS_SECTIONS}""", text):
            return WrapperKind.TALOS
        return (
            WrapperKind.CLUSTER_API
            if re.search(r"""path["']?: *["']?/spec(?:/template/spec)?/kubeadmConfigSpec/""", text)
            else None
        )
    if group == "kubeadm.k8s.io" and kind in ("ClusterConfiguration", "InitConfiguration"):
        return WrapperKind.KUBEADM
    if group == "kind.x-k8s.io" and kind == "Cluster":
        return WrapperKind.KIND
    if group.endswith("cluster.x-k8s.io") and kind in cluster_api.KINDS:
        return WrapperKind.CLUSTER_API
    if kind:
        return WrapperKind.CONFIG if recognise({"kind": kind, "apiVersion": header.get("apiVersion")}) else None
    if "write_files" in header or "write-files" in header:
        return WrapperKind.CLOUD_INIT
    if "storage" in header and header.keys() & {"variant", "ignition", "systemd"}:
        return WrapperKind.BUTANE
    if "storage" in header and header.keys() <= BUTANE_KEYS and re.search(r"\bcontents:", text):
        return WrapperKind.BUTANE
    is_talos = header.keys() & {"machine", "cluster"} and header.keys() <= TALOS_KEYS
    return WrapperKind.TALOS if is_talos and re.search(rf"""\b{TALOS_SECTIONS}["']?:""", text) else None


def parts_of(path: str, text: Excerpt, versions: VersionChoice, other_files: Mapping[str, str]) -> Iterator[Part]:
    """Yields what the file holds. `other_files` has the text of files that may be patches to the same pod."""
    for kind, documents in _recognised(path, text):
        try:
            if kind is WrapperKind.PATCH:
                yield from patch_parts(path, documents, versions, other_files)
            else:
                yield from _adapted(kind, documents, versions)
        except Unreadable as unreadable:
            yield unreadable


def _adapted(kind: WrapperKind, documents: Sequence[Excerpt], versions: VersionChoice) -> Iterator[Part]:
    if kind in (WrapperKind.POD, WrapperKind.CONFIG):
        yield PodPart(documents[0]) if kind is WrapperKind.POD else ConfigPart(documents[0])
        return
    roots = [read(document) for document in documents]
    match kind:
        case WrapperKind.KUBEADM:
            yield from kubeadm_parts(roots, versions)
        case WrapperKind.KIND:
            yield from kind_parts(roots[0], versions)
        case WrapperKind.CLUSTER_API:
            yield from cluster_api.cluster_api_parts(roots[0], versions)
        case WrapperKind.TALOS:
            yield from talos_parts(roots[0], versions)
        case WrapperKind.BUTANE:
            yield from butane_parts(roots[0])
        case _:
            yield from cloud_init_parts(roots[0])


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
