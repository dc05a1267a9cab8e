"""Recognises the values that cannot be secrets. Whatever is not recognised here is hidden by the callers."""

import re

HIDDEN = "<hidden>"
HOST = r"(?:[A-Za-z0-9.-]{1,253}|\[[0-9a-fA-F:.]{2,45}\])(?::[0-9]{1,5})?"
# A URL's path can be a secret, as a webhook's is.
URL_PATH = re.compile(
    r"(?:/(?:[a-z0-9]{0,3}|healthz?|livez|readyz|ready|metrics|status|ping|version|etcd)){0,8}"
    r"(?:[?&](?:verbose|exclude=[\w/-]+|serializable=(?:true|false)))*"
)
URL_START = re.compile(r"[a-z][a-z0-9+.-]{0,20}://")
ADDRESS = re.compile(r"(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}|\[[0-9a-f:]{2,39}\]|localhost)(?:[:/][0-9]{1,5})?")
IPV6 = re.compile(r"(?=[^/]*::|(?:[0-9a-f]{1,4}:){7})[0-9a-f:]{2,39}(?:/[0-9]{1,3})?")
NAME = re.compile(r"(?:(?:system|kube):)*[\w./*-]{0,253}:?", re.ASCII)
LONG_WORD = re.compile(r"[A-Za-z0-9+]{16,}")


def looks_random(text: str) -> bool:
    """Tells whether the text holds a word like a generated key. This only backs up the lists of what is harmless."""
    return any(_is_random(word) for word in LONG_WORD.findall(text))


def _is_random(word: str) -> bool:
    capitals = sum(letter.isupper() for letter in word)
    return "+" in word or len(re.findall("[0-9]+", word)) > 1 or capitals > len(word) * 0.4


def is_name(text: str) -> bool:
    """Tells whether the text is a name, a number, an address or a path, and nothing more."""
    return any(form.fullmatch(text) for form in (NAME, ADDRESS, IPV6)) and not looks_random(text)


def is_url(text: str) -> bool:
    return URL_START.match(text) is not None


def shown_url(url: str) -> str:
    """Returns the URL without its credentials, its query, and any path but a well-known one."""
    scheme, _, rest = url.partition("://")
    if scheme in ("unix", "unixs", "file") and is_name(rest):
        return url
    # A password may hold any character, so it ends at the last @.
    credentials, at, address = rest.rpartition("@")
    host, slash, path = address.partition("/")
    is_at_in_path = re.match(r"[^:/?#]*(?::[0-9]+)?[/?#]", credentials) is not None
    if is_at_in_path or not re.fullmatch(HOST, host) or looks_random(host):
        return f"{scheme}://{HIDDEN}"
    if at:
        user = re.match(r"[a-z]{0,8}:", credentials)
        credentials = f"{user[0] if user else ''}{HIDDEN}@"
    return f"{scheme}://{credentials}{host}{shown_url_path(slash + path)}"


def shown_url_path(path: str) -> str:
    return path if URL_PATH.fullmatch(path) else f"/{HIDDEN}"
