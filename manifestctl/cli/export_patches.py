import os

import click

from manifestctl.checking.file import policy_for
from manifestctl.checking.names import directory_of
from manifestctl.cli import options
from manifestctl.cli.console import console_for, show_secrets
from manifestctl.commands.export.command import export, write_folder
from manifestctl.errors import Exit
from manifestctl.node.discovery.site import find_site
from manifestctl.output.patches import patches_json, patches_lines
from manifestctl.store.reading import read_entry
from manifestctl.upgrades.survey import Survey
from manifestctl.writing.recovery import open_store

PATH = click.Path(readable=False)


@click.command("export-patches")
@click.argument("name", required=False, shell_complete=options.complete_pod_name)
@click.option("--to", "folder", type=PATH, metavar="DIR", help="Write the patches here. Default: only show them.")
@click.option(
    "--base",
    "bases",
    multiple=True,
    type=PATH,
    metavar="FILE",
    help="A pod's manifest as kubeadm wrote it. Repeatable. "
    "Default: what this node's kubeadm writes, else the first recorded revision.",
)
@click.option("--force", is_flag=True, help="Replace or delete the outdated files of an earlier export.")
@options.site
@options.state_dir
@options.output()
@show_secrets
def command(
    name: str | None,
    folder: str | None,
    bases: tuple[str, ...],
    force: bool,
    directory: str | None,
    version: str | None,
    node_name: str | None,
    state_dir: str | None,
    output: str,
) -> int:
    """Turn edits into kubeadm patches, so that an upgrade keeps them.

    The patches hold only what differs from what kubeadm writes with the cluster's configuration, and neither the image
    nor the release's other flags. Without NAME, every pod of kubeadm's is exported. Notes say what a patch cannot keep.

    \b
    Examples:
      manifestctl export-patches
      manifestctl export-patches --to /etc/kubernetes/patches
      manifestctl export-patches kube-apiserver --base original.yaml --to patches
    """
    site = find_site(directory_of(name or "", directory), version, node_name)
    console = console_for(site, state_dir)
    console.gate.learn(lambda: [(False, read_entry(path).content) for path in bases if os.access(path, os.R_OK)])
    survey = Survey(site, policy_for(site), open_store(site.directory, state_dir))
    exports = export(survey, name, bases, folder)
    deleted = write_folder(exports, folder, survey, force) if folder else []
    if output == "json":
        console.print_json(patches_json(exports, folder, deleted, console.gate))
    else:
        console.print(patches_lines(exports, folder, deleted, console.style))
    return Exit.OK
