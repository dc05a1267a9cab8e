import sys

import click

from manifestctl.cli import options
from manifestctl.cli.console import console_for, show_secrets
from manifestctl.commands.doctor.log import examine_log
from manifestctl.errors import UsageError
from manifestctl.output.doctor import examination_json, text_lines
from manifestctl.rules.catalog import known_rules


@click.command("doctor")
@options.option(
    "--log",
    type=click.Path(readable=False, allow_dash=True),
    metavar="FILE",
    help="Explain this kubelet log instead of checking the node. - is standard input.",
)
@options.site
@options.option(
    "--root-dir",
    type=click.Path(exists=True, file_okay=False, readable=False),
    metavar="DIR",
    help="The kubelet's --root-dir, where its sockets are. Default: this node's.",
)
@options.state_dir
@options.option("--ignore", multiple=True, metavar="RULE", help="Silence a rule. Repeatable.")
@options.option("--strict", is_flag=True, help="Fail on warnings too.")
@options.output()
@show_secrets
def command(
    log: str | None,
    directory: str | None,
    version: str | None,
    node_name: str | None,
    root_dir: str | None,
    state_dir: str | None,
    ignore: tuple[str, ...],
    strict: bool,
    output: str,
) -> int:
    """Explain why static pods will not start.

    It checks this node: the kubelet and its settings, the directory, the runtime, the API server's release and
    the plugins' sockets. It names the edits that a kubeadm upgrade will drop, or has dropped. With --log it reads a
    kubelet's log from anywhere: klog, journald or JSON, gzipped or not, also in UTF-16. It changes nothing.

    \b
    Examples:
      manifestctl doctor
      manifestctl doctor --log kubelet.log.gz
      journalctl -u kubelet | manifestctl doctor --log -
    """
    silenced = known_rules(ignore)
    if log is None:
        if sys.platform == "win32":
            raise UsageError("a Windows node cannot be checked", "give the kubelet's log with --log FILE")
        # Only this half needs POSIX.
        from manifestctl.commands.doctor.node import examine_node
        from manifestctl.commands.doctor.upgrades import with_upgrades
        from manifestctl.node.discovery.site import find_site

        site = find_site(directory, version, node_name)
        console = console_for(site, state_dir)
        examination = examine_node(site, root_dir, state_dir, silenced)
        examination = with_upgrades(examination, site, state_dir, silenced).without(silenced)
    else:
        console = console_for(None)
        examination = examine_log(log).without(silenced)
    if output == "json":
        console.print_json(examination_json(examination, console.gate))
    else:
        console.print(text_lines(examination, console.style))
    return examination.exit_code(strict)
