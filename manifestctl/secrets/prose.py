"""Finds secrets in messages and logs: those that are known from a file, and those that their setting gives away."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from manifestctl.secrets import HIDDEN
from manifestctl.secrets.arguments import script_secrets, value_secrets
from manifestctl.secrets.harmless import BOOLEAN, WORD, is_ordinary
from manifestctl.secrets.spans import Secret, Suspicion, joined, masked, whole

# A secret is looked up by its first letters, in pieces of a bounded length, so that the time stays linear.
HEAD, LONGEST_PIECE = 4, 64
# From this length, a word of letters and digits is no chance match, even inside another word or cut short.
UNMISTAKABLE = 10
# A variable may well hold one of these, and our own sentences must not lose them for that.
OWN_WORDS = frozenset(
    """container containers kubelet kubernetes manifest manifests default warning failed healthy unhealthy running
    starting started stopped pending unknown refused installed unchanged accepted rejected ignored disabled enabled
    missing restart revision rollback server cluster runtime config volume version change changed directory""".split()  # noqa: SIM905
)
MARK = re.compile(r"<hidden(?: [0-9]+)?>")
QUOTATION = re.compile(r'".*"')
# After one of these a message goes on with text from a file.
OPENERS = tuple("\"'=&*\u2018\u201c")
SHORT_VALUE = re.compile(r"""(?<=["'=])\w{1,3}(?![\w./-])""")
CREDENTIAL_NAME = r"(?:password|passwd|passphrase|secret|token|(?:secret|access|api|private)[_-]?key)"
SIGNS = re.compile(r"(?i)pass|secret|token|key|://|bearer|basic|Value:|Command:|Args:")
URL_LOGIN = re.compile(r"""(?<=://)(?:[a-z]{0,8}:)?([^\s/"'<@]{1,500}(?:@[^\s/"'<@]{1,500}){0,5})@""")
SETTING = re.compile(rf"""(?i){CREDENTIAL_NAME}=(?!(?-i:[A-Z]+)\b)(\\?"[^"]{{0,500}}"|[^\s"'\\]+)""")
AUTHORIZATION = re.compile(r"\b(?:Bearer|Basic) ([\w.+/=~-]{8,})")
# The kubelet logs a container that it cannot start as Go prints it.
GO_VARIABLE = re.compile(r"\{Name:([^,{}]{0,200}),Value:(.{0,2000}?),(?:ValueFrom:|\})")
GO_COMMAND = re.compile(r"\b(Command|Args):\[(.{0,20000}?)\],(?:Args:|WorkingDir:|\})")


class KnownSecrets:
    """The secrets of some files, in the forms in which a message or a log may quote them.

    A piece that could be a word of our own sentences counts only where it is quoted.
    """

    def __init__(self) -> None:
        self.shown_words: set[str] = set()
        self._counts_anywhere: dict[str, bool] = {}
        self._lengths: dict[str, set[int]] = {}
        self._sorted: list[str] = []

    def add_manifest(self, text: str, secrets: Sequence[Secret], comments: Iterable[tuple[int, int]] = ()) -> None:
        unshown = [*secrets, *(Secret(*comment) for comment in comments)]
        self.add_shown(masked(text, unshown, lambda _: " "))
        for start, end, suspicion in secrets:
            self.add(text[start:end], suspicion)

    def add_host_file(self, text: str, secrets: Sequence[Secret]) -> None:
        """Takes only what is surely a secret, since all of a file in an unknown format is hidden."""
        for start, end, suspicion in secrets:
            if suspicion is Suspicion.CREDENTIAL:
                self.add(text[start:end], suspicion)
            for word in re.findall(r"[\w.+/=-]+", text[start:end]):
                if any(len(part) >= UNMISTAKABLE and not is_ordinary(part) for part in WORD.findall(word)):
                    self.add(word, Suspicion.WORD)

    def add_shown(self, text: str) -> None:
        """Notes words that are shown anyway. To hide one elsewhere would only tell that it is also the secret."""
        self.shown_words.update(WORD.findall(text))

    def add(self, secret: str, suspicion: Suspicion) -> None:
        for form in _forms(secret):
            shortest = {Suspicion.CREDENTIAL: HEAD, Suspicion.VALUE: 6}.get(suspicion)
            if suspicion or len(form) >= HEAD:
                self._add_piece(form, shortest is not None and len(form) >= shortest and form not in OWN_WORDS)
            for part in {*form.split(), *form.split(","), *WORD.findall(form)}:
                if len(part) >= HEAD:
                    self._add_piece(part, False)

    def _add_piece(self, piece: str, counts_anywhere: bool) -> None:
        if BOOLEAN.fullmatch(piece) or not piece.strip():
            return
        counts_anywhere = counts_anywhere or (len(piece) >= 6 and not is_ordinary(piece))
        starts = (*range(0, len(piece) - LONGEST_PIECE, LONGEST_PIECE), max(len(piece) - LONGEST_PIECE, 0))
        for part in (piece[start : start + LONGEST_PIECE] for start in starts):
            self._counts_anywhere[part] = counts_anywhere or self._counts_anywhere.get(part, False)
            self._lengths.setdefault(part[:HEAD], set()).add(len(part))

    def found_in(self, text: str) -> Iterator[Secret]:
        """Yields each place where the text has a secret, whole or cut short."""
        heads = self._lengths
        if not heads:
            return
        yield from (Secret(*word.span()) for word in SHORT_VALUE.finditer(text) if word[0] in self._counts_anywhere)
        starts = [start for start in range(len(text) - HEAD + 1) if text[start : start + HEAD] in heads]
        quoted = bytearray(len(text) if starts else 0)
        for quotation in QUOTATION.finditer(text) if starts else ():
            quoted[quotation.start() : quotation.end()] = b"\1" * len(quotation[0])
        for start in starts:
            is_quoted = bool(quoted[start]) or text.endswith(OPENERS, 0, start)
            for end in (start + length for length in heads[text[start : start + HEAD]]):
                counts_anywhere = self._counts_anywhere.get(text[start:end]) if end <= len(text) else None
                if counts_anywhere is not None and (counts_anywhere or is_quoted):
                    yield from [Secret(start, end)] if _stands_apart(text, start, end, is_quoted) else []
            yield from self._cut_short(text, start)

    def _cut_short(self, text: str, start: int) -> Iterator[Secret]:
        if len(self._sorted) != len(self._counts_anywhere):
            self._sorted = sorted(self._counts_anywhere)
        window = text[start : start + LONGEST_PIECE]
        index = bisect_left(self._sorted, window)
        common = max((_common_start(window, piece) for piece in self._sorted[max(index - 1, 0) : index + 1]), key=len)
        if text.startswith("...", start + len(common)) or _is_unmistakable(common):
            yield Secret(start, start + len(common))


def _forms(secret: str) -> set[str]:
    """Returns a secret as it is written, as YAML reads it, and as a message may write that again."""
    read = {secret, secret.replace("''", "'")}
    if "\\" in secret:
        with suppress(ValueError):
            read.add(json.loads('"' + re.sub(r"\\x([0-9a-fA-F]{2})", r"\\u00\1", secret) + '"'))
    return {form for text in read for form in (text, text.lower(), json.dumps(text)[1:-1])}


def _common_start(one: str, other: str) -> str:
    return one[: next((index for index, letter in enumerate(one) if other[index : index + 1] != letter), len(one))]


def _is_unmistakable(text: str) -> bool:
    return any(len(word) >= UNMISTAKABLE and not is_ordinary(word) for word in WORD.findall(text))


def _stands_apart(text: str, start: int, end: int, is_quoted: bool) -> bool:
    """Tells that a match is not just a part of a longer word or, outside quotes, of a path or a name."""
    piece, before, after = text[start:end], text[max(start - 2, 0) : start], text[end : end + 1]
    if len(piece) == LONGEST_PIECE or _is_unmistakable(piece):
        return True
    is_escape = before[:1] == "\\"
    if (before[-1:].isalnum() and piece[0].isalnum() and not is_escape) or (after.isalnum() and piece[-1].isalnum()):
        return False
    return is_quoted or not is_ordinary(piece) or not {before[-1:], after} & {"/", "-", "_"}


def _given_away(text: str) -> Iterator[Secret]:
    """Yields what is a secret by its setting, whichever file it comes from."""
    if not SIGNS.search(text):
        return
    for pattern in (URL_LOGIN, AUTHORIZATION):
        for match in pattern.finditer(text):
            yield from whole(match[1], match.start(1)) if pattern is URL_LOGIN or not is_ordinary(match[1]) else ()
    for match in SETTING.finditer(text):
        yield from value_secrets("secret", match[1], match.start(1))
    for match in GO_VARIABLE.finditer(text):
        yield from value_secrets(match[1], match[2], match.start(2))
    for match in GO_COMMAND.finditer(text):
        yield from script_secrets(match[2], match.start(2), starts_with_program=match[1] == "Command")


def without_secrets(text: str, known: Sequence[KnownSecrets]) -> str:
    """Returns a message or a log's line with a mark for each secret. Marks that are there already stay."""
    found = [
        secret for each in known for secret in each.found_in(text) if not _is_shown(text[slice(*secret[:2])], known)
    ]
    if not (found := found + list(_given_away(text))):
        return text
    marks = [Secret(*mark.span()) for mark in MARK.finditer(text)]
    starts = [mark.start for mark in marks]

    def is_in_mark(secret: Secret) -> bool:
        index = bisect_left(starts, secret.start + 1) - 1
        return index >= 0 and secret.start < marks[index].end

    return masked(text, joined(text, (secret for secret in found if not is_in_mark(secret))), lambda _: HIDDEN)


def _is_shown(piece: str, known: Sequence[KnownSecrets]) -> bool:
    words = WORD.findall(piece)
    is_plain = bool(words) and (words == [piece] or is_ordinary(piece))
    return is_plain and all(any(word in each.shown_words for each in known) for word in words)
