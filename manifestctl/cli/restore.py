import click

from manifestctl.cli import writing
from manifestctl.cli.help import GroupedCommand
from manifestctl.commands.restore.request import restore


@click.command("restore", cls=GroupedCommand)
@click.argument("file", type=click.Path(readable=False))
@click.option(
    "--alone",
    is_flag=True,
    help="On one etcd member of several, start a new cluster of this member alone. The others must be stopped.",
)
@writing.session
def command(session: writing.WriteSession, file: str, alone: bool) -> int:
    """Put a snapshot of etcd back, and verify the control plane.

    Every write since the snapshot is lost. Before anything stops, FILE is verified, unpacked beside etcd's data and
    tried with this node's API server. The present data is set aside, and comes back if the restored cluster fails.
    FILE may also be a directory that a restore has set aside.

    \b
    Examples:
      manifestctl restore /var/backups/etcd.db --dry-run
      manifestctl restore /var/backups/etcd.db
    """
    return session.report(restore(session.workspace, file, alone, session.terminal))
