import click

from manifestctl.cli import options
from manifestctl.cli.console import console_for, show_secrets
from manifestctl.commands.snapshot import snapshot
from manifestctl.errors import Exit
from manifestctl.node.discovery.site import find_site
from manifestctl.output.history import snapshot_json, snapshot_lines
from manifestctl.store.state import Store


@click.command("snapshot")
@options.option("-m", "--message", default="", metavar="TEXT", help="Why, for the history.")
@options.site
@options.state_dir
@options.output()
@show_secrets
def command(
    message: str, directory: str | None, version: str | None, node_name: str | None, state_dir: str | None, output: str
) -> int:
    """Record every manifest and the files that it reads, with whether its pod works.

    After a later edit by hand, or a deletion, diff shows it, and rollback --all returns to this state. It restarts
    nothing, and records nothing twice. Of a private key it keeps only a digest. The exit code is 3 if a file could
    not be recorded.

    \b
    Examples:
      manifestctl snapshot -m "before the maintenance"
      manifestctl rollback --all
    """
    site = find_site(directory, version, node_name)
    console = console_for(site, state_dir)
    pods = snapshot(site, Store(site.directory, state_dir), message)
    if output == "json":
        console.print_json(snapshot_json(pods))
    else:
        console.print(snapshot_lines(pods, site.directory, console.style))
    return Exit.OK if all(pod.revision for pod in pods) else Exit.TROUBLE
