"""Finds the names that --help hides, in the memory of a Go program that is held while it prints its help.

These are only candidates: each is then tried on the program.
"""

import fcntl
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

GO_HEAP = range(0xC0 << 32, 0xC1 << 32)
PAGE = 4096
FLAG_WORDS = 16


def names_in_memory(program: Path) -> tuple[set[str], set[str]]:
    """The lower-case names that head something shaped like a pflag.Flag, and all lower-case names."""
    flags, names = set(), set()
    with _held(program) as pid, open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for start, end in _heap_ranges(pid):
            words = memoryview(os.pread(memory.fileno(), end - start, start)).cast("Q")
            for index in range(len(words) - FLAG_WORDS):
                is_string = 0 < words[index + 1] < 80 and PAGE < words[index] < 1 << 47
                if is_string and (name := _name_at(memory.fileno(), words[index], words[index + 1])):
                    names.add(name)
                    if _is_flag(words[index : index + FLAG_WORDS]):
                        flags.add(name)
    return flags, names


@contextmanager
def _held(program: Path) -> Iterator[int]:
    """The help is longer than the pipe, so the program waits with all its flags in place."""
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, PAGE)
    command = ["unshare", "-n", str(program), "--help"]
    with subprocess.Popen(command, stdout=writer, stderr=writer, env={**os.environ, "GOGC": "off"}) as process:
        os.close(writer)
        try:
            os.read(reader, 1)
            yield process.pid
        finally:
            process.kill()
            os.close(reader)


def _heap_ranges(pid: int) -> Iterator[tuple[int, int]]:
    for start, end in re.findall(r"(?m)^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text()):
        if int(start, 16) in GO_HEAP:
            yield int(start, 16), int(end, 16)


def _name_at(memory: int, address: int, length: int) -> str:
    try:
        text = os.pread(memory, length, address)
    except OSError:
        return ""
    return text.decode() if re.fullmatch(rb"[a-z][a-z0-9-]*", text) else ""


def _is_flag(words: Sequence[int]) -> bool:
    """Name, Shorthand, Usage, Value, DefValue, Changed, NoOptDefVal, Deprecated, Hidden; a string is two words."""
    has_value = words[6] > PAGE and words[7] > PAGE
    lengths_fit = words[3] <= 1 and words[5] < 65536 and words[9] < PAGE and words[12] < 8 and words[14] < PAGE
    return has_value and lengths_fit and words[10] <= 1 and words[15] <= 1
