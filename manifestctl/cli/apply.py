import click

from manifestctl.cli import writing
from manifestctl.cli.help import GroupedCommand
from manifestctl.cli.options import put_option
from manifestctl.commands.apply import apply_requests, find_sources
from manifestctl.commands.lost_edits import lost_edit_requests
from manifestctl.errors import UsageError


@click.command("apply", cls=GroupedCommand)
@click.option(
    "-f",
    "--filename",
    "given",
    multiple=True,
    type=click.Path(readable=False, allow_dash=True),
    metavar="PATH",
    help="A manifest to install, or a directory of them; - reads standard input. Repeatable.",
)
@click.option("--name", "file_name", metavar="FILENAME", help="The name that it gets in the directory.")
@click.option(
    "--lost-edits", is_flag=True, help="Put back the edits that a kubeadm upgrade has dropped, as doctor names them."
)
@put_option
@writing.session
def command(
    session: writing.WriteSession,
    given: tuple[str, ...],
    file_name: str | None,
    lost_edits: bool,
    puts: list[tuple[str, str]],
) -> int:
    """Install manifests from files: checked, atomic and verified.

    It replaces the file that already defines the pod. A new pod's file is named like its source, or else after the
    pod. A second run with the same content does nothing. With --put, it needs no -f.

    Several pods are all checked and rehearsed first. They then change one at a time (etcd, the API server, the rest)
    until one fails.

    \b
    Examples:
      manifestctl apply -f haproxy.yaml
      manifestctl apply -f new.yaml --name etcd.yaml --dry-run
      manifestctl apply -f manifests/ -f haproxy.yaml
      manifestctl apply --put /etc/kubernetes/audit.yaml=new-policy.yaml
      manifestctl apply --lost-edits
      render-manifest | manifestctl apply -f - --yes -o json
    """
    if lost_edits:
        if given or file_name or puts:
            raise UsageError("--lost-edits goes with none of -f, --name and --put")
        return session.run_series(lost_edit_requests(session.workspace))
    files, left = find_sources(given)
    requests = apply_requests(session.workspace, files, file_name, puts)
    if len(given) < 2 and files == list(given):
        return session.run(requests[0])
    return session.run_series(requests, left)
