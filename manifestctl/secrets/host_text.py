"""Finds the secrets in the text of a host file.

It works line by line, so a file that does not parse is treated like one that does.
"""

import re
from collections.abc import Iterator

from manifestctl.secrets.directives import directive_secrets, has_directives
from manifestctl.secrets.harmless import is_name, is_url, looks_random, url_secrets
from manifestctl.secrets.manifest_text import PUBLIC_KINDS
from manifestctl.secrets.spans import Secret, Suspicion

PUBLIC_KIND = re.compile(rf"""\bkind["']?:[ \t]*["']?(?:{PUBLIC_KINDS})\b""")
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


def host_file_secrets(text: str) -> Iterator[Secret]:
    lines = list(re.finditer(r"[^\r\n]+", text))
    is_config = OTHER_CONFIG.search(text) is not None
    settings = (line[0] for line in lines if not line[0].lstrip().startswith("#"))
    is_public = PUBLIC_KIND.search(text) is not None and not any(map(SECRET_KEY.search, settings))
    is_directives = has_directives(line[0] for line in lines)
    certificates = {line.strip() for block in PUBLIC_PEM.finditer(text) for line in block[0].splitlines()}
    key = ""
    for match in lines:
        line = match[0]
        if line.strip() in certificates or PEM_MARKER.fullmatch(line):
            continue
        if not (is_public or is_config):
            yield from directive_secrets(line, match.start(), is_directives)
            continue
        length, key = (_public_length(line), "") if is_public else _config_length(line, key)
        end = len(line) - (line.count("{", 0, length) > line.count("}", 0, length) and line.endswith("}"))
        if length < end:
            is_credential = key in ("secret", "token", "password") and not line.startswith("#", length)
            suspicion = Suspicion.CREDENTIAL if is_credential else Suspicion.WORD
            yield Secret(match.start() + length, match.start() + end, suspicion)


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
        return not url_secrets(value)
    return all(map(is_name, value.split("@", 1)))
