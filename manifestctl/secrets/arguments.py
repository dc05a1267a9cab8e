"""Decides what may be shown of a flag, and of a command line or a script."""

import re
from collections.abc import Collection
from functools import lru_cache

from manifestctl.components.table import table_for
from manifestctl.findings import Json
from manifestctl.pod.containers import containers_of
from manifestctl.pod.launch import PROGRAMS, SHELLS, WRAPPERS
from manifestctl.secrets.harmless import ADDRESS, HIDDEN, is_name, is_url, looks_random, shown_url

# Such a name does not decide that a value is hidden: it only narrows what counts as harmless.
SENSITIVE_NAME = re.compile(r"(?i)token|secret|pass|pwd|pin\b|key|credential|auth\b|discovery(?!-srv)")
PATH_NAME = re.compile(r"(?i)(?:file|path|dir|config)$")
AMOUNT_NAME = re.compile(r"(?i)(?:port|timeout|interval|period|duration|expiration|ttl|size|count|limit|seconds|qps)$")
ADDRESS_NAME = re.compile(r"(?i)(?:addr|address|listen|host|url|level)$")
BOOLEAN = re.compile(r"(?i)true|false|")
AMOUNT = re.compile(r"(?:[0-9.]{1,12}(?:[nmu]?s|[mh]|[KMG]i?B?)?){1,3}")
FILE = re.compile(r"/[\w./-]+\.(?:key|pem|crt|pub|conf|ya?ml|json|csv|sock|log)")
VARIABLE = re.compile(r"\$\(\w{1,64}\)|\$\{\w{1,64}\}")
IN_ANY_FLAG = re.compile(r"[0-9]{1,2}|debug|info|warn|warning|error")
LONG_FLAG = re.compile(r"--[A-Za-z][\w.-]{0,80}", re.ASCII)
# `-pVALUE` is a flag with its value to many programs, so only these count as names.
SHORT_FLAG = re.compile(r"-[A-Za-z]|-[euxl]{1,3}c?|--?")
SCRIPT_FLAG = re.compile(r"-[euxl]{0,3}c")
COMMON_WORDS = frozenset(
    """trap exit TERM INT sleep wait set echo cat test true false if then else fi while until for do done export cd
    curl wget grep kill mkdir rm etcdctl & && | || ; \\ > >> 2>&1""".split()  # noqa: SIM905
).union(PROGRAMS, SHELLS, WRAPPERS)
# Pasting from a terminal can leave these in a name, and the operator needs to see that.
TERMINAL_ESCAPE = re.compile(r"\x1b\[[0-9;]{0,10}[A-Za-z~]")
QUOTING = "\"',;[]"


def programs_in(pod: Json) -> set[str]:
    """Returns the first word of each container's command, which names a program."""
    commands = [container.get("command") for _, container in containers_of(pod)] if "spec" in pod else []
    return {command[0] for command in commands if command and is_name(command[0])}


def shown_flag_name(flag: str) -> str:
    written, *rest = flag.split(None, 1) or [""]
    name = TERMINAL_ESCAPE.sub("", written)
    bare = name.lstrip("-")
    is_telling = any(pattern.search(bare) for pattern in (PATH_NAME, AMOUNT_NAME, ADDRESS_NAME))
    is_known = SHORT_FLAG.fullmatch(name) or _is_control_plane_flag(bare)
    if not is_known and (looks_random(name) or not LONG_FLAG.fullmatch(f"--{bare}" if is_telling else name)):
        written = f"-{HIDDEN}"
    # `--token abc` written as one item makes the value a part of the flag's name.
    return f"{written} {HIDDEN}" if rest else written


def shown_flag_value(flag: str, value: str) -> str:
    name = flag.lstrip("-")
    if SCRIPT_FLAG.fullmatch(flag) and len(value.split()) > 1:
        return shown_words(value, ())
    if " " in name:
        return HIDDEN
    if _has_harmless_form(name, value):
        return value
    if SENSITIVE_NAME.search(name):
        return HIDDEN
    # Commas part a list's items, unless a password may hold them.
    if _is_control_plane_flag(name) and "@" not in value:
        items = value.split(",")
        if all(map(_is_plain_item, items)):
            return value
    return shown_url(value) if is_url(value) else HIDDEN


def _has_harmless_form(name: str, value: str) -> bool:
    if BOOLEAN.fullmatch(value) or VARIABLE.fullmatch(value):
        return True
    if AMOUNT_NAME.search(name) and AMOUNT.fullmatch(value):
        return True
    if FILE.fullmatch(value) or (PATH_NAME.search(name) and value.startswith("/")):
        return is_name(value)
    return not SENSITIVE_NAME.search(name) and bool(IN_ANY_FLAG.fullmatch(value) or ADDRESS.fullmatch(value))


def _is_plain_item(item: str) -> bool:
    """Tells whether one item in a control-plane flag is `VALUE` or `KEY=VALUE`, with names, addresses or bare URLs."""
    key, _, value = ("", "", item) if is_url(item) or "=" not in item else item.partition("=")
    if not is_name(key) or (key and not value):
        return False
    if BOOLEAN.fullmatch(value):
        return True
    if SENSITIVE_NAME.search(key):
        return False
    return shown_url(value) == value if is_url(value) else is_name(value)


@lru_cache(maxsize=1024)
def _is_control_plane_flag(name: str) -> bool:
    return any(table_for(program, None).ever_had("flags", name) for program in PROGRAMS)


def shown_words(text: str, programs: Collection[str], previous: str = "") -> str:
    """Returns a command line with one mark for each stretch that is hidden. `previous` is the word before it."""
    shown: list[str] = []
    for word in text.split():
        bare = word.strip(QUOTING)
        visible = _shown_word(bare, previous, programs)
        if visible != HIDDEN:
            shown.append(word.replace(bare, visible))
        elif not shown or not shown[-1].endswith(HIDDEN):
            shown.append(HIDDEN)
        # A line continuation does not part a flag from its value.
        previous = previous if bare == "\\" else bare
    return " ".join(shown)


def _shown_word(word: str, previous: str, programs: Collection[str]) -> str:
    if word.startswith("-"):
        flag, equals, value = word.partition("=")
        return shown_flag_name(flag) + (f"={shown_flag_value(flag, value)}" if equals else "")
    is_value = previous.startswith("-") and "=" not in previous and not SCRIPT_FLAG.fullmatch(previous)
    if is_value and word not in ("\\", "&", "&&", "|", "||"):
        return shown_flag_value(previous, word)
    folder, _, program = word.rpartition("/")
    if (
        word in programs
        or not word
        or (program in COMMON_WORDS and folder in ("", "/bin", "/usr/bin", "/usr/local/bin"))
    ):
        return word
    if previous in ("sleep", "exit") and AMOUNT.fullmatch(word):
        return word
    return shown_url(word) if is_url(word) else HIDDEN
