import click

from manifestctl.checking.names import directory_of
from manifestctl.cli import options
from manifestctl.cli.console import console_for, learn_site, show_secrets
from manifestctl.commands.logs import LogRequest, pod_log
from manifestctl.errors import Exit
from manifestctl.node.discovery.site import find_site
from manifestctl.output.logs import line_json, line_text


@click.command("logs")
@options.pod_name
@options.option("-c", "--container", metavar="NAME", help="Default: the pod's first container.")
@options.option("-f", "--follow", is_flag=True, help="Keep printing, across restarts, until interrupted.")
@options.option("-p", "--previous", is_flag=True, help="The container before this one, or that of a failed change.")
@options.option("--tail", type=click.IntRange(-1, 10**9), metavar="N", help="Only the last N lines.")
@options.option("--timestamps", is_flag=True, help="Begin each line with its time.")
@options.site
@options.state_dir
@options.output()
@show_secrets
def command(
    name: str,
    container: str | None,
    follow: bool,
    previous: bool,
    tail: int | None,
    timestamps: bool,
    directory: str | None,
    version: str | None,
    node_name: str | None,
    state_dir: str | None,
    output: str,
) -> int:
    """Print a static pod's log, with the API server down.

    NAME is a file's name or path, a pod's name or its mirror pod's. Where the log quotes a secret of the pod, that
    is hidden.

    \b
    Examples:
      manifestctl logs kube-apiserver --tail 20
      manifestctl logs kube-apiserver --previous
      manifestctl logs -f etcd
    """
    site = find_site(directory_of(name, directory), version, node_name)
    request = LogRequest(name, container, previous, follow, None if tail == -1 else tail, state_dir)
    console = console_for(site, state_dir)

    def tell(remark: str) -> None:
        console.tell([console.error_style(f"manifestctl: {remark}", "dim")])
        # A remark announces another container, whose manifest may have other secrets.
        learn_site(site, state_dir)

    for line in pod_log(site, request, tell):
        if output == "json":
            console.print_json(line_json(line), indent=None, flush=follow)
        else:
            console.print([line_text(line, timestamps)], flush=follow)
    return Exit.OK
