import click

from manifestctl.cli import options, writing
from manifestctl.cli.help import GroupedCommand
from manifestctl.commands.rollback.node import node_rollback
from manifestctl.commands.rollback.request import rollback_request
from manifestctl.errors import UsageError
from manifestctl.output.history import snapshot_title


@click.command("rollback", cls=GroupedCommand)
@options.optional_pod_name
@click.option("--to", "number", type=click.IntRange(1), metavar="N", help="The revision, as history numbers it.")
@click.option("--all", "is_all", is_flag=True, help="Return every pod and its files to the last snapshot.")
@writing.session
def command(session: writing.WriteSession, name: str | None, number: int | None, is_all: bool) -> int:
    """Put an earlier revision back, with the files that its pod read, and verify it.

    Without --to, that is the last other state that was seen to work, and the plan says why it was chosen. It also
    brings back a removed file, and takes over from a change that is still being verified. A file that somebody has
    edited since stays, and so does a credential, unless NAME is its path.

    With --all, those go back too, and a pod that is new since the snapshot is taken out. It asks once, and changes
    one pod at a time (etcd, the API server, the rest) until one fails. etcd's data stays as it is.

    \b
    Examples:
      manifestctl rollback kube-apiserver
      manifestctl rollback etcd --to 3
      manifestctl rollback --all --dry-run
      manifestctl rollback kube-apiserver --restart-kubelet
    """
    if is_all:
        if name is not None or number:
            raise UsageError("--all takes neither a NAME nor --to")
        snapshot, requests, left = node_rollback(session.workspace)
        session.terminal.tell(f"back to {snapshot_title(snapshot)}")
        return session.run_series(requests, left)
    if name is None:
        raise UsageError("name the pod to roll back, or give --all")
    request = rollback_request(session.workspace, name, number)
    session.terminal.tell(f"{request.files[0].name}: {request.note}")
    return session.run(request)
