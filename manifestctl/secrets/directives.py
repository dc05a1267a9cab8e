"""Finds the secrets in an INI file, or in a config of directives such as those of haproxy, nginx and keepalived."""

import re
from collections.abc import Iterable, Iterator

from manifestctl.secrets.arguments import AMOUNT_NAME, SHELL_WORD, unquoted
from manifestctl.secrets.harmless import (
    ADDRESS,
    AMOUNT,
    HOST,
    IPV6,
    PLACEHOLDER,
    is_name,
    is_ordinary,
    is_path,
    is_url,
    looks_random,
    path_secrets,
    url_secrets,
)
from manifestctl.secrets.manifest_text import comment_secrets
from manifestctl.secrets.spans import Secret, Suspicion, whole

# The word after one of these is a name or a keyword.
NAMING = frozenset(
    """frontend backend default_backend use_backend listen server server_name upstream proxy_pass userlist peers
    resolvers nameserver user group option mode balance acl timeout log interface dev label state auth_type router_id
    vrrp_instance vrrp_script vrrp_sync_group lb_algo lb_kind protocol use address host hostname
    set-header add-header proxy_set_header""".split()  # noqa: SIM905
)
KEYWORDS = NAMING | frozenset(
    """global defaults daemon bind maxconn retries default-server stats http-check tcp-check http-request http-response
    tcp-request check check-ssl ssl verify none required inter downinter fastinter rise fall weight backup slowstart
    maxqueue disabled enable send send-proxy send-proxy-v2 expect status connect meth uri ver hdr sni crt ca-file alpn
    socket level admin format raw stdout stderr local0 local1 notice info warning error debug emerg tcp http https udp
    if unless deny allow accept reject redirect GET HEAD POST OPTIONS HTTP/1.0 HTTP/1.1 on off no
    yes true false auto any all events stream location include return least_conn default_server reuseport down main
    global_defs authentication virtual_ipaddress virtual_server real_server unicast_peer track_script track_interface
    nopreempt script priority interval virtual_router_id advert_int
    TCP_CHECK HTTP_GET SSL_GET TLSv1.2 TLSv1.3""".split()  # noqa: SIM905
)
# All that follows such a word on its line is a secret, unless it names a file.
SENSITIVE = re.compile(
    r"(?i)(?<!proxy_)(?<!by)pass|pwd|secret|token|key|credential|auth(?!_type|entication$)|\bpin\b|psk"
)
KEYWORD_FORM = re.compile(r"[A-Za-z][A-Za-z_.-]{0,60}")
SETTING = re.compile(r"""\s*(?:export\s+|-\s+)?["']?([A-Za-z][\w.-]{0,60})["']?\s*(?:=(?!=*\s*$)|:(?=\s|$))""")
SECTION = re.compile(r"\s*\[[A-Za-z][\w .-]{0,60}\]\s*")
SMALL_AMOUNT = re.compile(r"-?[0-9]{1,5}(?:\.[0-9]{1,3})?|[0-9]{1,9}(?:[mu]?s|[mhdkKMG%])")
PROBE_PATH = ("httpchk", "GET", "HEAD", "uri", "location", "monitor-uri", "path")


def has_directives(lines: Iterable[str]) -> bool:
    """Tells a config from a file of passwords, in which a line's first word is no keyword."""
    starts = (line.split(None, 2) for line in lines)
    return sum(len(words) > 1 and words[0] in KEYWORDS for words in starts) > 1


def directive_secrets(line: str, at: int, is_config: bool) -> Iterator[Secret]:
    """Judges one line of a file in no format that we know. `is_config` says that it has directives."""
    if SECTION.fullmatch(line) and is_ordinary(line):
        return
    if is_config and (comment := re.search(r"(?<!\S)#|^\s*!", line)):
        code, text = line[: comment.start()], line[comment.start() :]
        found = list(directive_secrets(code, at, is_config))
        # It may be a directive that has been commented out.
        is_doubtful = found or SENSITIVE.search(text) or "".join(text.strip("#! \t").split()[:1]) in KEYWORDS
        start = at + len(code)
        yield from found
        if not is_doubtful:
            yield from comment_secrets(text, start)
        else:
            yield from _after(re.sub(r"[#!]", " ", text), start, "", is_config and not found)
    elif (setting := SETTING.match(line)) and is_ordinary(setting[1]):
        yield from _after(line[setting.end() :], at + setting.end(), setting[1], False)
    else:
        yield from _after(line, at, "", is_config)


def _after(text: str, at: int, previous: str, starts_with_keyword: bool) -> Iterator[Secret]:
    """Judges the words that follow the word `previous`."""
    matches = list(SHELL_WORD.finditer(text))
    words = [unquoted(match[0], at + match.start(), "\"';") for match in matches]
    has_keyword = (
        bool(previous) or starts_with_keyword or (len(words) > 1 and any(_is_place(word) for word, _ in words))
    )
    for index, (word, start) in enumerate(words):
        if SENSITIVE.search(previous) and word not in ("{", "") and not is_path(word):
            yield from whole(text[start - at :].rstrip("\"'; \t"), start, Suspicion.CREDENTIAL)
            # The parts of `user:password` may be quoted one by one.
            yield from whole(word.partition(":")[2], start + word.find(":") + 1, Suspicion.CREDENTIAL)
            return
        is_first = not index and not previous and has_keyword and (len(words) > 1 or starts_with_keyword)
        if is_url(word):
            yield from url_secrets(word, start)
        elif word.startswith("/") and previous in PROBE_PATH:
            yield from path_secrets(word, start, is_public=True)
        elif not (
            _is_keyword(word, is_first, has_keyword) or _is_place(word) or (has_keyword and _fits(previous, word))
        ):
            yield from whole(matches[index][0].rstrip(";"), at + matches[index].start(), Suspicion.WORD)
        previous = word


def _is_keyword(word: str, is_first: bool, has_keyword: bool) -> bool:
    if word in ("", "{", "}", "=") or (has_keyword and word in KEYWORDS):
        return True
    is_cue = has_keyword and SENSITIVE.search(word) is not None
    return (is_first or is_cue) and KEYWORD_FORM.fullmatch(word) is not None and is_ordinary(word)


def _is_place(word: str) -> bool:
    """Tells whether the word is an address, a host with its port, or a path."""
    if ADDRESS.fullmatch(word) or IPV6.fullmatch(word) or is_path(word):
        return True
    return bool(HOST.fullmatch(word) and re.search(r"\.[a-z]+:[0-9]{2,5}$", word)) and not looks_random(word)


def _fits(previous: str, word: str) -> bool:
    """Tells whether the word is an amount, a variable, or the name that the word before it calls for."""
    key, equals, value = word.partition("=")
    if equals and is_ordinary(key) and not SENSITIVE.search(key):
        return SMALL_AMOUNT.fullmatch(value) is not None
    if SMALL_AMOUNT.fullmatch(word) or PLACEHOLDER.fullmatch(word) or re.fullmatch(r"\$[a-z_]{1,40}", word):
        return True
    if (previous in KEYWORDS or AMOUNT_NAME.search(previous)) and AMOUNT.fullmatch(word):
        return True
    has_port = re.search(r":[0-9]{2,5}$", word) is not None
    return (previous in NAMING or has_port) and bool(is_name(word) or HOST.fullmatch(word)) and not looks_random(word)
