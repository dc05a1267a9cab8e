import json
import sys

import click

from manifestctl.checking.file import policy_for
from manifestctl.checking.names import directory_of, find_timeline
from manifestctl.cli import options
from manifestctl.commands.diff import compare
from manifestctl.node.discovery.site import find_site
from manifestctl.output.diff import comparison_diff, diff_lines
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

    A change by another program since the last revision counts as the last change. The files that the pod reads are
    compared too, with their secrets hidden. NAME may be the path of such a file.

    \b
    Examples:
      manifestctl diff kube-apiserver
      manifestctl diff etcd --from 1
      manifestctl diff etcd --from 3 --to 4
    """
    site = find_site(directory_of(name, directory), version, node_name)
    timeline = find_timeline(site, open_store(site.directory, state_dir), name)
    old, files = compare(timeline, policy_for(site), old, new)
    diffs = [comparison_diff(file, f"revision {old}", "now" if new is None else f"revision {new}") for file in files]
    if output == "json":
        result = {"version": 1, "file": files[0].name, "from": old, "to": new, "diff": "".join(diffs)}
        print(json.dumps(result | {"files": [file.name for file in files[1:]]}, indent=2))
    elif any(diffs):
        print(*(line for diff in diffs for line in diff_lines(diff, Style(sys.stdout))), sep="\n")
    else:
        print(f"no difference from revision {old}", file=sys.stderr)
