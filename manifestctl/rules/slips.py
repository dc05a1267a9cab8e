"""Finds values that are valid but were not meant: mistakes of indentation, pasting and templating."""

import re
from collections.abc import Iterator
from typing import Any

from manifestctl.findings import Consequence, FieldPath, Finding, Json, quoted
from manifestctl.rules.subject import Subject

SHELLS = frozenset(("sh", "bash", "ash", "dash", "zsh", "ksh", "pwsh", "powershell", "powershell.exe"))
DASH = r"^-?[\u2010-\u2015\u2212]+-?[a-zA-Z]|^--[\w-]*[\u2010-\u2015\u2212]"
TYPOGRAPHY = (
    (DASH, "a typographic dash", "type plain hyphens"),
    (
        r"(?:^|=)[\u2018\u2019\u201c-\u201e]",
        "typographic quotes",
        "remove them, or put plain quotes round the whole value",
    ),
    (r"^-\S*[\xa0\u202f]|[\xa0\u202f]$|^\xa0|[\u200b\u2060\ufeff]", "an invisible or no-break space", "delete it"),
)
MARKER = r"\{\{-? ?[\w.$][^{}]{0,200}\}\}|\{%[^%]{1,200}%\}|<%=?[^%]{1,200}%>"
SHELL_VARIABLE = r"(?<!\$)\$\{[A-Za-z_][\w:.-]{0,100}\}"
TAKES_A_TEMPLATE = r"(?i)template|format|pattern|tmpl|regex"


def folded_items(subject: Subject) -> Iterator[Finding]:
    for field, container in subject.containers:
        for key in ("command", "args"):
            items = container.get(key, ())
            if " -" in "".join(items):
                for index, item in enumerate(items):
                    yield from _folded(subject, (*field, key, index), item) if " -" in item else ()


def _folded(subject: Subject, field: FieldPath, item: str) -> Iterator[Finding]:
    node = subject.document.node(field)
    if node is None or node.kind != "scalar" or node.style:
        return
    # A script may go on with --flags on its next line; a flag may not.
    continuation = re.compile(r"[\r\n][ \t]*(-(?=[ -])[^\r\n]*)" if item[0] == "-" else r"[\r\n][ \t]*(- [^\r\n]*)")
    for match in continuation.finditer(subject.document.text, node.start, node.end):
        yield Finding(
            "folded-item",
            "error",
            "this line is indented too far to be an item, so YAML joins it to the one above",
            field,
            'start it with a "- " in line with the other items',
            f"the program gets one argument, {quoted(item, 120)}",
            Consequence.NO_START if field[-2:] == ("command", 0) else Consequence.OTHER,
            place=subject.document.source.place(*match.span(1)),
        )


def typography(subject: Subject) -> Iterator[Finding]:
    text = subject.document.text
    if text.isascii() and "\\" not in text:
        return
    for field, value in _strings(subject.pod["spec"], ("spec",)):
        for pattern, what, fix in TYPOGRAPHY if not value.isascii() else ():
            is_argument = field[-2] in ("command", "args")
            is_dash = pattern is DASH
            if (is_argument or not is_dash) and re.search(pattern, value):
                # Other programs may pass over an argument that they do not know.
                is_fatal = is_dash and any(line.field == field[:-2] for line in subject.command_lines)
                yield Finding(
                    "typographic-character",
                    "error" if is_dash else "warning",
                    f"this value holds {what}, as text copied from a web page or a document does",
                    field,
                    fix,
                    "the program does not know it as a flag" if is_dash else "they become part of the value",
                    Consequence.NO_START if is_fatal else Consequence.OTHER,
                )


def template_markers(subject: Subject) -> Iterator[Finding]:
    text = subject.document.text
    if all(rest[:1] == "}" for rest in text.split("{")[1:]) and "<" not in text:
        return
    in_shell = {field for field, container in subject.containers if _starts_a_shell(container)}
    for field, value in _strings(subject.pod["spec"], ("spec",)):
        if "{" not in value and "<%" not in value:
            continue
        is_for_program = field[-2] in ("command", "args") or field[-1] == "value"
        # A shell expands ${NAME} itself, and a probe's or a hook's command usually starts one.
        is_script = is_for_program and (field[:3] in in_shell or "exec" in field)
        marker = find_marker(value, is_script)
        if marker and not (is_for_program and _is_meant(subject, field, value, marker, is_script)):
            yield Finding(
                "unrendered-template",
                "error" if field[-1] == "image" else "warning",
                f"{quoted(marker[0])} looks like a template marker that was never filled in",
                field,
                "render the template first" + ("; the kubelet expands only $(NAME)" if marker[0][0] == "$" else ""),
                "the kubelet takes the marker literally",
                Consequence.NO_START if field[-1] == "image" else Consequence.OTHER,
            )


def find_marker(value: str, is_script: bool = False) -> re.Match[str] | None:
    return re.search(MARKER, value) or (None if is_script else re.search(SHELL_VARIABLE, value))


def _is_meant(subject: Subject, field: FieldPath, value: str, marker: re.Match[str], is_script: bool) -> bool:
    """Many programs take templates of their own, such as --log-format={{.Message}}."""
    if field[-1] == "value" and len(field) == 6 and field[3] == "env":
        value = subject.pod["spec"][field[1]][field[2]]["env"][field[4]].get("name", "")
    is_go_template = re.match(r"\{\{-? ?(?!\.Values|\.Release|\.Chart)(\.|range |json |if )", marker[0]) is not None
    return (is_script and is_go_template) or re.search(TAKES_A_TEMPLATE, value.partition("=")[0][:200]) is not None


def _starts_a_shell(container: Json) -> bool:
    words = [*container.get("command", ()), *container.get("args", ())]
    return "-c" in words or any(word.rpartition("/")[2] in SHELLS for word in words)


def _strings(value: Any, field: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    for step, inner in value.items() if type(value) is dict else enumerate(value):
        if type(inner) is str:
            yield (*field, step), inner
        elif type(inner) in (dict, list):
            yield from _strings(inner, (*field, step))
