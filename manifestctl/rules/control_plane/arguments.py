"""Checks that each item of the command line is a flag of the program, written so that it can be read."""

import json
import re
from collections.abc import Iterator

from manifestctl.components.forms import FORMS
from manifestctl.findings import AddFlag, FieldPath, Finding, quoted, start_failure
from manifestctl.pod.command_line import FALSE, TRUE, Flag
from manifestctl.pod.words import Word
from manifestctl.rules.control_plane import names, values
from manifestctl.rules.control_plane.inspection import Inspection

QUOTES = ("'", '"')
FREE_TEXT = ("string", "list", "repeated")
SWITCHES = ("bool", "switch")
# A list of names, numbers or addresses. In other text, such as JSON or a pattern, inner quotes may be meant.
PLAIN_LIST = re.compile(r"""[\w.:/=*@+\[\] ,"'-]*""")
CSV_ITEM = re.compile(r'"[^"]*"|[^"\']*')


def arguments(inspection: Inspection) -> tuple[list[Finding], set[str]]:
    """Returns the findings, and the flags and words that are faulty. Some of those are reported by other rules."""
    line, findings = inspection.line, []
    faulty = {word.text for word in (*line.strays, *line.launch.lost)}
    for flag in _doubtful(inspection):
        found = _flag_faults(inspection, flag)
        if any(finding.severity != "note" for finding in found):
            faulty.add(flag.name)
        if found and not _is_general_slip(inspection, flag):
            findings += found
    findings += [stray for word in line.strays if word.known and (stray := _stray(inspection, word))]
    findings += [_lost(inspection, word) for word in line.launch.lost]
    if first := line.launch.bad_start:
        faulty.add(first.text)
        findings += _bad_start(inspection, first)
    if line.has_repeats:
        findings += _repeats(inspection)
    return findings, faulty


def _doubtful(inspection: Inspection) -> Iterator[Flag]:
    """Passes over the commonest kind of flag, --name=value where any value of the right type will do."""
    kind_of, checks = inspection.table.kind, values.checks_of(inspection.program)
    for flag in inspection.line.flags:
        name, value = flag.name, flag.value
        is_plain = value and not (" " in value or '"' in value or "'" in value)
        if value and is_plain and flag.dashes == 2 and not (flag.is_split or name in checks):
            kind = kind_of(name)
            if kind in FREE_TEXT or (kind in FORMS and not FORMS[kind](value)):
                continue
        yield flag


def _flag_faults(inspection: Inspection, flag: Flag) -> list[Finding]:
    fact = inspection.table.kind(flag.name)
    kind, _, deprecated = fact.partition(" ")
    if flag.dashes != 2 or not kind:
        if finding := _spelling(inspection, flag):
            return [finding]
        if not kind:
            return [] if _is_vague(flag) else list(names.unknown_flag(inspection, flag))
    finding = _value_form(inspection, flag, kind)
    found = [finding] if finding else values.value_faults(inspection, flag, kind)
    if deprecated and inspection.table.covers:
        message, effect = f"--{flag.name} is deprecated", "it works now, but a later release will not start with it"
        found.append(Finding("deprecated-flag", "note", message, flag.field, effect=effect))
    return found


def _is_vague(flag: Flag) -> bool:
    """A name that is filled in later, or -v3 for -v=3."""
    return not flag.known if "$" in flag.name or "{" in flag.name else re.fullmatch(r"h|v[0-9]+", flag.name) is not None


def _spelling(inspection: Inspection, flag: Flag) -> Finding | None:
    name, *rest = flag.name.split(None, 1) or [""]
    value = "=".join([*rest, flag.value] if flag.value is not None and not flag.is_split else rest).strip()
    if name != flag.name and not _is_vague(flag):
        fix = "give each flag an item of its own" if value.startswith("--") else _rewritten(name.rstrip(":"), value)
        message = f"no shell splits this item, so {quoted('--' + flag.name)} is taken for one flag's name"
        return inspection.fatal("flag-with-space", message, flag.field, fix)
    is_short = re.fullmatch(r"h|v[0-9]*", name) is not None
    if flag.dashes == 2 or (flag.dashes == 1 and (is_short or inspection.program == "etcd")):
        return None
    message = f"{quoted('-' * flag.dashes + name)} needs two dashes"
    return inspection.fatal("flag-dashes", message, flag.field, f"write --{name}")


def _rewritten(name: str, value: str) -> str:
    value = value.removeprefix("=").strip()
    return f"write {yaml_item(f'--{name}={unquoted(value)}' if value else f'--{name}')}"


def _value_form(inspection: Inspection, flag: Flag, kind: str) -> Finding | None:
    value = flag.value
    if value is None:
        return None if kind in SWITCHES or kind == "any" else _missing_value(inspection, flag)
    if flag.is_split and kind in SWITCHES and flag.known:
        message = f"--{flag.name} takes its value only after =, so {quoted(value)} is a stray argument"
        fix = f"write --{flag.name}={value} as one item" if value in TRUE + FALSE else "remove it"
        return inspection.fatal("stray-argument", message, flag.value_field, fix)
    if " --" in value and re.search(r"\s--[a-z]", value):
        message = f"no shell splits this item, so the second flag becomes part of the value of --{flag.name}"
        finding = inspection.fatal("flag-with-space", message, flag.value_field, "give each flag an item of its own")
        return finding.starts_but(f"{inspection.program} gets a wrong value, and not the second flag")
    return literal_quotes(inspection, flag, kind)


def _missing_value(inspection: Inspection, flag: Flag) -> Finding:
    finding = inspection.fatal("flag-value", f"--{flag.name} needs a value", flag.field, f"write --{flag.name}=VALUE")
    finding = finding._replace(remedy=AddFlag(flag.name))
    if flag.field == inspection.line.launch.arguments[-1].field:
        return finding
    return finding.starts_but(f"{inspection.program} takes the next flag for its value")


def _stray(inspection: Inspection, word: Word) -> Finding | None:
    text = word.text
    is_harmless = text == "--" or (text == "" and inspection.program != "etcd")
    if is_harmless or re.match(r"-?[\u2010-\u2015\u2212]", text):
        return None
    if text[:1] in QUOTES and text[1:2] == "-":
        message, fix = "no shell strips these quotes, so this is not a flag", "keep only one pair of quotes"
        return inspection.fatal("literal-quotes", message, word.field, fix)
    bare = text.strip().lstrip("- ")
    name, *value = re.split(r":? |=", bare, maxsplit=1)
    is_flag = inspection.table.kind(name)
    fix = _rewritten(name, "".join(value)) if is_flag else "remove it, or join it to its flag with ="
    message = f"{quoted(text)} is not a flag, and {inspection.program} takes no other arguments"
    return inspection.fatal(
        "stray-argument", message, word.field, fix, is_sure=inspection.table.covers or bool(is_flag)
    )


def _bad_start(inspection: Inspection, word: Word) -> Iterator[Finding]:
    if not _is_folded(inspection, word.field):
        message = f"the first item of command must be the program alone, not {quoted(word.text)}"
        fix = f"make {inspection.program} the first item, and give each flag an item after it"
        yield start_failure("stray-argument", message, word.field, fix, "the container cannot start")


def _lost(inspection: Inspection, word: Word) -> Finding:
    is_in_script = inspection.line.launch.script is not None and word.field == inspection.line.launch.script.field
    message = f"the shell does not hand {quoted(word.text)} to {inspection.program}"
    fix = "end the line above it with a backslash" if is_in_script else "move it into the script"
    return Finding("stray-argument", "error", message, word.field, fix, f"{inspection.program} runs without it")


def _repeats(inspection: Inspection) -> Iterator[Finding]:
    for flag in inspection.line.flags:
        last = inspection.line.flag(flag.name)
        kind = inspection.table.kind(flag.name).partition(" ")[0]
        if last is None or last is flag or kind in ("", "any") or inspection.adds_up(flag.name):
            continue
        if last.value == flag.value:
            message = f"--{flag.name} is given again below, with the same value"
            yield Finding("repeated-flag", "note", message, flag.field, "keep one", flags=(flag.name,))
        else:
            message = f"--{flag.name} is given again below, and only the last counts"
            effect = f"{inspection.program} uses {quoted('true' if last.value is None else last.value)}"
            yield Finding("repeated-flag", "warning", message, flag.field, "keep one", effect, flags=(flag.name,))


def _is_general_slip(inspection: Inspection, flag: Flag) -> bool:
    """A typographic dash or an item folded into this one, which the rules for every pod report."""
    return re.search(r"[\u2010-\u2015\u2212]", flag.name) is not None or _is_folded(inspection, flag.value_field)


def _is_folded(inspection: Inspection, field: FieldPath) -> bool:
    document = inspection.subject.document
    node = document.node(field)
    if inspection.line.launch.script or node is None or node.kind != "scalar" or node.style:
        return False
    text = document.text[node.start : node.end]
    return re.search(r"[\r\n][ \t]*-[ -]" if text[:1] == "-" else r"[\r\n][ \t]*- ", text) is not None


def unquoted(value: str) -> str:
    """Returns the value without the quotes round it and round its items."""
    if ('"' in value or "'" in value) and PLAIN_LIST.fullmatch(value) and not value.startswith(('["', "['")):
        return re.sub(r"""(?<![^,=])["']+|["']+(?![^,=])""", "", value)
    while len(value) > 1 and value[0] in QUOTES and value[-1] == value[0]:
        value = value[1:-1]
    return value


def yaml_item(text: str) -> str:
    """Returns a whole argument as YAML, never cut short, so that it can be pasted."""
    return json.dumps(text, ensure_ascii=False)


def literal_quotes(inspection: Inspection, flag: Flag, kind: str) -> Finding | None:
    value = flag.value or ""
    if inspection.line.launch.script or (inner := unquoted(value)) == value:
        return None
    # Kubernetes reads a list as a line of CSV, in which each item may have double quotes of its own.
    is_csv = kind == "list" and inspection.program != "etcd"
    if is_csv and all(map(CSV_ITEM.fullmatch, value.split(","))):
        return None
    message = f"no shell strips these quotes, so they become part of the value of --{flag.name}"
    fix = f"quote the whole item instead: - {yaml_item(inner if flag.is_split else f'--{flag.name}={inner}')}"
    is_read = inspection.table.paths.get(flag.name) == "reads"
    if is_read or any(fault.severity == "error" for fault in values.value_faults(inspection, flag, kind)):
        return inspection.fatal("literal-quotes", message, flag.value_field, fix)
    effect = f"{inspection.program} uses {value}, quotes and all"
    return Finding("literal-quotes", "warning", message, flag.value_field, fix, effect)
