import sys
from collections.abc import Callable, Iterator
from importlib import import_module

import click

from manifestctl.cli import options
from manifestctl.output.progress import Counter
from manifestctl.output.style import Style, complaint
from manifestctl.workflows.check import policy_for
from manifestctl.workflows.config import find_config, load_config
from manifestctl.workflows.site import find_sites
from manifestctl.workflows.targets import Selection
from manifestctl.workflows.validate import Validation, validate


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
def command(
    paths: tuple[str, ...],
    directory: str | None,
    versions: tuple[str, ...],
    node_name: str | None,
    ignore: tuple[str, ...],
    schemas: tuple[str, ...],
    strict: bool | None,
    recursive: bool,
    exclude: tuple[str, ...],
    whole_directory: bool,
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
      render-manifest | manifestctl validate -
    """
    settings = load_config(config or find_config())
    sites = find_sites(directory, versions or settings.versions, node_name or settings.node_name)
    policy = policy_for(sites[0], settings.ignore + ignore, settings.schemas + schemas)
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
    module = import_module(f"manifestctl.output.{'validation' if output in ('text', 'json') else output}")
    return getattr(module, f"{output}_lines")  # type: ignore[no-any-return]
