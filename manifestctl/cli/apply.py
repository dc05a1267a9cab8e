import click

from manifestctl.cli import writing
from manifestctl.cli.put import put_option
from manifestctl.commands.apply import apply_request


@click.command("apply")
@click.option(
    "-f",
    "--filename",
    "source",
    type=click.Path(readable=False, allow_dash=True),
    metavar="FILE",
    help="The manifest to install; - reads standard input.",
)
@click.option("--name", "file_name", metavar="FILENAME", help="The name that it gets in the directory.")
@put_option
@writing.session
def command(
    session: writing.WriteSession, source: str | None, file_name: str | None, puts: list[tuple[str, str]]
) -> int:
    """Install a manifest from a file: checked, atomic and verified.

    It replaces the file that already defines the pod. A new pod's file is named like FILE, or else after the pod.
    A second run with the same content does nothing. With --put, it needs no -f.

    \b
    Examples:
      manifestctl apply -f haproxy.yaml
      manifestctl apply -f new.yaml --name etcd.yaml --dry-run
      manifestctl apply --put /etc/kubernetes/audit.yaml=new-policy.yaml
      render-manifest | manifestctl apply -f - --yes -o json
    """
    return session.run(apply_request(session.workspace, source, file_name, puts))
