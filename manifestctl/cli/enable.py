import click

from manifestctl.cli import options, writing
from manifestctl.cli.help import GroupedCommand
from manifestctl.commands.disable import enable_request


@click.command("enable", cls=GroupedCommand)
@options.pod_name
@writing.session
def command(session: writing.WriteSession, name: str) -> int:
    """Bring back a disabled manifest, and verify its pod.

    It returns with the owner and mode that it had, after the same checks as any other change.

    \b
    Examples:
      manifestctl enable kube-apiserver
      manifestctl enable haproxy.yaml --dry-run
    """
    return session.run(enable_request(session.workspace, name))
