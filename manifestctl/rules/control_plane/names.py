"""Finds flags, feature gates, admission plugins and other names that a build does not know."""

from collections.abc import Iterator

from manifestctl.components.table import table_for
from manifestctl.findings import FieldPath, Finding, Respell, Severity, quoted
from manifestctl.pod.command_line import Flag
from manifestctl.pod.launch import PROGRAMS
from manifestctl.rules.control_plane.inspection import Inspection
from manifestctl.suggestions import likeness, nearest

# The section of the table, with its rule and its noun.
SECTIONS = {
    "flags": ("unknown-flag", "flag"),
    "gates": ("unknown-feature-gate", "feature gate"),
    "plugins": ("unknown-admission-plugin", "admission plugin"),
    "controllers": ("flag-value", "controller"),
    "ciphers": ("flag-value", "cipher suite"),
    "apis": ("flag-value", "API"),
}
MISSPELT = 0.9
# A search for the nearest name takes milliseconds, and a file can hold any number of unknown ones.
MOST_ITEMS = 300


def unknown_flag(inspection: Inspection, flag: Flag) -> Iterator[Finding]:
    for finding in unknown_name(inspection, "flags", flag.name, flag.field):
        owner = next(_other_owners(inspection, flag.name), None)
        yield finding._replace(fix=f"remove it: it is a flag of {owner}", remedy=None) if owner else finding


def unknown_name(inspection: Inspection, section: str, name: str, field: FieldPath) -> Iterator[Finding]:
    """Reports a name that the build does not know, where that can be told."""
    table = inspection.table
    if table.fact(section, name):
        return
    arrival = table.arrival(section, name)
    removal = "" if arrival else table.removal(section, name)
    near, similarity = _nearest(name, table.names(section)) if inspection.item_count <= MOST_ITEMS else ("", 0)
    # A new name often extends an old one by a word.
    is_typo = similarity >= MISSPELT and abs(len(near) - len(name)) <= 2 and not arrival
    severity = _severity(inspection, section, name, bool(removal), is_typo)
    if severity is None:
        return
    (rule, noun), dashes = SECTIONS[section], "--" if section == "flags" else ""
    history = f": it was removed {removal}" if removal else f": it arrives in {arrival}" if arrival else ""
    message = f"{inspection.label} has no {noun} {quoted(dashes + name, 80)}{history}"
    if severity != "error" and not history:
        message = f"{quoted(dashes + name, 80)} is no {noun} of any {inspection.program} that manifestctl knows"
    is_successor = near == name.removeprefix("experimental-")
    is_offered = near and (is_successor or not history) and not _is_there(inspection, section, near, field)
    fix = f"did you mean {dashes}{near}?" if is_offered else "remove it"
    finding = inspection.fatal(rule, message, field, fix, is_sure=severity == "error")
    yield finding._replace(severity=severity, remedy=Respell(near) if is_offered else None)


def _is_there(inspection: Inspection, section: str, name: str, field: FieldPath) -> bool:
    """Tells whether the name is given already, so that writing it again would override or repeat it."""
    if section == "flags":
        return inspection.line.flag(name) is not None
    values = (flag.value or "" for flag in inspection.line.flags if flag.value_field == field)
    return any(name == item.partition("=")[0].strip(" -") for value in values for item in value.split(","))


def _severity(inspection: Inspection, section: str, name: str, is_removed: bool, is_typo: bool) -> Severity | None:
    table, build = inspection.table, inspection.line.build
    if is_removed and table.removals_apply:
        return "error"
    if table.is_exact and build:
        # Vendors add names, and patch releases add gates and etcd's flags.
        may_have_more = build.suffix or (table.is_later_patch and (section == "gates" or inspection.program == "etcd"))
        return "warning" if may_have_more and not is_typo else "error"
    if table.covers:
        is_likely_new = table.is_newer_than_table and section != "flags" and not (is_removed or is_typo)
        return "note" if is_likely_new else "warning"
    if build or inspection.line.launch.is_hyperkube:
        return "warning" if is_typo and not table.ever_had(section, name) else None
    return "warning"


def _nearest(name: str, known: list[str]) -> tuple[str, float]:
    """Returns the known name that was probably meant, if any, and how alike the two are."""
    name = name.strip()
    if successor := nearest(name.removeprefix("experimental-"), known, 1):
        return successor, 1
    near = nearest(name, known)
    return (near, likeness(name, near)) if near else ("", 0)


def _other_owners(inspection: Inspection, name: str) -> Iterator[str]:
    if not inspection.table.ever_had("flags", name):
        for program in PROGRAMS:
            is_family = (program == "etcd") == (inspection.program == "etcd")
            if is_family and table_for(program, inspection.line.build).kind(name):
                yield program
