from collections.abc import Sequence

import click

from manifestctl.checking.file import CheckSettings, policy_for
from manifestctl.checking.names import directory_of, find_timeline
from manifestctl.cli import options
from manifestctl.cli.console import console_for, show_secrets
from manifestctl.commands.diff import FileComparison, compare, compare_node, pod_differences
from manifestctl.errors import UsageError
from manifestctl.node.discovery.site import find_site
from manifestctl.output.console import Console
from manifestctl.output.diff import comparison_diff, node_diff_json, node_diff_lines, revision_diff_lines
from manifestctl.output.differences import difference_json
from manifestctl.store.revisions import Timeline
from manifestctl.store.state import Store, is_host_file
from manifestctl.writing.recovery import open_store


@click.command("diff")
@options.optional_pod_name
@click.option("--from", "old", type=click.IntRange(1), metavar="N", help="Default: the last revision that differs.")
@click.option("--to", "new", type=click.IntRange(1), metavar="N", help="Default: the file as it is now.")
@options.site
@options.state_dir
@options.output()
@show_secrets
def command(
    name: str | None,
    old: int | None,
    new: int | None,
    directory: str | None,
    version: str | None,
    node_name: str | None,
    state_dir: str | None,
    output: str,
) -> None:
    """Show what has changed: flags and fields first, then the text.

    Without NAME, that is all that other programs have changed, added or deleted since manifestctl last wrote or
    snapshotted it. With NAME, it is that manifest's last change, whoever made it, or the difference between two
    revisions. The files that a pod reads are compared too. NAME may be the path of such a file.

    \b
    Examples:
      manifestctl diff
      manifestctl diff kube-apiserver
      manifestctl diff etcd --from 1
      manifestctl diff etcd --from 3 --to 4
    """
    if name is None and (old or new):
        raise UsageError("--from and --to need a NAME, since each file numbers its own revisions")
    site = find_site(directory_of(name or "", directory), version, node_name)
    console, store = console_for(site, state_dir), open_store(site.directory, state_dir)
    if name is None:
        _show_node(console, store, policy_for(site), output)
    else:
        _show_file(console, find_timeline(site, store, name), policy_for(site), (old, new), output)


def _show_file(
    console: Console, timeline: Timeline, policy: CheckSettings, numbers: tuple[int | None, int | None], output: str
) -> None:
    (old, files), new = compare(timeline, policy, *numbers), numbers[1]
    states = f"revision {old}", "now" if new is None else f"revision {new}"
    _learn(console, files)
    diffs = [comparison_diff(file, *states, console.gate) for file in files]
    differences = pod_differences(files[0], policy)
    if output == "json":
        result = {"version": 1, "file": files[0].name, "from": old, "to": new, "diff": "".join(diffs)}
        fields = [difference_json(one, console.gate) for one in differences]
        console.print_json(result | {"files": [file.name for file in files[1:]], "differences": fields})
    elif any(diffs):
        console.print(revision_diff_lines(differences, diffs, console.style))
    else:
        console.tell([f"no difference from revision {old}"])


def _show_node(console: Console, store: Store, policy: CheckSettings, output: str) -> None:
    node = compare_node(store, policy)
    _learn(console, [file for pod in node.pods for file in pod.files])
    if output == "json":
        console.print_json(node_diff_json(node, console.gate))
        return
    console.print(node_diff_lines(node, console.style))
    console.tell(console.error_style(f"{name} was not compared: {reason}") for name, reason in node.unknown)
    if not node.pods:
        console.tell(["nothing differs from what is on record; manifestctl history lists the recorded changes"])


def _learn(console: Console, files: Sequence[FileComparison]) -> None:
    console.gate.learn(lambda: [(is_host_file(file.name), side) for file in files for side in (file.old, file.new)])
