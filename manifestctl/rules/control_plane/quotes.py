"""Finds quotes that were meant for a shell, and that stay in a flag's value because no shell runs."""

import json
import re

from manifestctl.findings import Finding
from manifestctl.pod.command_line import Flag
from manifestctl.rules.control_plane import values
from manifestctl.rules.control_plane.inspection import Inspection

QUOTES = "'\""
# A list of names, numbers or addresses. In other text, such as JSON or a pattern, inner quotes may be meant.
PLAIN_LIST = re.compile(r"""[\w.:/=*@+\[\] ,"'-]*""")
CSV_ITEM = re.compile(r'"[^"]*"|[^"\']*')


def unquoted(value: str) -> str:
    """Returns the value without the quotes round it and round its items."""
    if PLAIN_LIST.fullmatch(value) and not value.startswith(('["', "['")):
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
