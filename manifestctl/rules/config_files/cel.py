"""Finds slips in a CEL expression: in quotes, brackets, operators and variables. Types are not checked."""

import re
from collections.abc import Sequence

TOKEN = (
    r"(?s)(?P<skip>\s+|//[^\n]*)"
    r"""|(?P<value>[bB]?[rR](?P<raw>'''|\"\"\"|'|").*?(?P=raw)"""
    r"""|[bB]?(?P<quote>'''|\"\"\"|'|")(?:\\.|[^\\])*?(?P=quote)|`[^`]*`|(?!in\b)\w+)"""
    r"|(?P<operator>in\b|&&|\|\||[=!<>]=|[-+*/%<>?:.,!])|(?P<open>[(\[{])|(?P<close>[)\]}])|."
)
CLOSERS = {"(": ")", "[": "]", "{": "}"}
# The fields of each variable. A token may have any claim.
FIELDS = {
    "claims": (),
    "user": ("username", "uid", "groups", "extra"),
    "request": ("user", "uid", "groups", "extra", "resourceAttributes", "nonResourceAttributes"),
}
# Constants, types and the packages of types.
BUILT_IN = (
    *("true", "false", "null", "bool", "bytes", "double", "dyn", "int", "uint", "list", "map", "string", "type"),
    *("null_type", "optional_type", "google", "kubernetes", "net"),
)


def expression_fault(variable: str, is_condition: bool, text: str) -> str | None:
    """Says what is wrong with an expression that may read only `variable`, or returns None."""
    words, closers, last = [], [], "operator"
    for token in re.finditer(TOKEN, text):
        kind, where = token.lastgroup, f"at character {token.start() + 1}"
        if kind is None:
            return f"the quote {where} is not closed" if token[0] in "'\"" else f"the sign {where} is no operator"
        if kind == "open":
            closers.append(CLOSERS[token[0]])
        elif kind == "close" and (not closers or closers.pop() != token[0]):
            return f"the bracket {where} closes nothing"
        elif kind == "value" and last in ("value", "close"):
            return f"an operator is missing {where}"
        if kind != "skip":
            last = kind
            words.append(token[0])
    if closers:
        return f'a "{closers[-1]}" is missing'
    if last == "operator":
        return "a value is missing at its end"
    # To the compiler, no field by itself is true or false.
    if is_condition and len(words) == 3 and words[:2] == [variable, "."]:
        return "it is a value, and needs a comparison such as == true"
    return _unknown_name(variable, ["", *words, "", "", ""])


def _unknown_name(variable: str, words: Sequence[str]) -> str | None:
    # A macro such as all(x, ...) brings in variables of its own.
    own = {word for at, word in enumerate(words[:-1]) if words[at - 1] in ("(", ",") and words[at + 1] == ","}
    for at, word in enumerate(words):
        if not word.isidentifier() or word in own or word in ("in", *BUILT_IN) or words[at - 1] in (".", "?"):
            continue
        after, field, then = words[at + 1 : at + 4]
        if after == "(" or (after, then) == (".", "("):
            continue
        if word != variable:
            return f"it can read only the variable {variable}"
        if after == "." and field.isidentifier() and FIELDS[variable] and field not in FIELDS[variable]:
            return f"{variable} has only the fields {', '.join(FIELDS[variable])}"
    return None
