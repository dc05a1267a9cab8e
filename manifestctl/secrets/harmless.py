"""Recognises the forms that cannot be secrets. Whatever is not recognised here is hidden by the callers."""

import re
from collections.abc import Iterable

from manifestctl.secrets.spans import Secret, Suspicion, whole

HOST = re.compile(r"(?:[A-Za-z0-9._-]{1,253}|\[[0-9a-fA-F:.]{2,45}\])(?::[0-9]{0,6})?")
# A URL's path can be a secret, as a webhook's is.
URL_PATH = re.compile(r"(?:/(?:[a-z0-9]{0,3}|healthz?|livez|readyz|ready|metrics|status|ping|version|etcd)){0,8}")
URL_QUERY = re.compile(r"(?:[?&](?:verbose|exclude=[\w/-]+|serializable=(?:true|false)))*")
URL_START = re.compile(r"[a-z][a-z0-9+.-]{0,20}://")
ADDRESS = re.compile(
    r"(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}|\[[0-9a-f:]{2,39}\]|localhost)(?:[:/][0-9]{1,5})?|\*?:[0-9]{1,5}"
)
IPV6 = re.compile(r"(?=[^/]*::|(?:[0-9a-f]{1,4}:){7})[0-9a-f:]{2,39}(?:/[0-9]{1,3})?")
NAME = re.compile(r"(?:(?:system|kube):)*[\w./*-]{0,253}:?", re.ASCII)
BOOLEAN = re.compile(r"(?i)true|false|")
AMOUNT = re.compile(r"-?(?:[0-9.]{1,12}(?:[nmu]?s|[mhdk%]|[KMG]i?B?)?){1,3}")
FILE = re.compile(r"/[\w./-]+\.(?:key|pem|crt|pub|conf|cfg|ya?ml|json|csv|sock|log|sh)")
SYSTEM_PATH = re.compile(
    r"/(?:etc|var|usr|tmp|run|opt|srv|mnt|data|home|root|dev|proc|sys|s?bin|lib|host)(?:/[\w./*-]*)?"
)
# What is filled in later. In a wrapper, private-use characters stand for its name.
PLACEHOLDER = re.compile(r"\$\([\w\U00100000-\U0010fffd.-]{1,200}\)|\$\{\w{1,64}\}|\{\{[\w. |$-]{1,80}\}\}")
LONG_WORD = re.compile(r"[A-Za-z0-9+]{16,}")
WORD = re.compile(r"[^\W_]+")
SPOKEN_WORD = re.compile(r"[^\W\dA-Z_]{0,20}(?:[A-Z][^\W\dA-Z_]{2,20})*|[A-Z]{1,20}|.{0,5}")
ODD_JOINT = re.compile(r"\w[^\w\s./:,'-]+\w")


def looks_random(text: str) -> bool:
    """Tells whether the text holds a word like a generated key. This only backs up the lists of what is harmless."""
    return any(_is_random(word) for word in LONG_WORD.findall(text))


def _is_random(word: str) -> bool:
    capitals = sum(letter.isupper() for letter in word)
    return "+" in word or len(re.findall("[0-9]+", word)) > 1 or capitals > len(word) * 0.4


def is_ordinary(text: str) -> bool:
    """Tells whether the text is words as people write them in sentences, names and paths, unlike `hunter2`."""
    return not ODD_JOINT.search(text) and all(map(SPOKEN_WORD.fullmatch, WORD.findall(text)))


def is_name(text: str) -> bool:
    """Tells whether the text is a name, a number, an address or a path, and nothing more."""
    return any(form.fullmatch(text) for form in (NAME, ADDRESS, IPV6)) and not looks_random(text)


def is_path(text: str) -> bool:
    return bool(FILE.fullmatch(text) or SYSTEM_PATH.fullmatch(text)) and not looks_random(text)


def is_url(text: str) -> bool:
    return URL_START.match(text) is not None


def url_secrets(url: str, at: int = 0, has_public_path: bool = False) -> list[Secret]:
    """Finds a URL's credentials, its query, and any path but a well-known one."""
    scheme, _, rest = url.partition("://")
    at += len(url) - len(rest)
    if scheme in ("unix", "unixs", "file") and is_name(rest):
        return []
    # A password may hold any character, so it ends at the last @.
    credentials, sign, address = rest.rpartition("@")
    host = re.split("[/?]", address, maxsplit=1)[0]
    is_sign_in_path = re.match(r"[^:/?#]*(?::[0-9]+)?[/?#]", credentials) is not None
    if is_sign_in_path or not HOST.fullmatch(host) or looks_random(host):
        return whole(rest, at)
    user = len(match[0]) if (match := re.match(r"[a-z]{0,8}:", credentials)) else 0
    path_at = at + len(credentials + sign + host)
    in_path = path_secrets(address[len(host) :], path_at, has_public_path)
    return whole(credentials[user:], at + user, Suspicion.CREDENTIAL) + in_path


def path_secrets(text: str, at: int, is_public: bool) -> list[Secret]:
    """Judges what follows a URL's host. A path that `is_public`, as a probe's is, may be any ordinary one."""
    path = text.partition("?")[0]
    if not (URL_PATH.fullmatch(path) or (is_public and is_ordinary(path))):
        return whole(text.removeprefix("/"), at + text.startswith("/"))
    return [] if URL_QUERY.fullmatch(text, len(path)) else whole(text[len(path) + 1 :], at + len(path) + 1)


class Spellings:
    """Recognises known names, also with a slip of one letter, in constant time."""

    def __init__(self, names: Iterable[str], shortest: int) -> None:
        self.names, self._shortest = set(names), shortest
        self._near: dict[str, str] = {}

    def meant_by(self, word: str) -> str:
        """Returns the known name, or an empty string."""
        if word in self.names:
            return word
        if not self._shortest <= len(word) <= 80:
            return ""
        self._near = self._near or {slip: name for name in sorted(self.names) for slip in _slips(name)}
        near = (self._near[slip] for slip in _slips(word) if slip in self._near)
        # With another letter, a short word is another word, as `code` is to `mode`.
        return next((name for name in near if len(word) > 5 or set(word.lower()) <= set(name.lower())), "")


def _slips(name: str) -> list[str]:
    name = name.lower()
    return [name, *(name[:index] + name[index + 1 :] for index in range(len(name)))]
