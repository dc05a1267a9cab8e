"""Reads certificates and keys from PEM text, as Go's programs do."""

import base64
import hashlib
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

# Real chains have one or two intermediates, and real key files a few keys. This bounds the work on absurd ones.
MOST_BLOCKS = 20
MALFORMED = (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion, x509.DuplicateExtension)


class Certificate(NamedTuple):
    """`names` are the DNS names and IP addresses that it is valid for. Times are seconds since the epoch."""

    parsed: x509.Certificate
    starts: float
    ends: float
    public_key: bytes
    names: tuple[str, ...]
    serves: bool
    identifies_client: bool

    @property
    def issuer(self) -> str:
        return self.parsed.issuer.rfc4514_string()[:100]

    @property
    def common_name(self) -> str:
        return next((str(one.value) for one in self.parsed.subject.get_attributes_for_oid(NameOID.COMMON_NAME)), "")

    def summary(self) -> list[str]:
        """Describes it in lines that differ wherever two certificates do, for a diff."""
        parsed = self.parsed
        uses = [use for use, is_so in (("server", self.serves), ("client", self.identifies_client)) if is_so]
        facts = {
            "subject": parsed.subject.rfc4514_string(),
            "names": ", ".join(self.names),
            "issuer": parsed.issuer.rfc4514_string(),
            "valid from": f"{parsed.not_valid_before_utc:%Y-%m-%dT%H:%M:%SZ}",
            "valid until": f"{parsed.not_valid_after_utc:%Y-%m-%dT%H:%M:%SZ}",
            "usable as": ", ".join(uses),
            "public key": _digest(self.public_key),
            "fingerprint": _digest(parsed.public_bytes(serialization.Encoding.DER)),
        }
        return [f"{label}: {' '.join(fact.split()) or 'none'}" for label, fact in facts.items()]

    def covers(self, host: str) -> bool:
        """Go ignores the common name. A wildcard stands for one label of a DNS name."""
        host = host.removesuffix(".")
        return host in self.names or f"*.{host.partition('.')[2]}" in self.names


def _digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()[:16]}"


def blocks(content: bytes, label: str) -> Iterator[tuple[bytes, bytes]]:
    """Yields the label and the text of each block whose label ends with `label`. One must start its line."""
    for piece in (b"\n" + content).split(b"\n-----BEGIN ")[1:]:
        name, _, rest = piece.partition(b"-----")
        text, end, _ = rest.partition(b"\n-----END " + name + b"-----")
        if end and name.endswith(label.encode()):
            yield name, text


@lru_cache(maxsize=32)
def certificates(content: bytes) -> tuple[Certificate | None, ...]:
    """Returns the certificates in their order, with None for one that cannot be parsed."""
    return tuple(_certificate(text) for name, text in blocks(content, "CERTIFICATE") if name == b"CERTIFICATE")


def _certificate(text: bytes) -> Certificate | None:
    try:
        # cryptography warns of forms that Go accepts, such as a serial number of zero.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _described(x509.load_der_x509_certificate(base64.b64decode(text)))
    except (*MALFORMED, x509.UnsupportedGeneralNameType):
        return None


def _described(parsed: x509.Certificate) -> Certificate:
    names: list[str] = []
    serves = identifies_client = True
    # Names are parsed late, and must fail here if at all.
    parsed.issuer.rfc4514_string(), parsed.subject.rfc4514_string()
    for extension in parsed.extensions:
        if isinstance(value := extension.value, x509.SubjectAlternativeName):
            names += [name.lower() for name in value.get_values_for_type(x509.DNSName) if not _looks_like_ip(name)]
            names += [str(getattr(ip, "ipv4_mapped", None) or ip) for ip in value.get_values_for_type(x509.IPAddress)]
        elif isinstance(value, x509.ExtendedKeyUsage) and ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE not in value:
            serves = ExtendedKeyUsageOID.SERVER_AUTH in value
            identifies_client = ExtendedKeyUsageOID.CLIENT_AUTH in value
    starts, ends = parsed.not_valid_before_utc.timestamp(), parsed.not_valid_after_utc.timestamp()
    return Certificate(parsed, starts, ends, _encoded(parsed.public_key()), tuple(names), serves, identifies_client)


def _looks_like_ip(name: str) -> bool:
    """An address that is listed as a DNS name does not count."""
    return ":" in name or re.fullmatch(r"[0-9.]+", name) is not None


@lru_cache(maxsize=8)
def public_half(content: bytes) -> bytes | None:
    """Returns the public key of the first private key, or None if there is none that can be read."""
    return next((_public_key(name, text) for name, text in blocks(content, "PRIVATE KEY")), None)


def public_keys(content: bytes) -> list[bytes | None]:
    """Returns the public key of every block, whether it is a certificate, a public key or a private key."""
    found = [_public_key(name, text) for name, text in list(blocks(content, " KEY"))[:MOST_BLOCKS]]
    return found + [one and one.public_key for one in certificates(content)]


def _public_key(label: bytes, text: bytes) -> bytes | None:
    with suppress(*MALFORMED):
        der = base64.b64decode(text)
        if label.endswith(b"PUBLIC KEY"):
            return _encoded(serialization.load_der_public_key(der))
        # Validation takes a tenth of a second for each RSA key, and we never use the private half.
        key = serialization.load_der_private_key(der, None, unsafe_skip_rsa_key_validation=True)
        return _encoded(key.public_key())
    return None


def _encoded(key: PublicKeyTypes) -> bytes:
    return key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)


def leads_to(chain: Sequence[Certificate], roots: Sequence[Certificate]) -> bool:
    """Whether the first of `chain` is one of the roots, or is signed by one through any of the others."""
    reached, unused = [chain[0]], list(chain[1:MOST_BLOCKS])
    for certificate in reached:
        if any(certificate.parsed == root.parsed or _is_signed(certificate, root) for root in roots):
            return True
        signers = [other for other in unused if _is_signed(certificate, other)]
        reached += signers
        unused = [other for other in unused if other not in signers]
    return False


def _is_signed(certificate: Certificate, signer: Certificate) -> bool:
    if certificate.parsed.issuer != signer.parsed.subject:
        return False
    try:
        certificate.parsed.verify_directly_issued_by(signer.parsed)
    except InvalidSignature:
        return False
    except (UnsupportedAlgorithm, TypeError):
        # A signature that we cannot check is given the benefit of the doubt.
        return True
    except ValueError:
        # The signer's key is of another type than the signature.
        return False
    return True
