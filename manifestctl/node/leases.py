"""Finds out who leads. A controller-manager or scheduler passes its probe on standby, and proves nothing there."""

import socket
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from manifestctl.node.api_client import ApiUnreachable, api_get
from manifestctl.node.kubeconfig import read_kubeconfig
from manifestctl.node.logs import epoch_of
from manifestctl.node.runtime import Container, Sandbox

# Clocks of other nodes may be this far behind ours before their lease is taken to have run out.
CLOCK_SKEW_SECONDS = 30


class Lease(NamedTuple):
    """`host` is the holder's host name, and empty if nobody holds the lease. Times are by the holder's clock."""

    host: str = ""
    acquired: float = 0.0
    renewed: float = 0.0
    seconds: float = 0.0

    def is_of(self, sandbox: Sandbox) -> bool:
        """Tells whether this pod holds it or did so last, perhaps with an earlier container."""
        return self.host in (socket.gethostname(), sandbox.name)

    def is_held_by(self, container: Container, sandbox: Sandbox) -> bool:
        return self.is_of(sandbox) and self.acquired >= container.created

    def has_run_out(self, now: float) -> bool:
        return not self.host or now > self.renewed + self.seconds + CLOCK_SKEW_SECONDS


def read_lease(path: str, kubeconfigs: Iterable[str]) -> Lease | None:
    """Asks with each kubeconfig in turn, and returns None if none of them gets an answer."""
    for kubeconfig in filter(None, map(read_kubeconfig, kubeconfigs)):
        with suppress(ApiUnreachable):
            answer = api_get(kubeconfig, path)
            if answer.status in (200, 404):
                spec = answer.json().get("spec") or {}
                # The identity is the host name, an underscore and a random id.
                host = (spec.get("holderIdentity") or "").rsplit("_", 1)[0]
                acquired, renewed = (epoch_of(spec.get(key) or "") or 0.0 for key in ("acquireTime", "renewTime"))
                return Lease(host, acquired, renewed, spec.get("leaseDurationSeconds") or 0)
    return None
