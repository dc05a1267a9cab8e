import click

from manifestctl.cli import options, writing
from manifestctl.commands.restart import restart_request


@click.command("restart")
@options.pod_name
@writing.session
def command(session: writing.WriteSession, name: str) -> int:
    """Restart a static pod, and prove that a new container runs.

    This is the step after renewing certificates or changing a file that the pod reads when it starts. The manifest
    keeps its content and never leaves the directory.

    \b
    Examples:
      manifestctl restart kube-apiserver -m "certificates renewed"
      manifestctl restart etcd --yes --timeout 600
    """
    return session.run(restart_request(session.workspace, name))
