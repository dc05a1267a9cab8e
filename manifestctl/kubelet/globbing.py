"""A rescan lists the directory with Go's glob and does not escape its path, so `*?[\\` in that path are wildcards."""

import re

CLASS_CHARACTER = r"(?:\\.|[^\\\]-])"
CLASS_RANGE = rf"({CLASS_CHARACTER})(?:-({CLASS_CHARACTER}))?"
TOKEN = rf"\[(?P<negated>\^|(?!\^))(?P<ranges>(?:{CLASS_RANGE})+)\]|\\.|[^\\\[]"


def has_wildcard(path: str) -> bool:
    return any(character in path for character in "*?[\\")


def name_pattern(step: str) -> re.Pattern[str] | None:
    """Compiles one component of a path as Go's glob does. Returns None where Go finds it malformed."""
    parts, at = [], 0
    while at < len(step):
        token = re.compile(TOKEN, re.DOTALL).match(step, at)
        if token is None:
            return None
        parts.append(_translate(token))
        at = token.end()
    return re.compile("".join(parts), re.DOTALL)


def _translate(token: re.Match[str]) -> str:
    if token["ranges"] is None:
        return {"*": ".*", "?": "."}.get(token[0]) or re.escape(token[0][-1])
    ranges = [(low[-1], (high or low)[-1]) for low, high in re.findall(CLASS_RANGE, token["ranges"], re.DOTALL)]
    members = "".join(f"{re.escape(low)}-{re.escape(high)}" for low, high in ranges if low <= high)
    if not members:
        return "." if token["negated"] else "(?!)"
    return f"[{token['negated']}{members}]"
