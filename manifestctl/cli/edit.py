import click

from manifestctl.cli import options, writing
from manifestctl.cli.help import GroupedCommand
from manifestctl.commands.edit import edit


@click.command("edit", cls=GroupedCommand)
@options.pod_name
@options.option(
    "--resume/--no-resume", default=None, help="Go on with an earlier draft, or start afresh. Default: ask."
)
@writing.session
def command(session: writing.WriteSession, name: str, resume: bool | None) -> int:
    """Edit a manifest, or a file that a pod reads, on a private draft; then check, install and verify it.

    NAME is a file name, a path, a pod's name or its mirror pod's. A path may also name a config or a certificate, or
    a file to create. The editor is KUBE_EDITOR, VISUAL, EDITOR or vi. Nothing is installed until it has passed the
    checks and you have seen the difference. On a live node, the pods that read the file are restarted or seen to
    reload it, and a failure is rolled back. A draft that was not installed is kept, and an emptied draft cancels.

    \b
    Examples:
      manifestctl edit kube-apiserver
      EDITOR=nano manifestctl edit etcd -m "raise the quota"
      manifestctl edit /etc/kubernetes/audit.yaml
      manifestctl edit ./manifests/haproxy.yaml
    """
    return session.report(edit(session.workspace, name, resume, session.terminal))
