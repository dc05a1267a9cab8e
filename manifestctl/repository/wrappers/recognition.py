"""Tells what a file holds.

It goes by the top-level keys, which can be seen without parsing, so a broken file is recognised too.
"""

import json
import os
import re
from contextlib import suppress
from functools import lru_cache

from manifestctl.document.syntax import ODD_SPACE
from manifestctl.repository.wrappers import cluster_api, rancher, talos
from manifestctl.repository.wrappers.excerpt import MACRO_BLOCK, Excerpt, WrapperFile
from manifestctl.repository.wrappers.kubeadm import program_in_name
from manifestctl.repository.wrappers.parts import WrapperKind
from manifestctl.repository.wrappers.signs import SCHEMA, unread
from manifestctl.repository.wrappers.static_pods import is_kubelet_folder, is_static_pod
from manifestctl.rules.config_files.kinds import recognise

FIRST_LINE = re.compile(r"(?m)^(?!---)([ \t]*)(?!\{[{%#])([^\s#%$<])")
MACRO = re.compile(MACRO_BLOCK, re.VERBOSE)
SCRIPT_NAME = re.compile(r"\.(?:ba)?sh\b")
NO_YAML = re.compile(r"\.(?:service|tf|tfvars)\b")
EMPTY_METADATA = re.compile(r"(?m)^metadata:(?: *(?:\{\}|null))?\s*\n(?: +creationTimestamp: null\s*\n)?(?![\s#])")
# A sign of an object that an adapter reads, other than those that `signs.py` has too.
OBJECT = re.compile(
    r"""(?:kubeadm\.k8s\.io|kind\.x-k8s\.io|\.admission\.k8s\.io|\.config\.k8s\.io|audit\.k8s\.io)/v\d|kubeadmConfigSpec"""
    r"""|kind["']?: *["']?Kube\w{1,40}Config\b|kind: Pod\b"""
)
POD_KEYS = {"apiVersion", "kind", "metadata", "spec"}
TALOS_KEYS = {"version", "debug", "persist", "machine", "cluster", "sops"}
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


def file_kind(path: str, file: WrapperFile) -> WrapperKind | None:
    """Returns None for a file that holds nothing to check. Most files of a repository end here, before any masking."""
    kinds = [kind for kind, _ in recognised(path, file.written)]
    return min(kinds, key=lambda kind: kind in (WrapperKind.NESTED, WrapperKind.OTHER), default=None)


def recognised(path: str, text: Excerpt) -> list[tuple[WrapperKind, list[Excerpt]]]:
    """Returns the documents that hold something to check or to note. Those that are read together are in one list."""
    if is_chart_template(os.path.dirname(path)) or NO_YAML.search(os.path.basename(path)):
        return [(WrapperKind.OTHER, [text])] if unread(text) else []
    if text.text.startswith("#!") or SCRIPT_NAME.search(os.path.basename(path)):
        return [(WrapperKind.SCRIPT, [text])] if unread(text) or OBJECT.search(text.text) else []
    if not (documents := list(text.documents())):
        return []
    headers = list(map(_header, documents))
    if _is_patch(path, documents[0], headers[0]):
        return [(WrapperKind.PATCH, documents)]
    if headers[0].get("kind", "").lower() == "pod" and is_static_pod(path, text.text, len(documents) == 1):
        return [(WrapperKind.OTHER if not_a_manifest(path, documents[0]) else WrapperKind.POD, [text])]
    kinds = [
        (document_kind(document.text, header), document) for document, header in zip(documents, headers, strict=True)
    ]
    groups: list[tuple[WrapperKind, list[Excerpt]]] = []
    if any(header.get("kind") == "ClusterConfiguration" for header in headers):
        groups.append((WrapperKind.KUBEADM, [document for kind, document in kinds if kind is WrapperKind.KUBEADM]))
    for kind, document in kinds:
        if kind is None and (OBJECT.search(document.text) or unread(document)) and not SCHEMA.search(document.text):
            kind = WrapperKind.NESTED
        if kind and kind is not WrapperKind.KUBEADM:
            groups.append((kind, [document]))
    return [group for group in groups if group[1]]


def not_a_manifest(path: str, document: Excerpt) -> str:
    """Says why a text that looks like a static pod cannot be meant for a kubelet as it stands."""
    header = _header(document)
    if (kind := header.get("kind", "")) != "Pod":
        return f"its kind is {kind}, and a kubelet takes only Pod" if kind.lower() == "pod" else ""
    is_nameless = "metadata" not in header or EMPTY_METADATA.search(document.text)
    if (
        is_nameless
        and "metadata" not in document.text.replace("\nmetadata:", "")
        and not is_kubelet_folder(os.path.dirname(path))
    ):
        return "it has no name, as a Pod that a tool merges into another"
    return ""


def _header(document: Excerpt) -> Header:
    """Returns the top-level keys, each with the first word of its value."""
    # Text pasted from a web page is still recognised, so that its odd spaces are reported.
    text = MACRO.sub("", re.sub(ODD_SPACE, " ", document.text))
    if not (first := FIRST_LINE.search(text)):
        return {}
    if first[2] in "-[":
        return {OPERATIONS: ""} if re.search(r"""op["']?: *["']?(?:add|replace|remove)""", text) else {}
    start = f"\n{first[1]}"
    if first[2] == "{":
        with suppress(ValueError, RecursionError):
            return {key: value if isinstance(value, str) else "" for key, value in json.loads(text).items()}
        start = r"(?:\n[ \t]*|[{,] ?)"
    pairs = re.findall(rf"""{start}["']?([A-Za-z][\w-]*)\+?["']?[ \t]*:[ \t]*["']?([\w./-]*)""", f"\n{text}")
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


def document_kind(text: str, header: Header) -> WrapperKind | None:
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
    if header.get("apiVersion") == "v1alpha1" and kind in talos.KINDS:
        return WrapperKind.TALOS
    if kind:
        return WrapperKind.CONFIG if recognise({"kind": kind, "apiVersion": header.get("apiVersion")}) else None
    if {"clusterName", "endpoint", "nodes"} <= header.keys():
        return WrapperKind.TALHELPER
    if not header.keys().isdisjoint(rancher.PROGRAMS):
        return WrapperKind.RANCHER
    if "write_files" in header or "write-files" in header:
        return WrapperKind.CLOUD_INIT
    if "storage" in header and header.keys() & {"variant", "ignition", "systemd"}:
        return WrapperKind.BUTANE
    if "storage" in header and header.keys() <= BUTANE_KEYS and re.search(r"\bcontents:", text):
        return WrapperKind.BUTANE
    is_talos = header.keys() & {"machine", "cluster"} and header.keys() <= TALOS_KEYS
    return WrapperKind.TALOS if is_talos and re.search(rf"""\b{TALOS_SECTIONS}["']?:""", text) else None


@lru_cache(maxsize=1024)
def is_chart_template(folder: str) -> bool:
    parent, name = os.path.split(folder)
    if name == "templates" and os.path.isfile(os.path.join(parent, "Chart.yaml")):
        return True
    return bool(name) and is_chart_template(parent)
