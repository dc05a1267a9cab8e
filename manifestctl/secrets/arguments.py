"""Finds the secrets in the value of a flag or a variable, in a command line and in a script."""

import re
from collections.abc import Collection
from functools import cache

from manifestctl.components.table import table_for
from manifestctl.pod.launch import PROGRAMS, SHELLS, WRAPPERS
from manifestctl.secrets.harmless import (
    ADDRESS,
    AMOUNT,
    BOOLEAN,
    HOST,
    PLACEHOLDER,
    Spellings,
    is_name,
    is_ordinary,
    is_path,
    is_url,
    looks_random,
    url_secrets,
)
from manifestctl.secrets.spans import Secret, Suspicion, whole

# Such a name does not decide that a value is hidden: it only narrows what counts as harmless.
SENSITIVE_NAME = re.compile(r"(?i)token|secret|pass|pwd|pin\b|key|credential|auth(?![a-z])|authorization$|discovery")
# Of the control plane's flags, only these take a secret. The others name a file that holds it.
SECRET_FLAG = re.compile(r"(?<!^auth-)token$|password$|secret$|^discovery(?:-user)?$")
PATH_NAME = re.compile(r"(?i)(?:file|path|dir|config)$")
AMOUNT_NAME = re.compile(
    r"(?i)(?:port|timeout|interval|period|duration|deadline|expiration|ttl|size|count|limit|seconds|qps|max|min)$"
)
ADDRESS_NAME = re.compile(r"(?i)(?:addr|address|listen|host|url|level)$")
# These hold names, whichever program reads them.
PLAIN_SETTING = re.compile(
    r"(?i)TZ|LANG|LC_ALL|GO(?:GC|MAXPROCS|MEMLIMIT|DEBUG|TRACEBACK)|NO_PROXY|(?:\w+[_-])?(?:interface|namespace|leasename|prefix|mode)"
    r"|log[_.-]?(?:level|format)"
)
IN_ANY_FLAG = re.compile(
    r"-?[0-9]{1,3}|v?[0-9]{1,2}(?:\.[0-9]{1,2}){1,2}|[0-9]{1,5}(?:m?s|[mh]|[KMG]i?B?)"
    r"|(?i:debug|info|warn|warning|error|yes|no|y|n|on|off|null|none)"
)
SHELL_VARIABLE = re.compile(r"\$(?:[A-Z_]{1,64}|[0-9@*?!$])")
LONG_FLAG = re.compile(r"--[A-Za-z][\w.-]{0,80}", re.ASCII)
# `-pVALUE` is a flag with its value to many programs, so only these count as names.
SHORT_FLAG = re.compile(r"-[A-Za-z]|-[euxl]{1,3}c?|-v[0-9]{1,2}|--?")
SCRIPT_FLAG = re.compile(r"-[euxl]{0,3}c")
DASHES = re.compile("[\u2010-\u2015\u2212]")
FLAG = re.compile(r"(?s)([-\u2010-\u2015\u2212][^\s=]*?)(?:=|:?\s+=?|:?$)(.*)")
ASSIGNMENT = re.compile(r"(?s)([A-Za-z_][\w.-]{0,80})(?:=|: )([^=].*)")
SHELL_WORD = re.compile(r"""(?:\{\{[^{}\n]{0,80}\}\}|"[^"\n]*"|'[^'\n]*'|\S)+""")
LIST_ITEM = re.compile(r"""[^\s,;#"'\u2018-\u201e]+""")
OPERATORS = ("\\", "&", "&&", "|", "||", ";", ">", ">>")
COMMON_WORDS = frozenset(
    """trap exit TERM INT sleep wait set echo cat test true false if then else fi while until for in do done export cd
    curl wget grep kill mkdir rm cp mv ls touch chmod chown sudo tee etcdctl kubectl 2>&1 >&2
    EOF HEAD ```yaml %YAML""".split()  # noqa: SIM905
).union(PROGRAMS, SHELLS, WRAPPERS)
# Pasting from a terminal can leave these in a name, and the operator needs to see that.
TERMINAL_ESCAPE = re.compile(r"\x1b\[[0-9;]{0,10}[A-Za-z~]")
QUOTES = "\"'\u2018\u2019\u201c\u201d\u201e \t\r\n\xa0\u200b"


@cache
def _control_plane_flags() -> Spellings:
    return Spellings((name for program in PROGRAMS for name in table_for(program, None).all_names("flags")), 8)


def _control_plane_flag(name: str) -> str:
    """Returns the flag that a flag's name or one of etcd's variables stands for, or an empty string."""
    name = name.removeprefix("ETCD_").lower() if name.startswith("ETCD_") else name
    flag = _control_plane_flags().meant_by(name.replace("_", "-"))
    return "" if SECRET_FLAG.search(name) and not SECRET_FLAG.search(flag) else flag


def unquoted(text: str, at: int, quotes: str = QUOTES) -> tuple[str, int]:
    """Returns a text without the quotes and the space around it, and its offset."""
    return text.strip(quotes), at + len(text) - len(text.lstrip(quotes))


def value_secrets(name: str, value: str, at: int = 0) -> list[Secret]:
    """Judges the value of a flag or a variable. `name` has no dashes in front."""
    value, at = unquoted(value, at)
    if BOOLEAN.fullmatch(value) or SHELL_VARIABLE.fullmatch(value) or not PLACEHOLDER.sub("", value):
        return []
    value = PLACEHOLDER.sub(lambda placeholder: "x" * len(placeholder[0]), value)
    flag = _control_plane_flag(name)
    is_sensitive = bool(SECRET_FLAG.search(flag) if flag else SENSITIVE_NAME.search(name))
    if _has_harmless_form(name, value, is_sensitive):
        return []
    if is_sensitive:
        return whole(value, at, Suspicion.CREDENTIAL)
    if (flag or PLAIN_SETTING.fullmatch(name)) and (found := _list_secrets(value, at)) is not None:
        return found
    return url_secrets(value, at) if is_url(value) and len(value.split()) == 1 else whole(value, at)


def _has_harmless_form(name: str, value: str, is_sensitive: bool) -> bool:
    if is_path(value) or (AMOUNT_NAME.search(name) and AMOUNT.fullmatch(value)):
        return True
    if PATH_NAME.search(name) and value.startswith("/"):
        return is_name(value)
    return not is_sensitive and bool(IN_ANY_FLAG.fullmatch(value) or ADDRESS.fullmatch(value))


def _list_secrets(value: str, at: int) -> list[Secret] | None:
    """Judges a list of `VALUE` or `KEY=VALUE`, with names, addresses and URLs. Returns None for anything else."""
    # A further flag in the same item is a common slip.
    end = further.start() if (further := re.search(r"\s-", value)) else len(value)
    if re.search("[\"']", value[end:]):
        return None
    found = script_secrets(value[end:], at + end)
    for item in LIST_ITEM.finditer(value, 0, end):
        key, _, text = ("", "", item[0]) if is_url(item[0]) or "=" not in item[0] else item[0].partition("=")
        if not is_name(key) or (SENSITIVE_NAME.search(key) and not (IN_ANY_FLAG.fullmatch(text) or _is_plain(text))):
            return None
        if is_url(text):
            found += url_secrets(text, at + item.end() - len(text), has_public_path=True)
        elif not (is_name(text) or (HOST.fullmatch(text) and not looks_random(text)) or AMOUNT.fullmatch(text)):
            return None
    return found


def _is_plain(text: str) -> bool:
    return bool(BOOLEAN.fullmatch(text)) or is_path(text)


def flag_name_secrets(flag: str, at: int = 0) -> list[Secret]:
    name = DASHES.sub("-", TERMINAL_ESCAPE.sub("", flag)).strip(QUOTES)
    bare = name.lstrip("-")
    if SHORT_FLAG.fullmatch(name) or IN_ANY_FLAG.fullmatch(name) or bare in _control_plane_flags().names:
        return []
    is_telling = any(pattern.search(bare) for pattern in (PATH_NAME, AMOUNT_NAME, ADDRESS_NAME))
    is_long = is_telling or name.startswith("--") or DASHES.match(flag)
    if is_long and LONG_FLAG.fullmatch(f"--{PLACEHOLDER.sub('x', bare)}") and not looks_random(name):
        return []
    # A message names the letter and the value together, and a log the value alone.
    return whole(flag[1:], at + 1, Suspicion.WORD) + whole(flag[2:], at + 2)


def argument_secrets(text: str, at: int = 0, previous: str = "", is_program: bool = False) -> list[Secret]:
    """Judges one item of a command line. `previous` is the item before it."""
    bare, start = unquoted(text, at)
    is_phrase = len(bare.split(None, 1)) > 1
    if SCRIPT_FLAG.fullmatch(previous) and (is_phrase or bare in COMMON_WORDS):
        return script_secrets(text, at, starts_with_program=True)
    if is_phrase and not FLAG.fullmatch(bare) and not _takes_value(previous) and not ASSIGNMENT.fullmatch(bare):
        return script_secrets(text, at, starts_with_program=is_program)
    return word_secrets(bare, start, previous, is_program)


def script_secrets(
    text: str, at: int = 0, previous: str = "", starts_with_program: bool = False, programs: Collection[str] = ()
) -> list[Secret]:
    """Judges text that a shell splits into words. `previous` is the word before it."""
    found: list[Secret] = []
    for match in SHELL_WORD.finditer(text):
        word, start = unquoted(match[0], at + match.start(), QUOTES + ",;")
        if SCRIPT_FLAG.fullmatch(previous) and len(word.split(None, 1)) > 1 and match[0][0] in QUOTES:
            found += script_secrets(word, start, starts_with_program=True)
        elif word not in OPERATORS:
            found += word_secrets(word, start, previous, starts_with_program or word in programs)
        # A line continuation does not part a flag from its value.
        previous = previous if word == "\\" else "" if match[0].endswith(";") else word
        starts_with_program = False
    return found


def _takes_value(word: str) -> bool:
    return (flag := FLAG.fullmatch(word)) is not None and flag[1] == word and word != "--"


def word_secrets(word: str, at: int = 0, previous: str = "", is_program: bool = False) -> list[Secret]:
    """Judges a flag with any value, the value of the flag `previous`, an assignment, or a word that stands alone."""
    is_value = _takes_value(previous)
    if (flag := FLAG.fullmatch(word)) and not (is_value and flag_name_secrets(flag[1])):
        if in_name := flag_name_secrets(flag[1], at):
            return in_name + whole(word[1:], at + 1, Suspicion.WORD)
        name = DASHES.sub("-", flag[1]).lstrip("-")
        # The dash of a list's item, folded into the item above, is no flag.
        return value_secrets(name, flag[2], at + flag.start(2)) if name else script_secrets(flag[2], at + flag.start(2))
    if is_value:
        return value_secrets(previous.lstrip("-"), word, at)
    if is_url(word):
        return value_secrets("", word, at)
    if (pair := ASSIGNMENT.fullmatch(word)) and _is_setting(pair[1]):
        return value_secrets(pair[1], pair[2], at + pair.start(2))
    if (is_program and is_name(word)) or (previous in ("sleep", "exit") and AMOUNT.fullmatch(word)):
        return []
    return [] if _is_common(word) else whole(word, at, Suspicion.WORD)


def _is_setting(name: str) -> bool:
    """Tells a variable's or a flag's name from the first half of a password that holds an equals sign."""
    return bool(_control_plane_flag(name)) or (is_ordinary(name) and (name.isupper() or bool(re.search("[_.-]", name))))


def _is_common(word: str) -> bool:
    if word in COMMON_WORDS or word in _control_plane_flags().names or is_path(re.sub(r"^[12]?>+", "", word)):
        return True
    if any(form.fullmatch(word) for form in (IN_ANY_FLAG, ADDRESS, SHELL_VARIABLE)):
        return True
    return (len(word) <= 8 and not re.search(r"\w", word)) or not PLACEHOLDER.sub("", word)
