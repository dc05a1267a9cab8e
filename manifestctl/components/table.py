"""Says what one build of a program knows, from tables/PROGRAM.json.

A table gives, for each name, the versions at which its fact changes; an empty fact means that it is gone.
"""

import json
import os
from functools import cache, lru_cache

from manifestctl.findings import Json
from manifestctl.pod.launch import Build

Version = tuple[int, ...]
PRE_RELEASES = ("-alpha", "-beta", "-rc")


class Table:
    """`is_exact` says that the table lists every name of this minor release, hidden ones too.

    `removals_apply` says that a removal or a lock in the table surely applies, even where the table is not exact.

    `covers` is false for a release before the oldest table and for an unknown one. Any name that one of the tables
    has is then taken as known.
    """

    def __init__(self, program: str, build: Build | None) -> None:
        self._sections = _load(program)
        origins: dict[str, str] = self._sections["origins"]
        self.paths: dict[str, str] = self._sections["paths"]
        self.oldest = min(_version(release) for release, origin in origins.items() if origin != "names")
        self.version: Version = (*build.version, build.patch) if build else ()
        self.covers = self.version >= self.oldest
        kind, _, sample = origins.get(version_text(self.version[:2]), "").partition(" ")
        self.removals_apply = self.covers and not (build and build.suffix.startswith(PRE_RELEASES))
        self.is_exact = bool(sample) and self.removals_apply
        self.is_later_patch = bool(sample) and self.version > _version(sample)
        self.is_newer_than_table = self.covers and not kind
        self.fact = lru_cache(maxsize=512)(self._fact)
        self.kind = lru_cache(maxsize=512)(self._kind)

    def _fact(self, section: str, name: str) -> str:
        """Empty for a name that this build does not know."""
        fact = ""
        for version, changed in self._timeline(section, name):
            if self.covers and version > self.version:
                break
            if changed or self.covers or version <= self.oldest:
                fact = changed
        return fact

    def _kind(self, flag: str) -> str:
        """The flag's type, with ` deprecated` after it where it is."""
        return self.fact("flags", flag)

    def names(self, section: str) -> list[str]:
        return [name for name in self._sections.get(section, ()) if self.fact(section, name)]

    def all_names(self, section: str) -> list[str]:
        """The names that any build has had."""
        return list(self._sections.get(section, ()))

    def ever_had(self, section: str, name: str) -> bool:
        return name in self._sections.get(section, ())

    def arrival(self, section: str, name: str) -> str:
        """The next version that has the name, if any."""
        later = (version for version, fact in self._timeline(section, name) if fact and version > self.version)
        return version_text(next(later, ())) if self.covers else ""

    def removal(self, section: str, name: str) -> str:
        """`in 1.24`, or `after 1.25` where the releases in between were not seen; empty if it was not removed."""
        timeline = self._timeline(section, name)
        gone = [version for version, fact in timeline if not fact and (version <= self.version or not self.covers)]
        if not gone:
            return ""
        seen = max(
            (version for version in map(_version, self._sections["origins"]) if version < gone[-1][:2]), default=()
        )
        is_gap = section != "gates" and seen and seen[1] < gone[-1][1] - 1
        return f"after {version_text(seen)}" if is_gap else f"in {version_text(gone[-1][:2])}"

    def _timeline(self, section: str, name: str) -> list[tuple[Version, str]]:
        return [(_version(text), fact) for text, fact in self._sections.get(section, {}).get(name, {}).items()]


@lru_cache(maxsize=256)
def table_for(program: str, build: Build | None) -> Table:
    return Table(program, build)


def version_text(version: Version) -> str:
    return ".".join(map(str, version))


@cache
def _version(text: str) -> Version:
    return tuple(map(int, text.split(".")))


@cache
def _load(program: str) -> Json:
    with open(os.path.join(os.path.dirname(__file__), "tables", f"{program}.json"), "rb") as file:
        sections: Json = json.load(file)
    return sections
