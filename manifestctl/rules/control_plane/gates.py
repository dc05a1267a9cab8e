"""The value of --feature-gates."""

from collections.abc import Iterator

from manifestctl.findings import Finding, quoted
from manifestctl.pod.command_line import FALSE, TRUE, Flag
from manifestctl.rules.control_plane.inspection import Inspection
from manifestctl.rules.control_plane.names import unknown_name

COMPONENT = "kube:"


def gate_faults(inspection: Inspection, flag: Flag) -> Iterator[Finding]:
    takes_component = inspection.table.kind(flag.name) == "component-gates"
    for item in _settings(flag):
        name, _, value = (part.strip() for part in item.partition("="))
        name = name.removeprefix(COMPONENT).strip() if takes_component else name
        if value not in TRUE + FALSE:
            message = f"--feature-gates takes NAME=true or NAME=false, not {quoted(item)}"
            yield inspection.fatal("flag-value", message, flag.value_field)
        else:
            yield from unknown_name(inspection, "gates", name, flag.value_field)
            yield from _locked(inspection, flag, name, value in TRUE)
    if takes_component and flag is inspection.line.flag(flag.name):
        yield from _mixed_prefixes(inspection, flag)


def _settings(flag: Flag) -> list[str]:
    return [item.strip() for item in (flag.value or "").split(",") if item.strip()] if flag.known else []


def _locked(inspection: Inspection, flag: Flag, name: str, is_on: bool) -> Iterator[Finding]:
    # A program that emulates an earlier release has that release's locks.
    if not inspection.table.covers or inspection.line.flag("emulated-version"):
        return
    lock = inspection.table.fact("gates", name).partition("locked ")[2]
    if lock and (lock == "true") != is_on:
        message = f"feature gate {name} is locked to {lock} in {inspection.label}"
        is_sure = inspection.table.knows_losses
        yield inspection.fatal("locked-feature-gate", message, flag.value_field, "remove it", is_sure=is_sure)


def _mixed_prefixes(inspection: Inspection, flag: Flag) -> Iterator[Finding]:
    if len({item.startswith(COMPONENT) for use in inspection.line.uses(flag.name) for item in _settings(use)}) > 1:
        message = f"some feature gates have the prefix {COMPONENT} and some do not"
        yield inspection.refused("flag-value", message, flag.value_field, "leave the prefix out everywhere")
