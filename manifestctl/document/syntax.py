"""Names the cause when a file does not parse. A parser reports where it gave up, which is often a line too late."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from manifestctl.document.limits import too_deep
from manifestctl.document.source import Source
from manifestctl.findings import Finding, rejection

if TYPE_CHECKING:
    from manifestctl.document.libyaml import Malformed

FORBIDDEN = "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]"
ODD_SPACE = "[\xa0\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff]"
SAVE_AS_UTF8 = "save the file as UTF-8"

ODD_SPACE_CAUSE = (
    "odd-space",
    "this looks like a space but is a no-break or other Unicode space, as web pages have them",
    "replace it, and every other one, with a plain space",
)

# Signs that are never YAML, wherever the parser gave up: pattern, rule, message, fix.
DEBRIS = (
    (r"^ *(?:```|~~~)", "pasted-text", "a Markdown code fence was pasted with the manifest", "delete the fence lines"),
    (r"^(?:<{7}|>{7}) ", "pasted-text", "a merge conflict is unresolved", "keep one side and delete the markers"),
    (
        r"^(?:\$ |sudo |cat |kubectl |tee )\S",
        "pasted-text",
        "a shell command was pasted with the manifest",
        "delete it",
    ),
    (r"^EO[FT][ \t]*\r?$", "pasted-text", "the end of a shell here-document was pasted with the manifest", "delete it"),
    (rf"^ *{ODD_SPACE}+", *ODD_SPACE_CAUSE),
)
# Signs that count only on the lines that the parser names.
SLIPS = (
    (
        r"^ *(?:- *)*(\t)",
        "tab-indent",
        "a tab is used as indentation, which YAML forbids",
        "replace the tab with spaces",
    ),
    (rf"^(?:[ -]*|[^#\"']*:)({ODD_SPACE})", *ODD_SPACE_CAUSE),
    (
        r"^[^#\"']*?(\{\{|\{%)",
        "unrendered-template",
        "this template marker was never filled in",
        "render the template first",
    ),
    (
        r"^ *([\u2010-\u2015\u2212\u2022]) ",
        "yaml-syntax",
        "this list item starts with a typographic dash or a bullet",
        'start it with a plain "- "',
    ),
    (
        r"^ *(--\w\S*)",
        "yaml-syntax",
        "this flag is not a list item",
        'put "- " before it, in line with the items above',
    ),
    (r"^ *(-)[^\s-]", "yaml-syntax", "a list item needs a space after its dash", "add the space"),
    (r"^[ -]*[A-Za-z]\w*(:)[^\s:]+\s*$", "yaml-syntax", "a key needs a space after its colon", "add the space"),
)
# By the start of libyaml's complaint: message, fix, and whether the fault is where the construct began.
COMPLAINTS = {
    "could not find expected ':'": (
        'this line is neither "key: value" nor a list item',
        'add the ":" or the "- "',
        True,
    ),
    "mapping values are not allowed": (
        "a key cannot start here",
        'line the key up with its siblings, add the colon that the line above lacks, or quote a value that holds ": "',
        False,
    ),
    "block sequence entries are not allowed": (
        "a list item cannot start here",
        "give the item a line of its own, or quote the value",
        False,
    ),
    "did not find expected key": (
        "this does not fit the mapping that starts on line {opened}",
        "line it up with its siblings, or quote the whole value",
        False,
    ),
    "did not find expected '-'": (
        "this does not fit the list that starts on line {opened}",
        "line it up with the other items, or quote the whole value",
        False,
    ),
    "found character that cannot start": (
        "an unquoted value cannot start with this character",
        "quote the value",
        False,
    ),
    "found unknown escape": ("this backslash starts no escape that YAML knows", "use single quotes", False),
    "found unexpected end of stream": ("this quote is never closed", "add the closing quote", True),
    "found unexpected document indicator": ("this quote is never closed", "add the closing quote", True),
    "did not find expected ',' or": ("this bracket is not closed, or a comma is missing in it", "", True),
}


def forbidden_character(source: Source) -> tuple[int, Finding] | None:
    """Finds the first character that YAML does not allow, and explains it."""
    control = re.search(FORBIDDEN, source.text)
    offsets = [offset for offset in (control and control.start(), source.undecodable) if offset is not None]
    if not offsets:
        return None
    message, fix = _character_cause(source, min(offsets))
    place = source.place(min(offsets))
    return min(offsets), rejection("encoding", message, fix=fix, place=place._replace(source="") if not fix else place)


def _character_cause(source: Source, offset: int) -> tuple[str, str]:
    text = source.text
    if text.startswith("b0VIM"):
        return "this is a vim swap file, not a manifest", ""
    if re.match(r"(?:[ -~\r\n]\0){4}|(?:\0[ -~\r\n]){4}|\0?\ufffd*(?:\0{0,3}[ -~]\0{3}){2}", text):
        return "the file is UTF-16 without a byte order mark, or UTF-32", SAVE_AS_UTF8
    if not text[offset:].strip("\0"):
        return "the file ends in NUL bytes, as after a crash during a write", "delete them, and check what is missing"
    if "\0" in text or len(re.findall(FORBIDDEN, text[:1000])) > 30:
        return "this is binary data, not a manifest", ""
    if offset == source.undecodable:
        guess = "; it looks like Latin-1 or Windows-1252" if source.encoding == "utf-8" else ""
        return f"this is not valid {source.encoding.upper()}{guess}", SAVE_AS_UTF8
    if text[offset] == "\x1b":
        return "the file holds terminal escape codes, as coloured output does", "delete them"
    return f"the control character U+{ord(text[offset]):04X} is not allowed, even in a comment", "delete it"


def explain_malformed(source: Source, malformed: "Malformed") -> Finding:
    return next(_explanations(source, malformed))


def _explanations(source: Source, malformed: "Malformed") -> Iterator[Finding]:
    if "depth" in malformed.problem:
        yield too_deep(source.place(malformed.offset))
    for pattern, rule, message, fix in DEBRIS:
        if match := re.search(pattern, source.text, re.MULTILINE):
            yield rejection(rule, message, fix=fix, place=source.place(*match.span()))
    unknown = (f"this is not valid YAML: {malformed.problem}", "", False)
    message, fix, at_start = next((v for k, v in COMPLAINTS.items() if malformed.problem.startswith(k)), unknown)
    place = source.place(malformed.opened if at_start else malformed.offset)
    # A key that lost its colon or its space only fails on the line after it.
    late = malformed.problem.startswith("mapping values") and place.line > 1
    for line in (place.line, place.line - 1) if late else (place.line,):
        yield from _slips(source, line)
    yield rejection(
        "yaml-syntax", message.replace("{opened}", str(source.place(malformed.opened).line)), fix=fix, place=place
    )


def _slips(source: Source, line: int) -> Iterator[Finding]:
    start, _ = source.line_span(line)
    for pattern, rule, message, fix in SLIPS:
        if match := re.match(pattern, source.line(line)[:1000]):
            yield rejection(rule, message, fix=fix, place=source.place(start + match.start(1), start + match.end(1)))


def explain_bad_json(text: str, problem: str, offset: int) -> tuple[str, str, int]:
    """Turns an error of Python's JSON reader into a message, a fix and an offset."""
    if comma := re.compile(r",\s*[\]}]").match(text, max(len(text[: offset + 1].rstrip("]} \t\r\n")) - 1, 0)):
        return "JSON allows no comma before a closing bracket", "delete the comma", comma.start()
    if text.startswith(("//", "/*", "#"), offset):
        return "JSON allows no comments", "delete the comment", offset
    if text.startswith(("{{", "{%"), offset) or text.startswith(("{{", "{%"), max(offset - 1, 0)):
        return "this template marker was never filled in", "render the template first", offset
    if re.match(ODD_SPACE, text[offset : offset + 1]):
        return "this is a no-break or other Unicode space", "replace it with a plain space", offset
    if text.startswith(("NaN", "Infinity", "-Infinity"), offset):
        return "JSON has no NaN and no Infinity", "quote the value", offset
    if problem.startswith("Extra data"):
        return "text follows the end of the JSON object", "keep one pod in a file", offset
    if problem.startswith("Expecting property name"):
        message = "a file that starts with { is read as strict JSON, where keys need double quotes"
        return message, 'quote the key, or make the file YAML with a first line "---"', offset
    return f"this is not valid JSON: {problem[0].lower()}{problem[1:].removesuffix(' at')}", "", offset
