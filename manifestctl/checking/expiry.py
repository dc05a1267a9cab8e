"""Finds the certificate of a pod that ends first."""

from typing import NamedTuple

from manifestctl.findings import Json
from manifestctl.rules.certificates.sources import certificate_uses
from manifestctl.rules.config_files.host_files import host_files
from manifestctl.rules.host import Host


class Expiry(NamedTuple):
    time: float
    path: str


def nearest_expiry(pod: Json, host: Host) -> Expiry | None:
    """Looks at the files on disk. A stale pod may still run with an earlier certificate."""
    uses = list(certificate_uses(host_files(pod, host), host))
    if not uses:
        return None
    from manifestctl.rules.certificates.validity import decisive

    return min((Expiry(one.ends, use.certificate.path) for use in uses if (one := decisive(use))), default=None)
