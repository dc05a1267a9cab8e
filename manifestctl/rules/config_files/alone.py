"""Checks one config document without a pod or a host, as it lies in a repository."""

from manifestctl.document.document import Document
from manifestctl.document.source import Refused
from manifestctl.findings import Finding
from manifestctl.kubelet.releases import Release
from manifestctl.rules.config_files.config import ConfigReader
from manifestctl.rules.config_files.content import content_faults
from manifestctl.rules.config_files.file import ConfigFile
from manifestctl.rules.config_files.kinds import ConfigKind, recognise
from manifestctl.rules.silence import unsilenced


def check_alone(content: bytes, release: Release, kind: ConfigKind | None = None) -> list[Finding]:
    """Returns placed findings in the file's order. Without a `kind`, a file that is not recognised has none.

    What depends on flags is left out or is a warning, and the files that the config names are not followed.
    """
    kind = kind or _kind_of(content)
    if kind is None:
        return []
    program = "kube-scheduler" if kind is ConfigKind.SCHEDULER else "kube-apiserver"
    # Whether a kubeconfig needs a current context depends on who reads it.
    file = ConfigFile(content, kind, ConfigReader(program, release.minor), is_in_use=kind is not ConfigKind.KUBECONFIG)
    findings = unsilenced([file.placed(finding) for finding in content_faults(file)], file.document, frozenset())
    return sorted(findings, key=lambda finding: finding.place or (0, 0))


def _kind_of(content: bytes) -> ConfigKind | None:
    try:
        return recognise(Document(content).value)
    except Refused:
        return None
