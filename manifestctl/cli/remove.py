import click

from manifestctl.cli import options, writing
from manifestctl.cli.help import GroupedCommand
from manifestctl.commands.disable import remove_request


@click.command("remove", cls=GroupedCommand)
@options.pod_name
@writing.session
def command(session: writing.WriteSession, name: str) -> int:
    """Take a manifest out of the directory, and stop its pod.

    Its content stays in the history, and rollback brings it back. Removing a duplicate that does not run leaves
    the pod alone.

    \b
    Examples:
      manifestctl remove haproxy -m "replaced by kube-vip"
      manifestctl remove etcd.yaml.bak --yes
    """
    return session.run(remove_request(session.workspace, name))
