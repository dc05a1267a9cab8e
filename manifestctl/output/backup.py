"""What `backup` has saved, as text and as JSON."""

from collections.abc import Iterator

from manifestctl.commands.backup import Backup
from manifestctl.components.etcd import size_text
from manifestctl.findings import Json
from manifestctl.output.style import Style


def backup_lines(backup: Backup, style: Style) -> Iterator[str]:
    what = f"{backup.path} has {size_text(backup.size)} from {backup.source}, and matches its checksum"
    yield f"{style('saved', 'green')}: {style(what)}"
    if backup.doubt:
        yield f"  {style('warning:', 'yellow')} {style(f'that member may lack the latest writes: {backup.doubt}')}"
    yield "  It holds every Secret. Copy it off this node, with what a restore on a new machine needs too:"
    yield from (style(f"    {path}: {what}") for path, what in backup.needs.items())


def backup_json(backup: Backup) -> Json:
    return {
        "version": 1,
        "path": backup.path,
        "bytes": backup.size,
        "revision": backup.revision,
        "source": backup.source,
        "hasQuorum": backup.doubt is None,
        "needs": list(backup.needs),
    }
