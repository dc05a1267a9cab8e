"""Gives the text of a file as a diff may show it: with a numbered mark for each secret, and certificates in words."""

import base64
import codecs
import re
from contextlib import suppress

from manifestctl.document.source import Source
from manifestctl.secrets.host_text import host_file_secrets
from manifestctl.secrets.manifest_text import ManifestText
from manifestctl.secrets.prose import KnownSecrets
from manifestctl.secrets.spans import NumberedMarks, Secret, masked

CERTIFICATE = re.compile(
    r"(?m)^-----BEGIN CERTIFICATE-----\r?\n(?P<pem>[\sA-Za-z0-9+/=]*)-----END CERTIFICATE-----"
    r"""|(?:certificate-authority|client-certificate)-data["']?:[ \t]*(?P<data>["']?[A-Za-z0-9+/=]+["']?,?)"""
)


def decoded(content: bytes) -> str:
    """Returns a file's text as it is, with any byte that is no text spelt out."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_wide else "utf-8", "backslashreplace")


def shown_manifests(*contents: bytes) -> list[str]:
    marks = NumberedMarks()
    return [masked(text, ManifestText(text).secrets, marks) for text in map(decoded, contents)]


def shown_host_files(*contents: bytes) -> list[str]:
    marks = NumberedMarks()
    texts = [_text_of(content) for content in contents]
    return [
        f"{marks(content)}\n" if text is None else _shown(text, marks)
        for content, text in zip(contents, texts, strict=True)
    ]


def _text_of(content: bytes) -> str | None:
    source = Source(content)
    return None if source.undecodable is not None or "\0" in source.text else source.text


def _shown(text: str, marks: NumberedMarks) -> str:
    """A certificate is replaced as a secret is, but by its description."""
    in_words: dict[str, str] = {}
    certificates: list[Secret] = []
    for match in CERTIFICATE.finditer(text):
        if words := _in_words(match):
            start, end = match.span("data" if match["data"] else "pem")
            in_words[text[start:end]] = words
            certificates.append(Secret(start, end))
    return masked(text, [*host_file_secrets(text), *certificates], lambda part: in_words.get(part) or marks(part))


def _in_words(match: re.Match[str]) -> str:
    """Describes a PEM block, or a kubeconfig's value. Returns nothing unless that is certificates and no more."""
    from manifestctl.components.pem import certificates

    content = match[0].encode()
    if match["data"]:
        content = b""
        with suppress(ValueError):
            content = base64.b64decode(match["data"])
    found = certificates(content)
    if not found or not all(found) or content.count(b"-----BEGIN") != len(found):
        return ""
    lines = [line for certificate in found if certificate for line in certificate.summary()]
    if match["pem"]:
        return "".join(f"  {line}\n" for line in lines)
    return "<certificate>" + "".join(f"\n      {line}" for line in lines)


def learn(known: KnownSecrets, is_host_file: bool, content: bytes) -> None:
    """Adds a file's secrets to those that are looked for in messages and logs."""
    if not is_host_file:
        found = ManifestText(text := Source(content).text)
        known.add_manifest(text, found.secrets, found.comments)
    elif (plain := _text_of(content)) is not None:
        known.add_host_file(plain, list(host_file_secrets(plain)))
