import click

from manifestctl.checking.file import policy_for
from manifestctl.checking.names import directory_of, find_timeline
from manifestctl.cli import options
from manifestctl.cli.console import console_for, show_secrets
from manifestctl.commands.diff import compare
from manifestctl.node.discovery.site import find_site
from manifestctl.output.diff import comparison_diff, diff_lines
from manifestctl.store.state import is_host_file
from manifestctl.writing.recovery import open_store


@click.command("diff")
@options.pod_name
@click.option("--from", "old", type=click.IntRange(1), metavar="N", help="Default: the last revision that differs.")
@click.option("--to", "new", type=click.IntRange(1), metavar="N", help="Default: the file as it is now.")
@options.site
@options.state_dir
@options.output()
@show_secrets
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
    compared too. NAME may be the path of such a file.

    \b
    Examples:
      manifestctl diff kube-apiserver
      manifestctl diff etcd --from 1
      manifestctl diff etcd --from 3 --to 4
    """
    site = find_site(directory_of(name, directory), version, node_name)
    console = console_for(site, state_dir)
    timeline = find_timeline(site, open_store(site.directory, state_dir), name)
    old, files = compare(timeline, policy_for(site), old, new)
    states = f"revision {old}", "now" if new is None else f"revision {new}"
    console.gate.learn(lambda: [(is_host_file(file.name), side) for file in files for side in (file.old, file.new)])
    diffs = [comparison_diff(file, *states, console.gate) for file in files]
    if output == "json":
        result = {"version": 1, "file": files[0].name, "from": old, "to": new, "diff": "".join(diffs)}
        console.print_json(result | {"files": [file.name for file in files[1:]]})
    elif any(diffs):
        console.print(line for diff in diffs for line in diff_lines(diff, console.style))
    else:
        console.tell([f"no difference from revision {old}"])
