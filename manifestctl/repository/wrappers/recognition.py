"""Tells what a file holds, and hands it to its adapter.

It goes by the top-level keys, which can be seen without parsing, so a broken file is recognised too. Nothing in a
manifest says that it is a static pod, so that goes by signs.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

from manifestctl.document.syntax import ODD_SPACE
from manifestctl.findings import Finding
from manifestctl.repository.wrappers import cluster_api, rancher, talos
from manifestctl.repository.wrappers.embedded import butane_parts, cloud_init_parts, script_parts
from manifestctl.repository.wrappers.excerpt import MACRO_BLOCK, Excerpt, WrapperFile
from manifestctl.repository.wrappers.extra_args import VersionChoice
from manifestctl.repository.wrappers.kind import kind_parts
from manifestctl.repository.wrappers.kubeadm import kubeadm_parts, patch_parts, program_in_name
from manifestctl.repository.wrappers.located import Located, Unreadable, built, read
from manifestctl.repository.wrappers.parts import ConfigPart, EmbeddedFile, GeneratedPod, Part, PodPart, WrapperKind
from manifestctl.repository.wrappers.rancher import rancher_parts
from manifestctl.repository.wrappers.signs import SCHEMA, WORDS, not_checked, unread, unread_beside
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
FILE_KEYS, AROUND = ("write_files", "write-files", "storage"), "the file around it"
REFERENCE_KEYS = {"apiVersion", "kind", "name", "namespace", "uid", "metadata", "matchResources", "fieldPath"}
ADAPTERS = {
    WrapperKind.KIND: kind_parts,
    WrapperKind.CLUSTER_API: cluster_api.cluster_api_parts,
    WrapperKind.TALOS: talos.talos_parts,
    WrapperKind.TALHELPER: talos.talhelper_parts,
    WrapperKind.RANCHER: rancher_parts,
}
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
    kinds = [kind for kind, _ in _recognised(path, file.written)]
    return min(kinds, key=lambda kind: kind in (WrapperKind.NESTED, WrapperKind.OTHER), default=None)


def _recognised(path: str, text: Excerpt) -> list[tuple[WrapperKind, list[Excerpt]]]:
    """Returns the documents that hold something to check or to note. Those that are read together are in one list."""
    if is_chart_template(os.path.dirname(path)) or NO_YAML.search(os.path.basename(path)):
        return [(WrapperKind.OTHER, [text])] if unread(text) else []
    if text.text.startswith("#!") or SCRIPT_NAME.search(os.path.basename(path)):
        return [(WrapperKind.SCRIPT, [text])] if unread(text) or OBJECT.search(text.text) else []
    if not (documents := list(text.documents())):
        return []
    # Text pasted from a web page is still recognised, so that its odd spaces are reported.
    headers = [_header(MACRO.sub("", re.sub(ODD_SPACE, " ", document.text))) for document in documents]
    if _is_patch(path, documents[0], headers[0]):
        return [(WrapperKind.PATCH, documents)]
    if headers[0].get("kind", "").lower() == "pod" and is_static_pod(path, text.text, len(documents) == 1):
        return [(WrapperKind.OTHER if _not_a_manifest(path, documents[0]) else WrapperKind.POD, [text])]
    kinds = [(_kind(document.text, header), document) for document, header in zip(documents, headers, strict=True)]
    groups: list[tuple[WrapperKind, list[Excerpt]]] = []
    if any(header.get("kind") == "ClusterConfiguration" for header in headers):
        groups.append((WrapperKind.KUBEADM, [document for kind, document in kinds if kind is WrapperKind.KUBEADM]))
    for kind, document in kinds:
        if kind is None and (OBJECT.search(document.text) or unread(document)) and not SCHEMA.search(document.text):
            kind = WrapperKind.NESTED
        if kind and kind is not WrapperKind.KUBEADM:
            groups.append((kind, [document]))
    return [group for group in groups if group[1]]


def _not_a_manifest(path: str, document: Excerpt) -> str:
    """Says why a text that looks like a static pod cannot be meant for a kubelet as it stands."""
    header = _header(MACRO.sub("", re.sub(ODD_SPACE, " ", document.text)))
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


def parts_of(path: str, text: Excerpt, versions: VersionChoice, other_files: Mapping[str, str]) -> Iterator[Part]:
    """Yields what the file holds. `other_files` has the text of files that may be patches to the same pod."""
    for kind, documents in _recognised(path, text):
        try:
            match kind:
                case WrapperKind.PATCH:
                    yield from patch_parts(path, documents, versions, other_files)
                case WrapperKind.POD:
                    yield PodPart(documents[0])
                case WrapperKind.CONFIG:
                    yield ConfigPart(documents[0])
                case WrapperKind.SCRIPT:
                    yield from script_parts(documents[0])
                case WrapperKind.OTHER:
                    yield from filter(None, [_why_unread(path, documents[0])])
                case WrapperKind.NESTED:
                    yield from _nested_parts(documents[0], versions)
                case WrapperKind.CLOUD_INIT | WrapperKind.BUTANE:
                    yield from _adapted(kind, [root := read(documents[0])], versions)
                    # Its commands and units are not read.
                    yield from unread_beside(documents[0], [root[key] for key in FILE_KEYS])
                case _:
                    yield from _adapted(kind, [read(document) for document in documents], versions)
        except Unreadable as unreadable:
            yield unreadable


def _why_unread(path: str, text: Excerpt) -> Finding | None:
    if is_chart_template(os.path.dirname(path)):
        return unread(text, "in a template of Helm", "helm template CHART | manifestctl validate --discover -")
    if reason := _not_a_manifest(path, text):
        return not_checked(text, f"this was not checked as a static pod: {reason}")
    return unread(text)


def _adapted(kind: WrapperKind, roots: Sequence[Located], versions: VersionChoice) -> Iterator[Part]:
    match kind:
        case WrapperKind.KUBEADM:
            return kubeadm_parts(roots, versions)
        case WrapperKind.BUTANE:
            return butane_parts(roots[0])
        case WrapperKind.CLOUD_INIT:
            return cloud_init_parts(roots[0])
        case WrapperKind.CONFIG:
            return iter([ConfigPart(roots[0])])
        case _:
            return ADAPTERS[kind](roots[0], versions)


def _nested_parts(document: Excerpt, versions: VersionChoice) -> Iterator[Part]:
    """Yields the objects that we know at any depth of a document, and a note for any other sign of a control plane."""
    try:
        known = list(_known_values(read(document), versions))
    except Unreadable:
        known = []
    for part in (part for _, parts in known for part in parts):
        yield part._replace(completed_by=part.completed_by or AROUND) if isinstance(part, GeneratedPod) else part
    yield from unread_beside(document, [value for value, _ in known])


def _has_sign(text: str) -> bool:
    return bool(WORDS.search(text) or OBJECT.search(text))


def _known_values(value: Located, versions: VersionChoice) -> Iterator[tuple[Located, Iterable[Part]]]:
    """Yields the outermost values that an adapter reads, each with its parts."""
    header = {key: inner.text for key, inner in value.mapping.items()}
    # With no more than these keys, it only refers to an object.
    is_object = "apiVersion" in header and "kind" in header and not header.keys() <= REFERENCE_KEYS
    if is_object and header["kind"] == "Pod":
        text = json.dumps(value.plain, indent=1)
        # One with a phase was read from the API.
        is_written = value.at("metadata", "name").exists and not value.at("status", "phase").exists
        if is_written and CONTROL_PLANE.search(text) and is_static_pod("", text, is_alone=True):
            yield value, [PodPart(value)]
    elif is_object and (kind := _kind("", header)):
        yield value, _adapted(kind, [value], versions)
    elif "\n" in value.text and _has_sign(value.text) and (inside := value.excerpt()) and _recognised("", inside):
        yield value, [EmbeddedFile("", inside)]
    else:
        for key, inner in (*value.mapping.items(), *(("", item) for item in value.items)):
            if rancher.KEY.fullmatch(f"{key}:") and (parts := list(rancher_parts(built({key: inner}), versions))):
                yield inner, parts
            else:
                yield from _known_values(inner, versions)


@lru_cache(maxsize=1024)
def is_chart_template(folder: str) -> bool:
    parent, name = os.path.split(folder)
    if name == "templates" and os.path.isfile(os.path.join(parent, "Chart.yaml")):
        return True
    return bool(name) and is_chart_template(parent)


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
