"""The one gate between what manifestctl has read and what it shows.

The modules behind it are loaded on first use, since a clean `validate` has nothing to hide.
"""

import json
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from manifestctl.findings import Finding

if TYPE_CHECKING:
    from manifestctl.pod.difference import Difference
    from manifestctl.secrets.prose import KnownSecrets

# Whether a file is a host file rather than a manifest, and its content.
KnownFile = tuple[bool, bytes | None]
# Programs read these JSON keys, which hold our own words and names, and never a value from a pod.
NAMING_KEYS = frozenset(
    """action change container directory etcdSnapshot file files id kind left logFile name outcome path pod result rule
    severity sha256 state stream time user when""".split()  # noqa: SIM905
)
COLOUR = r"(\x1b\[[0-9;]*m)"


class Gate:
    """Returns each kind of output as it may be shown. An open gate, which `--show-secrets` asks for, hides nothing.

    A finding, a difference and a file's text carry all that is needed to judge them. Free text, such as a log's line or
    an error, does not, so the gate looks in it for the secrets of the files that it has been told about.
    """

    def __init__(self, is_open: bool = False) -> None:
        self.is_open = is_open
        self._known: KnownSecrets | None = None
        self._unread: list[Callable[[], Iterable[KnownFile]]] = []
        self._names: list[str] = []
        self._seen: set[KnownFile] = set()

    def learn(self, files: Callable[[], Iterable[KnownFile]]) -> None:
        """Adds files whose secrets free text may quote. They are read when such text is next shown."""
        self._unread.append(files)

    def learn_setting(self, setting: str) -> None:
        """Adds a NAME=VALUE from our own command line, which an error may quote."""
        item = setting if setting.startswith("-") else f"--{setting}"
        self.learn(lambda: [(False, json.dumps({"args": [item]}).encode())])

    def learn_names(self, *names: str) -> None:
        """Adds names that are no secrets, even if a pod's script or variable holds them too."""
        self._names += names

    def text(self, text: str) -> str:
        if self.is_open:
            return text
        from manifestctl.secrets.prose import without_secrets

        known = [self._secrets()]
        parts = re.split(COLOUR, text)
        parts[::2] = [without_secrets(part, known) for part in parts[::2]]
        return "".join(parts)

    def data(self, value: Any, key: str = "") -> Any:
        """Passes each text in a JSON value."""
        if isinstance(value, dict):
            return {name: self.data(inner, name) for name, inner in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(inner, key) for inner in value]
        return self.text(value) if isinstance(value, str) and key not in NAMING_KEYS else value

    def finding(self, finding: Finding) -> Finding:
        if self.is_open:
            return finding
        from manifestctl.secrets.findings import shown_finding

        return shown_finding(finding)

    def difference(self, difference: "Difference") -> "Difference":
        if self.is_open:
            return difference
        from manifestctl.secrets.fields import shown_difference

        return shown_difference(difference)

    def versions(self, is_host_file: bool, *contents: bytes) -> list[str]:
        """Returns the text of each version of one file. They differ where the versions do, in a secret too."""
        from manifestctl.secrets.file_text import decoded, shown_host_files, shown_manifests

        if self.is_open:
            return list(map(decoded, contents))
        return shown_host_files(*contents) if is_host_file else shown_manifests(*contents)

    def _secrets(self) -> "KnownSecrets":
        if self._known is None:
            from manifestctl.secrets.prose import KnownSecrets

            self._known = KnownSecrets()
        while self._names:
            self._known.add_shown(self._names.pop())
        while self._unread:
            from manifestctl.secrets.file_text import learn

            for is_host_file, content in self._unread.pop()():
                if content and (is_host_file, content) not in self._seen:
                    self._seen.add((is_host_file, content))
                    learn(self._known, is_host_file, content)
        return self._known
