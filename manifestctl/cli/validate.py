from typing import Any

import click

from manifestctl.cli import options
from manifestctl.cli.validating import validate_and_report


@click.command("validate")
@click.argument("paths", nargs=-1, type=click.Path(readable=False, allow_dash=True), metavar="[PATH]...")
@options.directory
@options.option(
    "-k",
    "--kubernetes-version",
    "versions",
    multiple=True,
    metavar="RELEASE",
    help="The kubelet's release, such as 1.34. Repeat it to check ahead of an upgrade. "
    "Default: this node's, else the newest recorded one.",
)
@options.node_name
@options.checks
@options.option("--strict/--no-strict", default=None, help="Fail on warnings too.")
@options.option("-r", "--recursive", is_flag=True, help="Judge each folder of a tree as one node's directory.")
@options.option("--exclude", multiple=True, metavar="GLOB", help="Leave out matching files and folders. Repeatable.")
@options.option("--whole-directory", is_flag=True, help="For a file, judge the directory that holds it.")
@options.option("--config", type=click.Path(readable=False), metavar="FILE", help="Default: .manifestctl.yaml, if any.")
@options.output("sarif", "junit", "github")
def command(**arguments: Any) -> int:
    """Check manifests as the kubelet would read them.

    A directory is judged as a kubelet reads it: every name that does not start with a dot, whatever its
    extension. A file, or - for standard input, is judged alone. Without a PATH, the manifest directory is checked.

    \b
    Examples:
      manifestctl validate
      manifestctl validate -k 1.33 -k 1.34 manifests/
      manifestctl validate --recursive --strict -o sarif nodes/
      render-manifest | manifestctl validate -
    """
    return validate_and_report(**arguments)
