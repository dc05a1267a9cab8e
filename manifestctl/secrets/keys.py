"""Recognises the key material that is not even stored: neither in a revision nor in a saved log."""

import re

from manifestctl.secrets import HIDDEN

PRIVATE_MARKS = (b"PRIVATE KEY-----", b"client-key-data")
# An API server that refuses a provider of its encryption config quotes all of it.
ENCRYPTION_KEY = r'(\bSecret\\*"?:\\*")[^"\\]+'


def holds_private_key(content: bytes | None) -> bool:
    return content is not None and any(mark in content for mark in PRIVATE_MARKS)


def without_keys(log: str) -> str:
    return re.sub(ENCRYPTION_KEY, rf"\1{HIDDEN}", log) if "Secret" in log else log
