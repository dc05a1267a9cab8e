"""Points to `--discover` where a file that the kubelet rejects was never meant for it as it stands."""

import os
import re

from manifestctl.checking.file import FileReport

WRAPPER = (
    rb"(?m)kubeadm\.k8s\.io/|kind\.x-k8s\.io/|cluster\.x-k8s\.io/|\"ignition\"|\bop\"?: \"?(?:add|replace|remove)"
    rb"|^(?:write[_-]files|machine|cluster|storage):"
    rb"|\.config\.k8s\.io/|\b(?:audit|apiserver)\.k8s\.io/|: EncryptionConfig"
)
TEMPLATE = rb"\{\{|\{%|\$\{"


def with_discovery_advice(report: FileReport, content: bytes) -> FileReport:
    if not (first := next((finding for finding in report.findings if finding.rejects), None)):
        return report
    is_patch = re.search(r"patch|\+(?:json|merge|strategic)\.", os.sep.join(report.path.split(os.sep)[-2:]))
    if first.rule in ("not-a-pod", "empty-file") and (is_patch or re.search(WRAPPER, content)):
        fix = "this is not a manifest; validate --discover checks the pods, flags and settings in it"
    elif is_patch or (first.place and re.search(TEMPLATE, first.place.source.encode(errors="replace"))):
        fix = "; ".join(
            filter(None, (first.fix, "if this is a template or a patch, check it with validate --discover"))
        )
    elif first.rule in ("yaml-syntax", "json-syntax") and re.search(WRAPPER + rb"|\{\{|\{%", content):
        fix = "; ".join(filter(None, (first.fix, "if this is a template, check it with validate --discover")))
    else:
        return report
    findings = (
        each._replace(fix=fix) if each is first or each.rule == "not-a-pod" else each for each in report.findings
    )
    return report._replace(findings=tuple(findings))
