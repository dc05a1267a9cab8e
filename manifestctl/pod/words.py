"""Works out the arguments that a container's process receives, as far as the manifest tells."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from manifestctl.findings import FieldPath, Json

# Besides the kubelet's own variables, those of templates that are yet to be rendered.
MARKERS = ("$(", "${", "{{", "{%", "<%")

# A longer value is left unknown, so that a small file cannot swell without bound.
LONGEST_VARIABLE = 256
# Three times as fast as calling a NamedTuple's class, where one is made for every argument.
build_tuple = tuple.__new__


class Word(NamedTuple):
    """One argument. `known` is false where `text` holds something that is filled in later, such as a variable."""

    text: str
    field: FieldPath
    known: bool = True


def container_words(field: FieldPath, container: Json) -> list[Word]:
    """Returns `command` and `args`, with each `$(VAR)` that has a literal value filled in as the kubelet does."""
    words: list[Word] = []
    for key in ("command", "args"):
        texts = container.get(key, ())
        whole, parent = "".join(texts), (*field, key)
        if "$" in whole or "{" in whole or "<" in whole:
            variables = _variables(container)
            words += [_expanded(text, (*parent, index), variables) for index, text in enumerate(texts)]
        else:
            words += [build_tuple(Word, (text, parent + (index,), True)) for index, text in enumerate(texts)]
    return words


def expanded_variables(field: FieldPath, container: Json) -> dict[str, Word]:
    """Returns the value of each of the container's variables. One from `valueFrom` is unknown."""
    variables = _variables(container)
    return {
        entry.get("name", ""): Word("", (*field, "env", index), known=False)
        if "valueFrom" in entry
        else _expanded(entry.get("value", ""), (*field, "env", index, "value"), variables)
        for index, entry in enumerate(container.get("env", ()))
    }


def _variables(container: Json) -> dict[str, str]:
    entries = {entry.get("name", ""): entry for entry in container.get("env", ())}
    values = {name: entry.get("value", "") for name, entry in entries.items() if "valueFrom" not in entry}
    return {name: value for name, value in values.items() if len(value) <= LONGEST_VARIABLE}


def _expanded(text: str, field: FieldPath, variables: dict[str, str]) -> Word:
    def fill(match: re.Match[str]) -> str:
        return variables.get(match[1], match[0]) if match[1] else "$"

    filled = re.sub(r"\$(?:\$|\(([^()]{1,253})\))", fill, text)
    return Word(filled, field, not any(marker in filled for marker in MARKERS))


SHELL_TOKEN = r"""(?sx)
    (?P<skip> [ \t]+ | \\\n | \#[^\n]* )
  | (?P<redirect> [0-9]*(?:&>>?|[<>]&|>>|[<>])[ \t]* )
  | (?P<end> [;&|()\n] )
  | (?P<word> (?: '[^']*' | "(?:[^"\\]|\\.)*" | \\. | \$\([^()]*\) | `[^`]*` | [^ \t\n;&|()<>'"\\`] )+ )
  | (?P<broken> . )
"""
QUOTED = r"""(?s)'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)"""


def script_commands(script: Word) -> Iterator[list[Word]]:
    """Splits a shell script into simple commands. It stops at a here-document or an open quote."""
    command: list[Word] = []
    is_target = False
    for token in re.finditer(SHELL_TOKEN, script.text):
        kind = token.lastgroup
        if kind == "broken" or (kind == "redirect" and is_target):
            return
        if kind == "word" and not is_target:
            command.append(_unquoted(token[0], script.field))
        elif kind == "end" and command:
            if token[0] == "(":
                # A nested substitution: the rest of this command is out of reach.
                command.append(Word("$", script.field, known=False))
            yield command
            command = []
        is_target = kind == "redirect"
    if command:
        yield command


def _unquoted(text: str, field: FieldPath) -> Word:
    def content(match: re.Match[str]) -> str:
        if match[2] is not None:
            return re.sub(r'\\(["\\$`])|\\\n', r"\1", match[2])
        return match[1] if match[1] is not None else match[3].strip("\n")

    return Word(re.sub(QUOTED, content, text), field, not any(marker in text for marker in ("$", "`", *MARKERS)))
