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
        """Whether the model was held against a real kubelet of this release."""
        return self <= NEWEST_RECORDED

    def has(self, trait: str) -> bool:
        return self.minor in TRAITS[trait]


OLDEST, NEWEST_RECORDED, NEWEST = Release(29), Release(34), Release(37)
RELEASES = tuple(map(Release, range(OLDEST.minor, NEWEST.minor + 1)))


def since(minor: int) -> range:
    return range(minor, NEWEST.minor + 1)


TRAITS: dict[str, range] = {
    "rejects-api-references": since(34),
    "fixed-uid-ignores-command": since(31),
}


def choose_release(version: str) -> tuple[Release, str]:
    """The release for a version such as `1.34` or `v1.34.3+k3s1`, and a note where it is not a recorded one."""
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
