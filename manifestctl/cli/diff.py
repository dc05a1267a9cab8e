import json
import sys

import click

from manifestctl.checking.names import directory_of, find_timeline
from manifestctl.cli import options
from manifestctl.commands.diff import compare
from manifestctl.node.site import find_site
from manifestctl.output.diff import diff_lines, unified
from manifestctl.output.style import Style
from manifestctl.writing.recovery import open_store


@click.command("diff")
@options.pod_name
@click.option("--from", "old", type=click.IntRange(1), metavar="N", help="Default: the last revision that differs.")
@click.option("--to", "new", type=click.IntRange(1), metavar="N", help="Default: the file as it is now.")
@options.site
@options.state_dir
@options.output()
def command(
    name: str,
    old: int | None,
    new: int | None,
    directory: str | None,
    version: str | None,
    node_name: str | None,
    state_dir: str | None,
    output: str,
) -> None:
    """Show the last change to a manifest, or the difference between two revisions.

    A change by another program since the last revision counts as the last change.

    \b
    Examples:
      manifestctl diff kube-apiserver
      manifestctl diff etcd --from 1
      manifestctl diff etcd --from 3 --to 4
    """
    site = find_site(directory_of(name, directory), version, node_name)
    timeline = find_timeline(site, open_store(site.directory, state_dir), name)
    file, pair = timeline.history.name, compare(timeline, old, new)
    new_label = f"{file} (now)" if new is None else f"{file} (revision {new})"
    diff = unified(pair.old, pair.new, f"{file} (revision {pair.old_number})", new_label)
    if output == "json":
        print(json.dumps({"version": 1, "file": file, "from": pair.old_number, "to": new, "diff": diff}, indent=2))
    elif diff:
        print("\n".join(diff_lines(diff, Style(sys.stdout))))
    else:
        print(f"no difference from revision {pair.old_number}", file=sys.stderr)
