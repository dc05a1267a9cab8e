"""The Kubernetes releases that are modelled, and every way in which they differ."""

import re
from typing import NamedTuple

from manifestctl.errors import UsageError


class Release(NamedTuple):
    """Kubernetes 1.`minor`."""

    minor: int

    def __str__(self) -> str:
        return f"1.{self.minor}"

    @property
    def recorded(self) -> bool:
        """Tells whether the model was tested against a real kubelet of this release."""
        return self <= NEWEST_RECORDED

    def has(self, trait: str) -> bool:
        return self.minor in TRAITS[trait]


OLDEST, NEWEST_RECORDED, NEWEST = Release(29), Release(34), Release(37)
RELEASES = tuple(map(Release, range(OLDEST.minor, NEWEST.minor + 1)))


def since(minor: int) -> range:
    return range(minor, NEWEST.minor + 1)


def until(minor: int) -> range:
    return range(OLDEST.minor, minor + 1)


# With default feature gates. What starts or ends after NEWEST_RECORDED comes from release notes and source.
# Much starts with 1.35, the first kubelet whose validation follows its feature gates.
TRAITS: dict[str, range] = {
    # Decoding
    "any-time-zone": until(31),
    # Static pods
    "rejects-api-references": since(34),
    "rejects-resource-claims": since(33),
    "fixed-uid-ignores-command": since(31),
    # Containers
    "any-env-name": since(35),
    "image-limit-skips-registry": since(32),
    "host-ips-in-env": since(32),
    "zero-sleep": since(35),
    "init-resize-policy": since(35),
    "init-resize-never-restarts": since(36),
    "container-restart-rules": since(35),
    "restart-all-containers": since(36),
    "nested-claim-source": until(30),
    "pod-resources": since(35),
    "pod-resource-defaults": range(34, 37),
    # Security
    "unmasked-proc-needs-user-namespace": since(30),
    "selinux-only-recursive": range(35, 37),
    # Volumes
    "unchecked-image-volume": range(31, 32),
    "image-volume-bans-subpath": range(32, 33),
    "image-volume-pull-default": since(35),
    "checks-token-path": since(30),
    "image-volume-needs-reference": since(36),
    # Scheduling and names
    "checks-node-affinity-values": since(33),
    "merges-spread-label-keys": since(35),
    "underscore-in-dns-search": since(35),
    "strict-ip-addresses": since(36),
}


def choose_release(version: str) -> tuple[Release, str]:
    """Returns the release for a version such as `1.34` or `v1.34.3+k3s1`, and a note if it is not recorded."""
    match = re.fullmatch(r"v?1\.([0-9]{1,4})(?:\.[0-9]+)?(?:[-+].*)?", version.strip())
    if not match:
        raise UsageError(f"{version!r} is not a Kubernetes version", f"write it like {NEWEST_RECORDED}")
    asked = Release(int(match[1]))
    release = min(max(asked, OLDEST), NEWEST)
    notes = []
    if release != asked:
        notes.append(f"Kubernetes {asked} is not modelled, so the nearest release, {release}, is used")
    if not release.recorded:
        notes.append(f"the rules for {release} come from release notes and source, and are not recorded from a kubelet")
    return release, "; ".join(notes)
