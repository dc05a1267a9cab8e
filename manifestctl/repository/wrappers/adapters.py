"""Hands what a file holds to its adapter, at any depth, and notes what none of them reads."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

from manifestctl.findings import Finding
from manifestctl.repository.wrappers import cluster_api, rancher, talos
from manifestctl.repository.wrappers.embedded import butane_parts, cloud_init_parts, script_parts
from manifestctl.repository.wrappers.excerpt import Excerpt
from manifestctl.repository.wrappers.extra_args import VersionChoice
from manifestctl.repository.wrappers.kind import kind_parts
from manifestctl.repository.wrappers.kubeadm import kubeadm_parts, patch_parts
from manifestctl.repository.wrappers.located import Located, Unreadable, built, read
from manifestctl.repository.wrappers.parts import ConfigPart, EmbeddedFile, GeneratedPod, Part, PodPart, WrapperKind
from manifestctl.repository.wrappers.rancher import rancher_parts
from manifestctl.repository.wrappers.recognition import (
    OBJECT,
    document_kind,
    is_chart_template,
    not_a_manifest,
    recognised,
)
from manifestctl.repository.wrappers.signs import WORDS, not_checked, unread, unread_beside
from manifestctl.repository.wrappers.static_pods import CONTROL_PLANE, is_static_pod

FILE_KEYS, AROUND = ("write_files", "write-files", "storage"), "the file around it"
REFERENCE_KEYS = {"apiVersion", "kind", "name", "namespace", "uid", "metadata", "matchResources", "fieldPath"}
ADAPTERS = {
    WrapperKind.KIND: kind_parts,
    WrapperKind.CLUSTER_API: cluster_api.cluster_api_parts,
    WrapperKind.TALOS: talos.talos_parts,
    WrapperKind.TALHELPER: talos.talhelper_parts,
    WrapperKind.RANCHER: rancher_parts,
}


def parts_of(path: str, text: Excerpt, versions: VersionChoice, other_files: Mapping[str, str]) -> Iterator[Part]:
    """Yields what the file holds. `other_files` has the text of files that may be patches to the same pod."""
    for kind, documents in recognised(path, text):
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
    if reason := not_a_manifest(path, text):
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
    elif is_object and (kind := document_kind("", header)):
        yield value, _adapted(kind, [value], versions)
    elif "\n" in value.text and _has_sign(value.text) and (inside := value.excerpt()) and recognised("", inside):
        yield value, [EmbeddedFile("", inside)]
    else:
        for key, inner in (*value.mapping.items(), *(("", item) for item in value.items)):
            if rancher.KEY.fullmatch(f"{key}:") and (parts := list(rancher_parts(built({key: inner}), versions))):
                yield inner, parts
            else:
                yield from _known_values(inner, versions)
