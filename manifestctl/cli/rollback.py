import click

from manifestctl.cli import options, writing
from manifestctl.commands.rollback.request import rollback_request


@click.command("rollback")
@options.pod_name
@click.option("--to", "number", type=click.IntRange(1), metavar="N", help="The revision, as history numbers it.")
@writing.session
def command(session: writing.WriteSession, name: str, number: int | None) -> int:
    """Put an earlier revision back, with the files that its pod read, and verify it.

    Without --to, that is the last other state that was seen to work, and the plan says why it was chosen. It also
    brings back a removed file, and takes over from a change that is still being verified. A file that somebody has
    edited since stays, and so does a credential, unless NAME is its path.

    \b
    Examples:
      manifestctl rollback kube-apiserver
      manifestctl rollback etcd --to 3
      manifestctl rollback kube-apiserver --restart-kubelet
    """
    request = rollback_request(session.workspace, name, number)
    session.terminal.tell(f"{request.files[0].name}: {request.note}")
    return session.run(request)
