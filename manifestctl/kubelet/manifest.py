"""Reads one file's bytes as the kubelet does: it parses, decodes, defaults and validates them."""

from collections.abc import Iterator
from functools import cached_property

from manifestctl.document.document import Document
from manifestctl.document.source import Refused
from manifestctl.findings import FieldPath, Finding, Json, Verdict, quoted, rejection
from manifestctl.kubelet.decode import Decoded, Misfit
from manifestctl.kubelet.defaults import apply_defaults
from manifestctl.kubelet.identity import fingerprint
from manifestctl.kubelet.releases import Release
from manifestctl.kubelet.schema import pod_shape
from manifestctl.kubelet.validation import pod_faults
from manifestctl.stages import Staged, run_alone

MIRROR_ANNOTATION = "kubernetes.io/config.mirror"
HEADER = {"kind": ("Pod",), "apiVersion": ("v1", "/v1")}
USUAL_KEYS = frozenset((*HEADER, "metadata", "spec", "status"))


class Manifest:
    """The result of reading a file. `pod` is decoded and defaulted, and its name lacks the node's suffix.

    It is there for every document that says it is a Pod, also a rejected one, so that all faults show at once.
    Then any field may be absent, except `metadata` and `spec`. It is empty for anything else.
    """

    def __init__(self, content: bytes, release: Release, node_name: str) -> None:
        run_alone(self._read(content, release, node_name))

    @classmethod
    def in_stages(cls, content: bytes, release: Release, node_name: str) -> Staged["Manifest"]:
        manifest = cls.__new__(cls)
        yield from manifest._read(content, release, node_name)
        return manifest

    def _read(self, content: bytes, release: Release, node_name: str) -> Staged[None]:
        self.release, self.node_name = release, node_name
        self.document: Document | None = None
        self.pod: Json = {}
        self.unknown: list[Misfit] = []
        self._mistyped: set[FieldPath] = set()
        try:
            self.document = Document(content)
        except Refused as refused:
            self.rejections = [refused.finding]
        else:
            self.rejections = list(header_faults(self.document)) or (yield from self._decode(self.document))

    def _decode(self, document: Document) -> Staged[list[Finding]]:
        yield
        decoded = Decoded(document.value, pod_shape(self.release))
        self.pod, self.unknown = decoded.pod, decoded.unknown
        yield
        apply_defaults(self.pod, self.release)
        yield
        faults = list(pod_faults(self.pod, self.release, self.node_name))
        if not decoded.mistyped:
            return faults
        from manifestctl.kubelet.mistyped import explain_mistyped

        self._mistyped = {misfit.field for misfit in decoded.mistyped}
        causes = [explain_mistyped(misfit, document) for misfit in decoded.mistyped]
        return causes + self._without_echoes(faults)

    def _without_echoes(self, faults: list[Finding]) -> list[Finding]:
        """Drops the findings that only follow from a value of the wrong type, which counts as absent."""
        parents = {field[:-1] for field in self._mistyped}
        lost_volume = any(field[:2] == ("spec", "volumes") and field[3:] in ((), ("name",)) for field in self._mistyped)
        doubtful = ("conflicting-fields", "unknown-volume") if lost_volume else ("conflicting-fields",)
        return [
            fault
            for fault in faults
            if self.is_decoded(fault.field) and fault.field not in parents and fault.rule not in doubtful
        ]

    def is_decoded(self, field: FieldPath) -> bool:
        """Returns False at and below a value of the wrong type, where a further finding would only repeat it."""
        return not self._mistyped or not any(field[:length] in self._mistyped for length in range(len(field) + 1))

    @property
    def verdict(self) -> Verdict:
        if self.rejections:
            return "rejected"
        return "ignored" if MIRROR_ANNOTATION in self.pod["metadata"].get("annotations", ()) else "accepted"

    @property
    def name(self) -> str | None:
        """Returns the `namespace/name` that the file claims. A file with the mirror annotation claims one too."""
        if self.rejections:
            return None
        return f"{self.pod['metadata'].get('namespace') or 'default'}/{self.pod['metadata']['name']}"

    @cached_property
    def fingerprint(self) -> str | None:
        return None if self.rejections else fingerprint(self.pod, self.release)


def header_faults(document: Document) -> Iterator[Finding]:
    root = document.value
    if root is None:
        yield _nothing(document)
        return
    if type(root) is not dict:
        what = "a list" if type(root) is list else "plain text"
        yield rejection("not-a-pod", f"the file holds {what}, not a Pod", fix="move it out of the manifest directory")
        return
    if root.keys() <= USUAL_KEYS and root.get("kind") == "Pod" and root.get("apiVersion") == "v1":
        return
    for name, accepted in HEADER.items():
        # Only these two keys match in any case. YAML reaches Go's decoder with its keys sorted, and the last counts.
        keys = [key for key in root if key.lower() == name.lower() and root[key] is not None]
        keys = keys if document.source.is_json else sorted(keys)
        if not keys:
            yield rejection("not-a-pod", f"{name} is missing", fix=f'add "{name}: {accepted[0]}" at the top level')
        for key in keys:
            if type(root[key]) is not str or (key == keys[-1] and root[key] not in accepted):
                message = f"{name} is {quoted(root[key])}, but the kubelet runs only {name} {accepted[0]}"
                yield rejection("not-a-pod", message, (key,), _fix(document, name, str(root[key])))
                # Another kind's apiVersion is no second fault.
                return


def _nothing(document: Document) -> Finding:
    if document.unread is not None:
        message = "the first YAML document is empty, and the kubelet reads only the first"
        return rejection("empty-file", message, fix='delete what comes before the pod\'s "---"')
    what = "holds only comments and markers" if document.source.text.strip() else "is empty"
    fix = "restore its content if a write was cut short; otherwise move it out of the directory"
    return rejection("empty-file", f"the file {what}, so it defines no pod", fix=fix)


def _fix(document: Document, name: str, given: str) -> str:
    if name == "apiVersion" or given.lower() == "pod":
        return f'write "{name}: {HEADER[name][0]}"'
    if document.unread is not None:
        return "only the first document is read, so give the Pod a file of its own"
    return "create other objects through the API server, and keep only Pods here"
