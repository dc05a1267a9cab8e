"""Keeps secrets out of findings. It works on the file's text, since a file with findings often does not decode."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import cache

from manifestctl.document.source import Source
from manifestctl.findings import Finding, Json
from manifestctl.kubelet.releases import NEWEST_RECORDED
from manifestctl.kubelet.schema import pod_shape
from manifestctl.pod.containers import containers_of
from manifestctl.secrets.arguments import BOOLEAN, programs_in, shown_words
from manifestctl.secrets.fields import WELL_KNOWN_KEY, redacted_differences, shown_text
from manifestctl.secrets.harmless import HIDDEN, looks_random

# A larger file is not searched: all of it counts as sensitive.
LARGEST = 256 << 10
# A message may cut a value short, so words are compared by their starts. Shorter ones would match anything.
WORD = re.compile(r"(\w{4,8})\w*")
LINE = re.compile(r"""(?P<start>[\s{\[]*(?P<dash>(?:-\s+)*))(?:["']?(?P<key>[\w./-]+)["']?:(?:\s+|$))?(?P<value>.*)""")
# These findings are about a name, and quote no value.
ABOUT_NAMES = ("unknown-field", "unknown-flag", "deprecated-flag")


class FindingFilter:
    """Knows which lines and words of one file may be secret: all that are not known to be harmless.

    `summary_of` gives the sentence about a rule that stands for a message which cannot be shown.
    """

    def __init__(self, content: bytes, pod: Json, summary_of: Callable[[str], str]) -> None:
        self._summary_of = summary_of
        self._is_huge = len(content) > LARGEST
        source = Source(b"" if self._is_huge else content)
        self._public_lines: set[int] = set()
        every, public = _words(" ".join(_variable_values(pod))), set()
        for number, (line, shown) in enumerate(_shown_lines(source, programs_in(pod)), 1):
            every |= _words(line)
            public |= _words(shown)
            # A rule sees, and may quote, the value that a variable stands for.
            if HIDDEN not in shown and "$(" not in line:
                self._public_lines.add(number)
        # A line in brackets is hidden whole, although the decoded pod may show much of it to be harmless.
        if every - public:
            for difference in redacted_differences({}, pod):
                public |= _words(f"{difference.flag} {difference.after}")
        self._secret_words = every - public - _words(" ".join(_pod_keys()))

    def redacted(self, finding: Finding) -> Finding:
        place = finding.place
        if finding.path:
            # The rules about configs and certificates quote no secret.
            return finding._replace(place=place and place._replace(source=""))
        is_public = not place or place.line in self._public_lines
        if place and (not is_public or "#" in place.source):
            place = place._replace(source="")
        field = tuple(HIDDEN if self._quotes_secret(str(step)) else step for step in finding.field)
        finding = finding._replace(place=place, field=field[:2] if self._is_huge else field)
        is_about_name = finding.rule in ABOUT_NAMES and not self._is_huge
        if not (is_public or is_about_name) or self._quotes_secret(f"{finding.message} {finding.fix}"):
            return _withheld(finding, self._summary_of(finding.rule))
        return (
            finding._replace(effect="") if self._quotes_secret(finding.full_effect) and not finding.rejects else finding
        )

    def _quotes_secret(self, text: str) -> bool:
        return not self._secret_words.isdisjoint(_words(text))


def _withheld(finding: Finding, summary: str) -> Finding:
    """Puts the rule's summary in place of the message, which may quote the value or spell it otherwise."""
    return finding._replace(
        message=f"{summary[:1].lower() + summary[1:]} (the line may hold a secret, and is not shown)",
        fix="manifestctl validate shows the line, and how to mend it",
        effect=finding.effect if finding.rejects else "",
        # A slip can turn a value into a key.
        field=tuple(step if isinstance(step, int) or step in _pod_keys() else HIDDEN for step in finding.field),
        place=finding.place and finding.place._replace(source=""),
    )


def _words(text: str) -> set[str]:
    return set(WORD.findall(text.lower()))


def _variable_values(pod: Json) -> Iterator[str]:
    """Yields the values of `env` as decoded, which escapes can make unlike their text."""
    for _, container in containers_of(pod) if "spec" in pod else ():
        yield from (entry.get("value", "") for entry in container.get("env", ()))


def _shown_lines(source: Source, programs: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yields each line without its comment, and what may be shown of that."""
    # Anything can land in the directory, a key or a token file too.
    is_manifest = "apiVersion" in source.text
    hidden_below: int | None = None
    previous = ""
    for number in range(1, len(source.line_starts) + 1):
        whole = source.line(number)
        line = re.split(r"(?:^|\s)#", whole, maxsplit=1)[0]
        depth = len(line) - len(line.lstrip())
        if not line.strip():
            yield line, line
        elif not is_manifest or (hidden_below is not None and depth > hidden_below):
            yield whole, HIDDEN if re.search(r"\w", whole) else whole
        elif parts := LINE.match(line):
            key, value = parts["key"] or "", parts["value"].strip()
            shown = _shown_line(key, value, bool(parts["dash"]), previous, programs)
            # What is indented below a hidden value continues it.
            hidden_below = None
            if HIDDEN in shown or key == "value" or value[:1] in ("|", ">"):
                hidden_below = len(parts["start"]) if key else depth
            previous = "" if key else value.strip("\"',")
            yield line, shown


def _shown_line(key: str, value: str, is_item: bool, previous: str, programs: Collection[str]) -> str:
    is_known = key in _pod_keys() or WELL_KNOWN_KEY.fullmatch(key) is not None
    if key and not is_known and (is_item or looks_random(key)):
        return shown_words(f"{key} {value}", programs, previous) + HIDDEN
    bare = value.strip("\"',{}[] ")
    if not bare or (is_known and key != "value" and BOOLEAN.fullmatch(bare)):
        return f"{key} {bare}"
    if key in ("", "command", "args"):
        return f"{key} {shown_words(value, programs, previous)}"
    return f"{key} {shown_text(key, bare)}"


@cache
def _pod_keys() -> set[str]:
    """Returns the name of every field of Pod, at any depth."""
    shapes = [pod_shape(NEWEST_RECORDED)]
    seen = set(shapes)
    for shape in shapes:
        inner = {*shape.fields.values(), getattr(shape, "item", shape)} - seen
        seen |= inner
        shapes += inner
    return {key for shape in shapes for key in shape.fields}
