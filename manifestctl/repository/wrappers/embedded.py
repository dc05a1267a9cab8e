"""The files that cloud-init, Butane, Ignition, Cluster API and Talos write on a node."""

import base64
import re
import zlib
from collections.abc import Iterator
from urllib.parse import unquote_to_bytes

from manifestctl.document.limits import MAX_BYTES
from manifestctl.document.source import Source
from manifestctl.findings import NOT_CHECKED, Finding
from manifestctl.repository.wrappers.excerpt import Excerpt
from manifestctl.repository.wrappers.located import Located
from manifestctl.repository.wrappers.parts import EmbeddedFile, Part
from manifestctl.repository.wrappers.signs import unread

HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?[ \t]*["'\\]?([A-Za-z_]\w{0,40})["']?.{0,300}\n""")
# With one of these, a here-document may be only a part of its file.
EDITS = re.compile(r"<<.{0,300}(?:>>|tee -a)|(?:>>|tee -a).{0,300}<<|\b(?:sed|yq) .{0,40}-i\b")


def cloud_init_parts(root: Located) -> Iterator[Part]:
    # CoreOS also took the key with a hyphen.
    for key in ("write_files", "write-files"):
        yield from listed_files(root[key])


def listed_files(files: Located, version: str = "") -> Iterator[Part]:
    """Reads a list of `path`, `content` and `encoding`."""
    for file in files.items:
        is_addition = file["append"].data is True or file["op"].text == "append"
        content = Located() if is_addition else file["content"]
        yield from _file(file["path"].text, content, file["encoding"].text.lower(), version)


def butane_parts(root: Located) -> Iterator[Part]:
    """Yields the files that a Butane config writes.

    Ignition has the same layout, with each file's content in a data URL.
    """
    for file in root.at("storage", "files").items:
        contents = file["contents"]
        if (source := contents["source"]).text.startswith("data:"):
            scheme = source.text.partition(",")[0]
            yield from _file(
                file["path"].text, source, f"url {scheme.rpartition(';')[2]} {contents['compression'].text}"
            )
        else:
            yield from _file(file["path"].text, contents["inline"], "")


def _file(path: str, content: Located, encoding: str, version: str = "") -> Iterator[Part]:
    excerpt = content.excerpt()
    if excerpt and encoding not in ("", "text/plain"):
        is_known = not content.is_unknown and not excerpt.has_statements
        try:
            excerpt = excerpt.decoded(_decoded(excerpt.text, encoding)) if is_known else None
        except (ValueError, zlib.error):
            message = f"the content of {path} cannot be decoded"
            yield from content.fault(Finding(NOT_CHECKED, "note", message, (), "check its encoding"))
            excerpt = None
    yield EmbeddedFile(path, excerpt, version)


def _decoded(text: str, encoding: str) -> str:
    data = unquote_to_bytes(text.partition(",")[2]) if encoding.startswith("url") else text.encode()
    if "base64" in encoding or "b64" in encoding:
        data = base64.b64decode(data)
    if "gz" in encoding:
        data = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(data, MAX_BYTES)
    return Source(data).text


def script_parts(script: Excerpt) -> Iterator[Part]:
    """Yields a script's here-documents, and a note where the rest configures a control plane.

    Where it puts such a text is not known, so that is recognised by its content alone.
    """
    reached, is_edited = 0, EDITS.search(script.text) is not None
    while opening := HERE_DOCUMENT.search(script.text, reached):
        if not (closing := re.compile(rf"(?m)^[ \t]*{opening[1]}\r?$").search(script.text, opening.end())):
            break
        text = script.cut(opening.end(), closing.start())
        yield from filter(None, [unread(script.cut(reached, opening.end()))])
        yield EmbeddedFile("", text.as_fragment() if is_edited else text)
        reached = closing.end()
    yield from filter(None, [unread(script.cut(reached, len(script.text)))])
