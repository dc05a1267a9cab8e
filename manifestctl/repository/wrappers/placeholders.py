"""Makes a template readable as YAML, without moving any character."""

import re
from typing import Any

PLACEHOLDER = re.compile(
    r"""(?x) (?=[{<$%@_\#A-Z]) (?:
      \{\{ (?: (?!\{\{|\}\}) [\s\S] ){0,2000} \}\}                  # Go, Jinja
    | \{% (?: (?!\{%|%\}) [\s\S] ){0,2000} %\}  |  \{\#\s [^{}]{0,2000} \#\}
    | <% (?: (?!<%|%>) . ){0,2000} %>                               # ERB
    | [$%]\{ (?: [^{}\n] | \{ [^{}\n]* \} )+ \}                     # envsubst, Terraform
    | \$ (?!patch|setElementOrder|retainKeys|deleteFrom) [A-Za-z_]\w{2,}  # not the directives of a merge
    | \{ [A-Z]\w{1,80} \}
    | @[A-Z]\w{1,80}@  |  __[A-Z]\w{0,80}__  |  <[A-Za-z][\w-]{1,80}>  # sed, and the reader
    | \#@ (?<=[:-]\ \#@) \ .+                                       # ytt
    | (?<=[a-z]=) (?!TLS_) [A-Z]+ (?:_[A-Z0-9]+){1,10} (?=\r?$)
    )""",
    re.MULTILINE,
)
# Each distinct placeholder is spelt with a private-use character of its own.
FIRST_CODE, CODES = 0x100000, 0xFFFE
CODE = "[\U00100000-\U0010fffd]"
MASK = re.compile(rf"\$\(({CODE})\1*\)?|({CODE})\2*")
STATEMENT = re.compile(rf"(?m)^(?:[ \t]*(?:\$\({CODE}+\)|{CODE}{{1,3}}(?!{CODE})))+[ \t]*(?=\r?$)")
# The rules take the kubelet's own form of a variable for a value that cannot be known.
UNKNOWN = "$(unknown)"


class Placeholders:
    """The placeholders of one file."""

    def __init__(self) -> None:
        self._codes: dict[str, str] = {}
        self._originals: dict[str, str] = {}

    def mask(self, text: str) -> tuple[str, list[int]]:
        """Returns a text of the same length, and the offsets of the lines that were only a statement, such as an `if`.

        Statements become empty lines, so every branch is kept and each loop runs once.
        """
        masked, count = PLACEHOLDER.subn(lambda match: re.sub(r"\S(?:.*\S)?", self._mask_line, match[0]), text)
        if not count:
            return text, []
        statements = [match.start() for match in STATEMENT.finditer(masked)]
        # Spaces would set the indentation of a block scalar that starts with such a line.
        return STATEMENT.sub(lambda match: "\n" * len(match[0]), masked), statements

    def _mask_line(self, match: re.Match[str]) -> str:
        original = match[0]
        code = self._codes.setdefault(original, chr(FIRST_CODE + len(self._codes) % CODES))
        self._originals[code] = original
        if len(original) < len("$(x)"):
            return code * len(original)
        return f"$({code * (len(original) - len('$()'))})"

    def unmask(self, text: str) -> str:
        return MASK.sub(lambda match: self._originals.get(match[1] or match[2], match[0]), text)

    def unmask_all(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.unmask(key): self.unmask_all(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(self.unmask_all, value))
        return self.unmask(value) if isinstance(value, str) else value


def is_unknown(value: object) -> bool:
    """Whether `value` is text with a masked placeholder in it."""
    return isinstance(value, str) and (UNKNOWN in value or MASK.search(value) is not None)
