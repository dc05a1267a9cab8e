"""Hides the secrets in a finding: in its source line, where the carets follow, and in all that it says."""

from bisect import bisect_right
from functools import lru_cache

from manifestctl.document.source import EXCERPT
from manifestctl.findings import Finding, Place
from manifestctl.secrets import HIDDEN
from manifestctl.secrets.manifest_text import ManifestText
from manifestctl.secrets.prose import KnownSecrets, without_secrets
from manifestctl.secrets.spans import Secret, joined, masked


class SearchedFile:
    """One file's secrets: where they stand, in order, and how to know them elsewhere."""

    def __init__(self, text: str) -> None:
        found = ManifestText(text)
        self.secrets, self.known = joined(text, found.secrets), KnownSecrets()
        self.known.add_manifest(text, found.secrets, found.comments)

    def within(self, start: int, end: int) -> list[Secret]:
        """Returns the secrets in a stretch, cut to it and with offsets from its start."""
        first = bisect_right(self.secrets, start, key=lambda secret: secret.end)
        last = bisect_right(self.secrets, end - 1, key=lambda secret: secret.start)
        return [Secret(max(one.start, start) - start, min(one.end, end) - start) for one in self.secrets[first:last]]


# Findings come file by file, so a few are enough to search each only once.
_searched = lru_cache(maxsize=16)(SearchedFile)


def shown_finding(finding: Finding) -> Finding:
    place = finding.place
    files = [_searched(text) for text in place.provenance.texts] if place else []
    known = [file.known for file in files]

    def shown(text: str) -> str:
        return without_secrets(text, known)

    return finding._replace(
        message=shown(finding.message),
        fix=shown(finding.fix),
        effect=shown(finding.effect),
        unless=shown(finding.unless),
        # A slip can turn a value into a key.
        field=tuple(step if isinstance(step, int) else shown(f'"{step}"')[1:-1] for step in finding.field),
        place=_shown_place(place, files[0], known) if place and files else place,
    )


def _shown_place(place: Place, file: SearchedFile, known: list[KnownSecrets]) -> Place:
    """Keeps `column` and `width`, which are about the file, and gives `carets` for the line as it is shown."""
    line, at = place.source, place.provenance.offset
    secrets = file.within(at, at + len(line)) if line else []
    start, end = place.marked
    start, end = _moved(start, secrets, 0), _moved(end, secrets, len(HIDDEN))
    line = masked(line, secrets)
    # A comment may repeat a secret of another line.
    code, sign, comment = line[end:].partition(" #")
    shown = line[:end] + code + sign + without_secrets(comment, known)
    if shown == place.source:
        return place
    # Marks can make a line several times as long.
    cut = 0 if len(shown) <= EXCERPT or start < EXCERPT // 2 else start - EXCERPT // 4
    shown = shown[cut : cut + EXCERPT]
    return Place(*place[:3], shown, place.skipped + cut, (start - cut, min(end - cut, len(shown))))


def _moved(offset: int, secrets: list[Secret], inside: int) -> int:
    """Translates an offset into the shown line. One within a secret goes to `inside` letters into its mark."""
    shift = 0
    for start, end, _ in secrets:
        if offset <= start:
            break
        if offset < end:
            return start + shift + inside
        shift += len(HIDDEN) - (end - start)
    return offset + shift
