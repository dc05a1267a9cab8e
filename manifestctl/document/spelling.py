"""Writes new values the way the file writes its own, so that Go reads them back as they were meant."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from manifestctl.document import scalars
from manifestctl.document.layout import Node
from manifestctl.document.lines import column, indentation, skip_filler, starts_line

# Characters that mean something at the start or in the middle of an unquoted value.
SYNTAX = r"^[\s?:,\[\]{}#&*!|>'\"%@`]|^-(?: |$)|: | #|[: ]$"
SYNTAX_IN_BRACKETS = r"[,\[\]{}?]"
# Text to Go, but a date, a base-60 number or an operator to the other YAML readers that will see the file.
DISPUTED = r"\d{4}-\d\d?-\d\d?(?:[Tt ].*)?|[-+]?\d[\d_]*(?::[0-5]?\d)+(?:\.[\d_]*)?|=|<<"


class Formatting(NamedTuple):
    """How a file is written. `step` indents a mapping under its key, and `dash_step` a list."""

    step: str = "  "
    dash_step: str = ""
    dash: str = "- "
    colon: str = ": "
    key_quote: str = ""
    quote: str = ""

    @property
    def comma(self) -> str:
        return ", " if self.colon.endswith(" ") else ","

    def among(self, siblings: Iterable[Node]) -> "Formatting":
        """Quotes as most of the neighbouring scalars do. JSON, where keys are quoted, has no choice."""
        quotes = Counter(quote_of(node) for node in siblings if node.kind == "scalar")
        return self._replace(quote=quotes.most_common(1)[0][0]) if quotes and not self.key_quote else self


def quote_of(node: Node) -> str:
    return node.style if node.style in ("'", '"') else ""


def formatting_of(text: str, root: Node) -> Formatting:
    """Takes each choice of formatting from its first example in the file."""
    seen: dict[str, str] = {}
    for _, node in root.walk():
        for key, value in node.pairs() if node.kind == "mapping" else ():
            seen = _shown_by(text, key, value) | seen
    first_key, first_value = root.children[:2]
    colon = text[first_key.end : first_value.start]
    if root.style and re.fullmatch(" *: *", colon):
        seen["colon"] = colon
    return Formatting(**seen, key_quote=quote_of(first_key), quote=quote_of(first_key))


def _shown_by(text: str, key: Node, value: Node) -> dict[str, str]:
    if not value.children:
        return {}
    first = value.children[0].start
    if value.style:
        step = indentation(text, first).removeprefix(indentation(text, key.start))
        return {"step": step} if step and starts_line(text, first) and starts_line(text, key.start) else {}
    start = skip_filler(text, value.start)
    step = " " * (column(text, start) - column(text, key.start))
    if value.kind == "mapping":
        return {"step": step}
    return {"dash_step": step, "dash": text[start:first] if re.fullmatch("- +", text[start:first]) else "- "}


def spell(value: scalars.Scalar, quote: str = "", in_brackets: bool = False) -> str:
    """Writes a scalar in the wanted quotes, or in double quotes where those cannot hold it."""
    if not isinstance(value, str):
        return json.dumps(value)
    if not quote and _can_stand_bare(value, in_brackets):
        return value
    if quote == "'" and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    # YAML has no surrogate pairs and JSON no \U, so characters past U+FFFF stay as they are.
    return "".join(
        character if character.isprintable() or character > "\uffff" else f"\\u{ord(character):04x}"
        for character in json.dumps(value, ensure_ascii=False)
    )


def _can_stand_bare(word: str, in_brackets: bool) -> bool:
    is_syntax = re.search(SYNTAX, word) or (in_brackets and re.search(SYNTAX_IN_BRACKETS, word))
    return word.isprintable() and not is_syntax and scalars.resolve(word) == word and not re.fullmatch(DISPUTED, word)


def block_lines(value: Any, formatting: Formatting) -> list[str]:
    if isinstance(value, dict) and value:
        return [line for key, member in value.items() for line in _block_pair(key, member, formatting)]
    if isinstance(value, list) and value:
        return [line for member in value for line in block_item(block_lines(member, formatting), formatting)]
    return [json.dumps(value) if isinstance(value, dict | list) else spell(value, formatting.quote)]


def block_item(lines: list[str], formatting: Formatting) -> list[str]:
    return [formatting.dash + lines[0], *(" " * len(formatting.dash) + line for line in lines[1:])]


def lines_under_key(value: Any, formatting: Formatting) -> list[str]:
    step = formatting.dash_step if isinstance(value, list) else formatting.step
    return [step + line for line in block_lines(value, formatting)]


def _block_pair(key: str, value: Any, formatting: Formatting) -> list[str]:
    name = spell(key, formatting.key_quote)
    if isinstance(value, dict | list) and value:
        return [f"{name}:", *lines_under_key(value, formatting)]
    return [f"{name}: {block_lines(value, formatting)[0]}"]


def flow_text(value: Any, formatting: Formatting, margin: str = "") -> str:
    """Writes a value in brackets: on one line, or one for each member if `margin` (break and indent) is given."""
    if not isinstance(value, dict | list):
        return spell(value, formatting.quote, in_brackets=True)
    inner = margin + formatting.step if margin and value else ""
    if isinstance(value, dict):
        brackets, members = "{}", [flow_pair(key, member, formatting, inner) for key, member in value.items()]
    else:
        brackets, members = "[]", [flow_text(member, formatting, inner) for member in value]
    body = inner + f",{inner}".join(members) + margin if inner else formatting.comma.join(members)
    return brackets[0] + body + brackets[1]


def flow_pair(key: str, value: Any, formatting: Formatting, margin: str = "") -> str:
    return spell(key, formatting.key_quote, in_brackets=True) + formatting.colon + flow_text(value, formatting, margin)
