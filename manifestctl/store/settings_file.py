"""Reads a YAML or JSON file that configures a command. A fault in it is wrong usage, not a finding."""

from manifestctl.document.document import Document
from manifestctl.document.source import Refused
from manifestctl.errors import UsageError, describe
from manifestctl.store.reading import read_entry


def read_settings_file(path: str) -> Document:
    try:
        entry = read_entry(path)
        if entry.kind != "file":
            raise UsageError(f"cannot read {path}: it is not a regular file")
        return Document(entry.content)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {describe(error)}") from None
    except Refused as refused:
        place = refused.finding.place
        where = f"{path}:{place.line}:{place.column}" if place else path
        raise UsageError(f"{where}: {refused}", refused.finding.fix) from None
