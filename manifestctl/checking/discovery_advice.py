"""Points to `--discover` where a file that the kubelet rejects was never meant for it as it stands."""

import os
import re

from manifestctl.checking.file import FileReport
from manifestctl.findings import Finding

WRAPPER = (
    rb"(?m)kubeadm\.k8s\.io/|kind\.x-k8s\.io/|cluster\.x-k8s\.io/|\"ignition\"|\bop\"?: \"?(?:add|replace|remove)"
    rb"|^(?:write[_-]files|machine|cluster|storage):"
    rb"|\.config\.k8s\.io/|\b(?:audit|apiserver)\.k8s\.io/|: EncryptionConfig"
)
TEMPLATE = rb"\{\{|\{%|\$\{"
NO_MANIFEST = "this is not a manifest; validate --discover checks the pods, flags and settings in it"
PERHAPS = "if this is a template or a patch, check it with validate --discover"


def with_discovery_advice(report: FileReport, content: bytes) -> FileReport:
    if not (first := next((finding for finding in report.findings if finding.rejects), None)):
        return report
    if first.rule in ("not-a-pod", "empty-file") and re.search(WRAPPER, content):
        findings = (each._replace(fix=NO_MANIFEST) if each.rule == first.rule else each for each in report.findings)
    elif _may_be_patch(report.path, content) or _may_be_template(first, content):
        fix = "; ".join(filter(None, (first.fix, PERHAPS)))
        findings = (each._replace(fix=fix) if each is first else each for each in report.findings)
    else:
        return report
    return report._replace(findings=tuple(findings))


def _may_be_patch(path: str, content: bytes) -> bool:
    folder, name = os.path.split(path)
    if not re.search(r"kube-|etcd", name):
        return False
    return "+" in name or "patch" in os.path.basename(folder) + name or content.startswith(b"spec:")


def _may_be_template(rejection: Finding, content: bytes) -> bool:
    if rejection.rule in ("yaml-syntax", "json-syntax"):
        return re.search(WRAPPER + b"|" + TEMPLATE, content) is not None
    return rejection.place is not None and bool(re.search(TEMPLATE, rejection.place.source.encode(errors="replace")))
