import click

from manifestctl.cli import options
from manifestctl.cli.console import console_for, show_secrets
from manifestctl.commands.status import status
from manifestctl.node.discovery.site import find_site
from manifestctl.output.status import overview_json, text_lines
from manifestctl.rules.catalog import known_rules


@click.command("status")
@options.site
@options.state_dir
@options.option("--ignore", multiple=True, metavar="RULE", help="Silence a rule or a cluster check. Repeatable.")
@options.output()
@show_secrets
def command(
    directory: str | None,
    version: str | None,
    node_name: str | None,
    state_dir: str | None,
    ignore: tuple[str, ...],
    output: str,
) -> int:
    """Show what runs, and why not.

    For each pod: the file that wins, its state, restarts and age, whether what runs matches the file, and how the
    last change ended, or when another program changed its files. It asks the container runtime and runs the
    manifest's probes, so it needs no API server.
    The exit code is 1 if the kubelet or a pod is down, a pod differs from its file, or it reports an error such as an
    expired certificate or a cluster check that fails.

    \b
    Examples:
      manifestctl status
      manifestctl status -o json
    """
    site = find_site(directory, version, node_name)
    console = console_for(site, state_dir)
    overview = status(site, state_dir, known_rules(ignore))
    if output == "json":
        console.print_json(overview_json(overview, console.gate))
    else:
        console.print(text_lines(overview, console.style))
    return overview.exit_code
