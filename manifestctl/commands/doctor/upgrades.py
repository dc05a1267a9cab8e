"""Adds the edits that a kubeadm upgrade will drop, or has dropped, to an examination of the node."""

import os

from manifestctl.checking.file import policy_for
from manifestctl.commands.doctor.diagnosis import Diagnosis, Examination, worst_first
from manifestctl.node.discovery.site import Site
from manifestctl.store.state import Store
from manifestctl.upgrades.survey import Survey


def with_upgrades(examination: Examination, site: Site, state_dir: str | None, ignore: frozenset[str]) -> Examination:
    files, notes = Survey(site, policy_for(site, ignore), Store(site.directory, state_dir)).of_node()
    found = [Diagnosis(os.path.join(site.directory, name), one) for name in files for one in files[name]]
    diagnoses = worst_first([*examination.diagnoses, *found])
    return examination._replace(diagnoses=diagnoses, notes=[*examination.notes, *notes])
