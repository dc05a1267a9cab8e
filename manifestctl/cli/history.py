import click

from manifestctl.checking.names import directory_of, find_timeline
from manifestctl.cli import options
from manifestctl.cli.console import console_for, show_secrets
from manifestctl.commands.history import node_history
from manifestctl.node.discovery.site import find_site
from manifestctl.output.history import history_json, history_lines, node_history_json, node_history_lines
from manifestctl.writing.recovery import open_store


@click.command("history")
@options.optional_pod_name
@options.site
@options.state_dir
@options.output()
@show_secrets
def command(
    name: str | None,
    directory: str | None,
    version: str | None,
    node_name: str | None,
    state_dir: str | None,
    output: str,
) -> None:
    """List the revisions of a manifest or the node: who changed it, when, why, and how it ended.

    Without NAME, all pods are in one timeline, followed by what other programs have changed since.

    What another program wrote is recorded before manifestctl overwrites it. The first revision and the newest 50
    are kept, also after the file is removed. NAME may be the path of a file that a pod reads.

    \b
    Examples:
      manifestctl history
      manifestctl history kube-apiserver
      manifestctl history etcd -o json
    """
    site = find_site(directory_of(name or "", directory), version, node_name)
    console = console_for(site, state_dir)
    store = open_store(site.directory, state_dir)
    if name is None:
        history = node_history(store)
        if output == "json":
            console.print_json(node_history_json(history))
        else:
            console.print(node_history_lines(history, console.style))
        return
    timeline = find_timeline(site, store, name)
    if output == "json":
        console.print_json(history_json(timeline))
    else:
        console.print(history_lines(timeline, console.style))
