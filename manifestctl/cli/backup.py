import sys

import click

from manifestctl.cli import options
from manifestctl.cli.console import console_for
from manifestctl.commands.backup import backup
from manifestctl.errors import Exit
from manifestctl.node.discovery.site import find_site
from manifestctl.output.backup import backup_json, backup_lines
from manifestctl.output.progress import Counter


@click.command("backup")
@click.argument("file", type=click.Path(readable=False))
@options.site
@options.output()
def command(file: str, directory: str | None, version: str | None, node_name: str | None, output: str) -> int:
    """Save etcd's data as an ordinary snapshot, and verify it.

    FILE gets mode 0600, and replaces an earlier snapshot of that name only once it is whole. Nothing restarts.

    \b
    Examples:
      manifestctl backup /var/backups/etcd-$(date +%F).db
    """
    site = find_site(directory, version, node_name)
    console, counter = console_for(site), Counter(sys.stderr, "saved {:,} of {:,} MiB")
    try:
        saved = backup(site, file, lambda done, size: counter(done >> 20, size >> 20) if sys.stderr.isatty() else None)
    finally:
        counter.clear()
    if output == "json":
        console.print_json(backup_json(saved))
    else:
        console.print(backup_lines(saved, console.style))
    return Exit.OK
