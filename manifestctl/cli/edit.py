import click

from manifestctl.checking.names import resolve
from manifestctl.cli import options, writing
from manifestctl.commands.edit import edit


@click.command("edit")
@options.pod_name
@options.option(
    "--resume/--no-resume", default=None, help="Go on with an earlier draft, or start afresh. Default: ask."
)
@writing.session
def command(session: writing.WriteSession, name: str, resume: bool | None) -> int:
    """Edit a manifest on a private draft; then check, install and verify it.

    NAME is a file name, a path, a pod's name or its mirror pod's. The editor is KUBE_EDITOR, VISUAL, EDITOR or vi.
    Nothing reaches the directory until it has passed the checks and you have seen the difference. On a live node,
    a pod that then fails is rolled back. A draft that was not installed is kept, and an emptied draft cancels.

    \b
    Examples:
      manifestctl edit kube-apiserver
      EDITOR=nano manifestctl edit etcd -m "raise the quota"
      manifestctl edit ./manifests/haproxy.yaml
    """
    return session.report(edit(session.workspace, resolve(session.workspace.site, name), resume, session.terminal))
