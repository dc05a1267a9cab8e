import click

from manifestctl.cli import options, writing
from manifestctl.cli.help import GroupedCommand
from manifestctl.commands.disable import disable_request


@click.command("disable", cls=GroupedCommand)
@options.pod_name
@writing.session
def command(session: writing.WriteSession, name: str) -> int:
    """Stop a static pod, and keep its manifest for enable.

    The manifest moves into the state directory. On a live node, the command waits until the pod has stopped.

    \b
    Examples:
      manifestctl disable kube-apiserver -m "restoring etcd"
      manifestctl enable kube-apiserver
    """
    return session.run(disable_request(session.workspace, name))
