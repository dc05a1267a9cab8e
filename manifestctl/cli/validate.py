import os
import sys
from collections.abc import Sequence

import click

from manifestctl.checking.batch import Validation, validate
from manifestctl.checking.file import CheckSettings, policy_for
from manifestctl.checking.hosts import RootHost
from manifestctl.checking.releases import for_upgrade
from manifestctl.checking.targets import Selection
from manifestctl.cli import options
from manifestctl.cli.console import console_for, show_secrets
from manifestctl.errors import UsageError
from manifestctl.node.discovery.site import DEFAULT_DIRECTORY, Site, find_sites
from manifestctl.output.progress import Counter
from manifestctl.output.reports import parse_report, print_report, write_report
from manifestctl.repository.settings import find_config, load_config


@click.command("validate")
@click.argument("paths", nargs=-1, type=click.Path(readable=False, allow_dash=True), metavar="[PATH]...")
@options.directory
@options.option(
    "-k",
    "--kubernetes-version",
    "versions",
    multiple=True,
    metavar="RELEASE",
    help="The kubelet's release, such as 1.34. Repeat it for several kubelets. "
    "Default: this node's, else that of the control-plane images, else the newest recorded one.",
)
@options.option(
    "--upgrade-to",
    metavar="RELEASE",
    help="Judge flags, feature gates and config files as that release's programs would, whatever the images say. "
    "On a kubeadm node, also name the edits that the upgrade drops.",
)
@options.node_name
@options.state_dir
@options.checks
@options.option("--strict/--no-strict", default=None, help="Fail on warnings too.")
@options.option(
    "--discover/--no-discover",
    default=None,
    help="Find static pods, control-plane flags and config files in a repository, whatever wraps them; skip the rest.",
)
@options.option("--base", metavar="REV", help="Also say what the difference from this git revision will do.")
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
@options.option(
    "--pre-commit",
    is_flag=True,
    help="For the pre-commit hook: also judge the folders that the commit takes a file from, and need no PATH.",
)
@options.output("sarif", "junit", "github", "markdown")
@options.option(
    "--report",
    "report_files",
    multiple=True,
    metavar="FORMAT=FILE",
    help="Also write the result to a file. Repeatable.",
)
@show_secrets
def command(
    paths: tuple[str, ...],
    versions: tuple[str, ...],
    upgrade_to: str | None,
    directory: str | None,
    node_name: str | None,
    state_dir: str | None,
    ignore: tuple[str, ...],
    schemas: tuple[str, ...],
    strict: bool | None,
    recursive: bool,
    exclude: tuple[str, ...],
    whole_directory: bool,
    root: str | None,
    config: str | None,
    output: str,
    report_files: tuple[str, ...],
    discover: bool | None,
    base: str | None,
    pre_commit: bool,
) -> int:
    """Check manifests as the kubelet would read them.

    A directory is judged as a kubelet reads it: every name that does not start with a dot, whatever its
    extension. A file, or - for standard input, is judged alone. Without a PATH, the manifest directory is checked.

    \b
    Examples:
      manifestctl validate
      manifestctl validate --upgrade-to 1.35 manifests/
      manifestctl validate --recursive --strict -o sarif nodes/
      manifestctl validate --discover --base origin/main --report sarif=found.sarif
      manifestctl validate --root nodes/cp1
      render-manifest | manifestctl validate -
    """
    reports = [parse_report(word) for word in report_files]
    settings = load_config(config or find_config())
    sites = find_sites(directory, versions or settings.versions, node_name or settings.node_name)
    policy = policy_for(sites[0], settings.ignore + ignore, settings.schemas + schemas)
    policy = policy._replace(fingerprints="json" in (output, *dict(reports)))
    if discover and (recursive or whole_directory):
        raise UsageError("--discover goes through the tree by itself", "leave out --recursive and --whole-directory")
    if discover is None:
        discover = settings.discover and not (recursive or whole_directory or directory or root)
    if root:
        policy = policy._replace(host=RootHost(root))
        paths = paths or (directory or os.path.join(root, DEFAULT_DIRECTORY.lstrip("/")),)
    own = sites[0]
    sites, policy = for_upgrade(upgrade_to, sites, policy)
    if pre_commit:
        from manifestctl.repository.git import folders_of_deleted_files

        paths = (*paths, *folders_of_deleted_files())
    elif not paths:
        paths = (directory,) if directory else settings.paths or ("." if discover else sites[0].directory,)
    recursive = recursive or (settings.recursive and not whole_directory)
    selection = Selection(
        recursive, whole_directory, settings.exclude + exclude, discover, whole_directory or pre_commit or bool(base)
    )
    validation = _validated(paths, sites, policy, selection)._replace(
        strict=settings.strict if strict is None else strict
    )
    if upgrade_to and own.kubelet and not root:
        from manifestctl.upgrades.validation import with_dropped_edits

        validation = with_dropped_edits(validation, own, policy, state_dir)
    if base:
        from manifestctl.repository.base import compared

        validation = compared(validation, base, paths, policy, selection)
    console = console_for(None)
    print_report(validation, output, console)
    for trouble in validation.troubles:
        console.complain(str(trouble), trouble.hint)
    for report in reports:
        write_report(validation, *report)
    return validation.exit_code


def _validated(paths: Sequence[str], sites: Sequence[Site], policy: CheckSettings, selection: Selection) -> Validation:
    counter = Counter(sys.stderr)
    progress = counter if sys.stderr.isatty() else None
    try:
        if not selection.discover:
            return validate(paths, sites, policy, selection, progress)
        from manifestctl.repository.discovery import discover

        return discover(paths, sites, policy, selection, progress)
    finally:
        counter.clear()
