"""Which flags name a path. No program says so, so this is read from the names, with the exceptions listed."""

import re

PATH_NAME = (
    r".*(-file|certfile|keyfile|cafile|kubeconfig|-certificate|-certificate-authority|-filepath-\w+)"
    r"|config|(authentication|authorization|encryption-provider|cloud|leader-migration)-config"
    r"|kubelet-client-key|tls-sni-cert-key|discovery-(cert|key|cacert)"
)
EXCEPTIONS = {
    "audit-log-path": "writes",
    "data-dir": "keeps",
    "wal-dir": "keeps",
    # kube-proxy has defaults for these in its image, and klog's log file is gone from every release with a table.
    "boot-id-file": "",
    "machine-id-file": "",
    "log-file": "",
}


def path_role(flag: str) -> str:
    """`reads` a file, `writes` a log, `keeps` its data in a directory, or nothing."""
    return EXCEPTIONS.get(flag, "reads" if re.fullmatch(PATH_NAME, flag) else "")
