"""Finds what works in an ordinary pod but not in a static one."""

from collections.abc import Iterator

from manifestctl.findings import Consequence, Finding
from manifestctl.kubelet.manifest import MIRROR_ANNOTATION
from manifestctl.kubelet.references import api_references
from manifestctl.rules.subject import Subject

SYSTEM_PRIORITIES = {"system-node-critical": 2000001000, "system-cluster-critical": 2000000000}


def mirror_annotation(subject: Subject) -> Iterator[Finding]:
    if MIRROR_ANNOTATION in subject.pod["metadata"].get("annotations", ()):
        yield Finding(
            "mirror-annotation",
            "error",
            "this annotation marks the API server's copy of a static pod, as kubectl get -o yaml prints it",
            ("metadata", "annotations", MIRROR_ANNOTATION),
            "remove it, and with it metadata.uid, status and the node's suffix on the name",
            "the kubelet never runs the pod, and logs no error",
            Consequence.NO_START,
            at_key=True,
        )


def fixed_uid(subject: Subject) -> Iterator[Finding]:
    if subject.pod["metadata"].get("uid"):
        tense = "a" if subject.release.has("fixed-uid-ignores-command") else "from 1.31 a"
        yield Finding(
            "fixed-uid",
            "warning",
            "a fixed uid does not change with the content, so the kubelet does not take an edit for a new pod",
            ("metadata", "uid"),
            "remove metadata.uid, which restarts the pod once",
            f"{tense} changed command is not applied at all, and the mirror pod keeps showing the old spec",
        )


def priority_class_only(subject: Subject) -> Iterator[Finding]:
    spec = subject.pod["spec"]
    if (name := spec.get("priorityClassName")) and "priority" not in spec:
        yield Finding(
            "priority-class-only",
            "warning" if subject.host.has_graceful_shutdown() else "note",
            "the kubelet cannot look up a priority class, and spec.priority is not set",
            ("spec", "priorityClassName"),
            f'keep the class, and add "priority: {SYSTEM_PRIORITIES.get(name, "<the value of the class>")}"',
            "graceful node shutdown takes the pod for priority 0 and stops it first",
        )


def tolerated_references(subject: Subject) -> Iterator[Finding]:
    if subject.release.has("rejects-api-references"):
        return
    for field, what in api_references(subject.pod):
        yield Finding(
            "api-reference",
            "warning",
            f"a static pod cannot use {what}",
            field,
            "remove the reference, and mount what the pod needs from the host",
            "the pod gets no mirror pod and may not start; from 1.34 the kubelet rejects the file",
        )
