"""Adds the edits that an upgrade drops to the result of `validate --upgrade-to`, for the files of this node."""

import os

from manifestctl.checking.batch import Validation
from manifestctl.checking.file import CheckSettings, FileReport
from manifestctl.findings import position
from manifestctl.node.discovery.site import Site
from manifestctl.store.state import Store
from manifestctl.upgrades.survey import Survey


def with_dropped_edits(validation: Validation, site: Site, policy: CheckSettings, state_dir: str | None) -> Validation:
    """`site` has the release that the node runs now."""

    def is_own(report: FileReport) -> bool:
        return report.path != "-" and bool(site.owner_of(os.path.dirname(report.path) or "."))

    def extended(report: FileReport) -> FileReport:
        added = found.get(report.name, ()) if is_own(report) else ()
        return report._replace(findings=tuple(sorted((*report.findings, *added), key=position))) if added else report

    if not (site.kubelet and any(map(is_own, validation.reports))):
        return validation
    node = site._replace(directory=site.kubelet.directory)
    found, notes = Survey(node, policy, Store(node.directory, state_dir)).of_node()
    first, *others = validation.sites
    first = first._replace(release_note="; ".join(filter(None, (first.release_note, *notes))))
    return validation._replace(sites=[first, *others], files=[list(map(extended, one)) for one in validation.files])
