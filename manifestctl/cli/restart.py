import click

from manifestctl.cli import options, writing
from manifestctl.cli.help import GroupedCommand
from manifestctl.commands.restart import restart_requests


@click.command("restart", cls=GroupedCommand)
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=options.complete_pod_name)
@click.option(
    "--stale",
    is_flag=True,
    help="Restart each pod that runs with an older certificate or config file than the one on disk. "
    "With NAME, only those among them.",
)
@writing.session
def command(session: writing.WriteSession, names: tuple[str, ...], stale: bool) -> int:
    """Restart static pods, and prove that new containers run.

    This is the step after renewing certificates or changing a file that the pod reads when it starts. The manifest
    keeps its content and never leaves the directory. Several pods are all checked and rehearsed first. They then
    restart one at a time (etcd, the API server, the rest) until one fails.

    \b
    Examples:
      manifestctl restart --stale -m "certificates renewed"
      manifestctl restart kube-scheduler kube-controller-manager
      manifestctl restart etcd --yes --timeout 600
    """
    requests, left = restart_requests(session.workspace, names, stale)
    if len(names) == 1 and not stale:
        return session.run(requests[0])
    return session.run_series(requests, left)
