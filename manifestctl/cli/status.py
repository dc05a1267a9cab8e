import json
import sys

import click

from manifestctl.cli import options
from manifestctl.commands.status import status
from manifestctl.node.discovery.site import find_site
from manifestctl.output.status import overview_json, text_lines
from manifestctl.output.style import Style


@click.command("status")
@options.site
@options.state_dir
@options.output()
def command(
    directory: str | None, version: str | None, node_name: str | None, state_dir: str | None, output: str
) -> int:
    """Show what runs, and why not.

    For each pod: the file that wins, its state, restarts and age, whether what runs matches the file, and how the
    last change ended. It asks the container runtime and runs the manifest's probes, so it needs no API server.
    The exit code is 1 if the kubelet or a pod is down, or a pod differs from its file.

    \b
    Examples:
      manifestctl status
      manifestctl status -o json
    """
    overview = status(find_site(directory, version, node_name), state_dir)
    if output == "json":
        print(json.dumps(overview_json(overview), indent=2))
    else:
        print(*text_lines(overview, Style(sys.stdout)), sep="\n")
    return overview.exit_code
