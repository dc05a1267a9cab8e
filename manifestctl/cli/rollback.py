import click

from manifestctl.cli import options, writing
from manifestctl.commands.rollback import rollback_request


@click.command("rollback")
@options.pod_name
@click.option("--to", "number", type=click.IntRange(1), metavar="N", help="The revision, as history numbers it.")
@writing.session
def command(session: writing.WriteSession, name: str, number: int | None) -> int:
    """Put an earlier revision of a manifest back, and verify it.

    Without --to, that is the newest one with other content that is not known to have failed. It also brings back
    a removed file, and takes over from a change that is still being verified.

    \b
    Examples:
      manifestctl rollback kube-apiserver
      manifestctl rollback etcd --to 3
      manifestctl rollback kube-apiserver --restart-kubelet
    """
    request = rollback_request(session.workspace, name, number)
    session.terminal.tell(f"{request.files[0].name}: {request.note}")
    return session.run(request)
