import os
import sys
from collections.abc import Callable, Iterator

import click

from manifestctl.checking.batch import Validation, validate
from manifestctl.checking.config import find_config, load_config
from manifestctl.checking.file import policy_for
from manifestctl.checking.hosts import RootHost
from manifestctl.checking.targets import Selection
from manifestctl.cli import options
from manifestctl.node.site import DEFAULT_DIRECTORY, find_sites
from manifestctl.output.github import github_lines
from manifestctl.output.progress import Counter
from manifestctl.output.style import Style, complaint
from manifestctl.output.validation import json_lines, text_lines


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
@options.option(
    "--root",
    type=click.Path(exists=True, file_okay=False),
    metavar="DIR",
    help="Stands for the node's /: the files that flags name are read below it, and an absent one is a note. "
    "Without a PATH, its manifest directory is checked.",
)
@options.option("--config", type=click.Path(readable=False), metavar="FILE", help="Default: .manifestctl.yaml, if any.")
@options.output("sarif", "junit", "github")
def command(
    paths: tuple[str, ...],
    versions: tuple[str, ...],
    directory: str | None,
    node_name: str | None,
    ignore: tuple[str, ...],
    schemas: tuple[str, ...],
    strict: bool | None,
    recursive: bool,
    exclude: tuple[str, ...],
    whole_directory: bool,
    root: str | None,
    config: str | None,
    output: str,
) -> int:
    """Check manifests as the kubelet would read them.

    A directory is judged as a kubelet reads it: every name that does not start with a dot, whatever its
    extension. A file, or - for standard input, is judged alone. Without a PATH, the manifest directory is checked.

    \b
    Examples:
      manifestctl validate
      manifestctl validate -k 1.33 -k 1.34 manifests/
      manifestctl validate --recursive --strict -o sarif nodes/
      manifestctl validate --root nodes/cp1
      render-manifest | manifestctl validate -
    """
    settings = load_config(config or find_config())
    sites = find_sites(directory, versions or settings.versions, node_name or settings.node_name)
    policy = policy_for(sites[0], settings.ignore + ignore, settings.schemas + schemas)
    if root:
        policy = policy._replace(host=RootHost(root))
        paths = paths or (directory or os.path.join(root, DEFAULT_DIRECTORY.lstrip("/")),)
    selection = Selection(recursive, whole_directory, settings.exclude + exclude)
    counter = Counter(sys.stderr)
    try:
        validation = validate(
            paths or [sites[0].directory],
            sites,
            policy._replace(fingerprints=output == "json"),
            selection,
            counter if sys.stderr.isatty() else None,
        )._replace(strict=settings.strict if strict is None else strict)
    finally:
        counter.clear()
    sys.stdout.writelines(f"{line}\n" for line in _renderer(output)(validation, Style(sys.stdout)))
    sys.stdout.flush()
    for trouble in validation.troubles:
        print(complaint(str(trouble), trouble.hint, sys.stderr), file=sys.stderr)
    return validation.exit_code


def _renderer(output: str) -> Callable[[Validation, Style], Iterator[str]]:
    """Imports only the format that is asked for, since some need much of the standard library."""
    match output:
        case "sarif":
            from manifestctl.output.sarif import sarif_lines

            return sarif_lines
        case "junit":
            from manifestctl.output.junit import junit_lines

            return junit_lines
        case "github":
            return github_lines
        case "json":
            return json_lines
        case _:
            return text_lines
