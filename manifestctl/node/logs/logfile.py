"""A kubelet log from anywhere, as blocks of UTF-8 that end with a line. Memory does not grow with the log."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from typing import IO, Any

from manifestctl.errors import ManifestctlError

BLOCK = 1 << 20
MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
FOREIGN = {
    b"LPKSHHRH": ("a binary journal", "journalctl --file FILE"),
    b"ElfFile\0": ("a Windows event log", "wevtutil qe FILE /lf /f:text"),
    b"PK\x03\x04": ("a zip archive", "unzip -p FILE"),
    b"\x28\xb5\x2f\xfd": ("compressed with zstd", "zstdcat FILE"),
    b"\xfd7zXZ\0": ("compressed with xz", "xzcat FILE"),
    b"BZh9": ("compressed with bzip2", "bzcat FILE"),
}


class LogFile:
    """After reading, `damage` says why a compressed log ended early, if it did."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._stream, self._name = stream, name
        self.damage = ""

    def __iter__(self) -> Iterator[bytes]:
        rest = b""
        for piece in self._as_utf8(self._pieces()):
            block = rest + (piece if b"\n" in piece else piece.replace(b"\r", b"\n"))
            # A line longer than a block is cut in two.
            end = block.rfind(b"\n") + 1 or (len(block) if len(block) > BLOCK else 0)
            rest = block[end:]
            yield _with_plain_spaces(block[:end])
        yield _with_plain_spaces(rest) + b"\n" if rest else b""

    def _pieces(self) -> Iterator[bytes]:
        head = self._stream.read(8)
        for magic, (kind, command) in FOREIGN.items():
            if head.startswith(magic):
                raise ManifestctlError(f"{self._name} is {kind}", f"try: {command} | manifestctl doctor --log -")
        stream = io.BufferedReader(_Rewound(head, self._stream))
        if head.startswith(b"\x1f\x8b"):
            return self._unzipped(gzip.GzipFile(fileobj=stream))
        return iter(lambda: stream.read(BLOCK), b"")

    def _unzipped(self, file: gzip.GzipFile) -> Iterator[bytes]:
        """Small reads, because the one that meets the damage gives nothing."""
        piece = bytearray()
        try:
            while part := file.read1(1 << 16):
                piece += part
                if len(piece) >= BLOCK:
                    yield bytes(piece)
                    piece.clear()
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            self.damage = "is cut short" if isinstance(error, EOFError) else "is damaged"
        yield bytes(piece)

    def _as_utf8(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        first = next(pieces, b"")
        if encoding := next((name for mark, name in MARKS if first.startswith(mark)), None):
            decoder = codecs.getincrementaldecoder(encoding)("replace")
            yield decoder.decode(first).encode()
            yield from (decoder.decode(piece).encode() for piece in pieces)
        else:
            yield first.removeprefix(codecs.BOM_UTF8)
            yield from pieces


class _Rewound(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, stream: IO[bytes]) -> None:
        self._head, self._stream = io.BytesIO(head), stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _with_plain_spaces(block: bytes) -> bytes:
    """A log that was copied from a ticket or a web page has no-break spaces."""
    return block.replace(b"\xc2\xa0", b" ") if b"\xc2" in block else block
