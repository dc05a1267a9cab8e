"""Gives the text of a host file as it may be shown: in a diff, an excerpt, a log or JSON.

It works line by line, so a file that does not parse is treated like one that does, and lines keep their numbers.
"""

import re
from collections.abc import Iterator

from manifestctl.document.source import Source
from manifestctl.secrets.harmless import is_name, is_url, looks_random, shown_url

# The configs that have no field for a secret.
PUBLIC_KIND = re.compile(
    r"""\bkind["']?:[ \t]*["']?(?:Policy|PodSecurityConfiguration|(?:Admission|Authentication|Authorization"""
    r"|EgressSelector|Tracing|KubeScheduler|KubeProxy|LeaderMigration|WebhookAdmission|ResourceQuota)Configuration"
    r"|Configuration)\b"
)
OTHER_CONFIG = re.compile(r"""\b(?:apiVersion|kind|clusters|providers)["']?:""")
SECRET_KEY = re.compile(r"""(?i)(?:secret|token|password|key-data|\bkeys?|\bdata|stringData)["']?[ \t]*:|PRIVATE KEY""")
PUBLIC_PEM = re.compile(r"-----BEGIN (CERTIFICATE|PUBLIC KEY|RSA PUBLIC KEY)-----[\sA-Za-z0-9+/=]*-----END \1-----")
PEM_MARKER = re.compile(r"\s*-----(?:BEGIN|END) [A-Z ]{1,40}-----\s*")
# In a kubeconfig or an encryption config, only these keys' values are shown.
HARMLESS_KEYS = frozenset(
    """apiVersion kind name cluster user context current-context namespace server tls-server-name proxy-url
    certificate-authority client-certificate client-key tokenFile insecure-skip-tls-verify disable-compression
    interactiveMode resources endpoint timeout cachesize""".split()  # noqa: SIM905
)
PUNCTUATION = re.compile(r"(?:[\s{}\[\],]|-+(?!\S))*")
KEY = re.compile(r"""(["']?)([a-z][A-Za-z-]{0,31})\1:(?=[\s"{\[]|$)""")
SCALAR = re.compile(r"""(["']?)([a-z]+://[^\s"',{}]+|[^\s"',{}\[\]]+)\1(?=[,}\]]|\s*$|\s+[#}\]])""")
RESOURCE = re.compile(r"[a-z*.]{1,100}")
URL = re.compile(r"""\b[a-z][a-z0-9+.-]{0,20}://[^\s"']+""")


def displayable(*contents: bytes) -> list[str]:
    """Returns each content's text with `<hidden N>` in place of all that is not known to be harmless.

    Equal secrets get equal numbers within one call, so the texts of two versions differ where the versions do.
    The numbers are only a count, and tell nothing about the secret.
    """
    numbers: dict[str | bytes, int] = {}

    def label(secret: str | bytes) -> str:
        return f"<hidden {numbers.setdefault(secret, len(numbers) + 1)}>" if secret else ""

    texts = []
    for content in contents:
        source = Source(content)
        if source.undecodable is not None or "\0" in source.text:
            texts.append(f"{label(content)}\n")
        else:
            texts.append("".join(shown + label(rest) + end for shown, rest, end in _split_lines(source.text)))
    return texts


def _split_lines(text: str) -> Iterator[tuple[str, str, str]]:
    """Yields each line as the start that may be shown, the rest, and the line's end."""
    lines = re.findall(r"([^\r\n]*)(\r\n?|\n|\Z)", text)
    is_config = OTHER_CONFIG.search(text) is not None
    settings = (line for line, _ in lines if not line.lstrip().startswith("#"))
    is_public = PUBLIC_KIND.search(text) is not None and not any(map(SECRET_KEY.search, settings))
    certificates = {line.strip() for block in PUBLIC_PEM.finditer(text) for line in block[0].splitlines()}
    key = ""
    for line, end in lines:
        if line.strip() in certificates or PEM_MARKER.fullmatch(line):
            length = len(line)
        elif is_public:
            length = _public_length(line)
        elif is_config:
            length, key = _config_length(line, key)
        else:
            length = 0
        shown, rest = line[:length], line[length:]
        if shown.count("{") > shown.count("}") and rest.endswith("}"):
            rest, end = rest[:-1], f"}}{end}"
        yield shown, rest, end


def _public_length(line: str) -> int:
    """Returns how much to show of a line in a config that has no field for a secret. One may have been pasted in."""
    if SECRET_KEY.search(line) or looks_random(line):
        return _config_length(line, "")[0]
    return next((url.start() for url in URL.finditer(line) if "@" in url[0] or "?" in url[0]), len(line))


def _config_length(line: str, key: str) -> tuple[int, str]:
    """Returns how much to show of a line, and the key in force after it. `key` is the one in force before it."""
    at, is_own_key = 0, False
    while True:
        if gap := PUNCTUATION.match(line, at):
            at = gap.end()
        is_value_due = is_own_key and key not in HARMLESS_KEYS and not (gap and gap[0].strip())
        if not is_value_due and (found := KEY.match(line, at)):
            key, is_own_key = found[2], True
        elif not ((found := SCALAR.match(line, at)) and _is_harmless(key, found[2], is_own_key)):
            return at, key
        at = found.end()


def _is_harmless(key: str, value: str, is_own_key: bool) -> bool:
    if key == "resources":
        return RESOURCE.fullmatch(value) is not None
    if key not in HARMLESS_KEYS or not is_own_key:
        return False
    if is_url(value):
        return shown_url(value) == value
    return all(map(is_name, value.split("@", 1)))
