import click

from manifestctl.checking.names import directory_of, find_timeline
from manifestctl.cli import options
from manifestctl.cli.console import console_for
from manifestctl.cli.terminal import ask_on_terminal
from manifestctl.commands.purge import files_with_history, old_revisions, purge
from manifestctl.errors import Exit, UsageError
from manifestctl.node.discovery.site import find_site
from manifestctl.output.style import plural, safe
from manifestctl.store.lock import locked
from manifestctl.store.snapshots import all_but_newest
from manifestctl.writing.recovery import open_store


@click.command("purge")
@click.argument("name", required=False, shell_complete=options.complete_pod_name)
@click.option("--keep", type=click.IntRange(1), metavar="N", help="How many of each file's stay.")
@click.option("--etcd-snapshots", "takes_snapshots", is_flag=True, help="Delete every snapshot of etcd that was saved.")
@options.option("--dry-run", is_flag=True, help="List what would go, and delete nothing.")
@options.option("-y", "--yes", is_flag=True, help="Do not ask before deleting.")
@options.site
@options.state_dir
@options.output()
def command(
    name: str | None,
    keep: int | None,
    takes_snapshots: bool,
    dry_run: bool,
    yes: bool,
    directory: str | None,
    version: str | None,
    node_name: str | None,
    state_dir: str | None,
    output: str,
) -> int:
    """Delete old revisions for good, such as those that hold a retired key.

    NAME is a pod, which stands for its files too, or the path of one file. Without it, every history is purged,
    and the newest N snapshots of etcd stay. The first revision goes as well; without kubeadm, export-patches then
    needs --base.
    Drafts and disabled manifests stay.

    \b
    Examples:
      manifestctl purge /etc/kubernetes/encryption.yaml --keep 1
      manifestctl purge --keep 10 --dry-run
      manifestctl purge --etcd-snapshots
    """
    if keep is None and (name or not takes_snapshots):
        raise UsageError("say with --keep N how many revisions stay, or give only --etcd-snapshots")
    site = find_site(directory_of(name or "", directory), version, node_name)
    store = open_store(site.directory, state_dir)
    names = files_with_history(store, find_timeline(site, store, name).history.name if name else None)
    old = old_revisions(store, names, keep) if keep else {}
    snapshots = all_but_newest(store, 0 if takes_snapshots else keep or 0) if takes_snapshots or not name else []
    console = console_for(None)
    say = console.tell if output == "json" else console.print
    for file, numbers in old.items():
        say([f"{safe(file)}: {plural(len(numbers), 'revision')}, up to number {numbers[-1]}"])
    for path in snapshots:
        say([f"{safe(str(path))}: a snapshot of etcd"])
    is_wanted = bool(old or snapshots) and not dry_run
    is_agreed = is_wanted and (yes or bool(ask_on_terminal("Delete for good?")))
    if is_agreed:
        with locked(store, "purge"):
            purge(store, old, snapshots)
    if output == "json":
        answer = {"version": 1, "changed": is_agreed, "dryRun": dry_run, "revisions": old}
        console.print_json(answer | {"etcdSnapshots": list(map(str, snapshots))})
    else:
        say(["they are deleted" if is_agreed else "nothing was deleted"])
    return Exit.FAULTS if is_wanted and not is_agreed else Exit.OK
