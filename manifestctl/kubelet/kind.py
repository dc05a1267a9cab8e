"""Checks that a document is a Pod at all, as the kubelet does first."""

from collections.abc import Iterator

from manifestctl.document.document import Document
from manifestctl.findings import Finding, quoted, rejection

HEADER = {"kind": ("Pod",), "apiVersion": ("v1", "/v1")}
USUAL_KEYS = frozenset((*HEADER, "metadata", "spec", "status"))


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
