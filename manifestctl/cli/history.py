import click

from manifestctl.checking.names import directory_of, find_timeline
from manifestctl.cli import options
from manifestctl.cli.console import console_for, show_secrets
from manifestctl.node.discovery.site import find_site
from manifestctl.output.history import history_json, history_lines
from manifestctl.writing.recovery import open_store


@click.command("history")
@options.pod_name
@options.site
@options.state_dir
@options.output()
@show_secrets
def command(
    name: str, directory: str | None, version: str | None, node_name: str | None, state_dir: str | None, output: str
) -> None:
    """List a manifest's revisions: who changed it, when, why, and how it ended.

    What another program wrote is recorded before manifestctl overwrites it. The first revision and the newest 50
    are kept, also after the file is removed. NAME may be the path of a file that a pod reads.

    \b
    Examples:
      manifestctl history kube-apiserver
      manifestctl history etcd -o json
    """
    site = find_site(directory_of(name, directory), version, node_name)
    console = console_for(site, state_dir)
    timeline = find_timeline(site, open_store(site.directory, state_dir), name)
    if output == "json":
        console.print_json(history_json(timeline))
    else:
        console.print(history_lines(timeline, console.style))
