from collections.abc import Callable
from typing import Any

import click

from manifestctl.cli import options, writing
from manifestctl.cli.console import current_gate
from manifestctl.cli.help import GroupedCommand
from manifestctl.cli.options import put_option
from manifestctl.commands.set import request
from manifestctl.commands.set.command import set_in_each, set_values
from manifestctl.errors import UsageError


def change(
    name: str, key: str, form: str, parse: Callable[[str], object], text: str, multiple: bool = True
) -> Callable[[Any], Any]:
    """Unlike other options these have no variable: one left in a shell would change every pod that is set from it."""

    def parsed(_context: click.Context, _parameter: click.Parameter, words: tuple[str, ...]) -> object:
        for setting in words if form.startswith("NAME") else ():
            current_gate().learn_setting(setting)
        try:
            values = [parse(word) for word in words]
        except UsageError as error:
            raise click.BadParameter(str(error)) from None
        if not multiple and len(values) > 1:
            raise click.BadParameter("it can be given only once")
        return values if multiple else next(iter(values), None)

    return click.option(name, key, metavar=form, multiple=True, callback=parsed, help=text)


@click.command("set", cls=GroupedCommand)
@click.argument("names", nargs=-1, required=True, metavar="NAME...", shell_complete=options.complete_pod_name)
@change("--flag", "flags", "NAME=VALUE", request.parse_flag, "Set a flag. Name it twice for a flag that may repeat.")
@change("--unset-flag", "unset_flags", "NAME", request.parse_flag_name, "Remove a flag.")
@change("--add-to-flag", "additions", "NAME=ITEMS", request.parse_flag_items, "Add to a flag's comma-separated list.")
@change("--remove-from-flag", "removals", "NAME=ITEMS", request.parse_flag_items, "Remove from such a list.")
@change("--env", "env", "NAME=VALUE", request.parse_variable, "Set an environment variable.")
@change("--unset-env", "unset_env", "NAME", request.parse_variable_name, "Remove one.")
@change("--mount", "mounts", request.MOUNT_FORM, request.parse_mount, "Mount a path of the host. Default: read-only.")
@change("--unmount", "unmounts", "CONTAINERPATH", request.parse_path, "Remove a mount, and its volume if unused.")
@change("--image", "image", "IMAGE", request.parse_text, "Set the image.", multiple=False)
@change("--container", "container", "NAME", request.parse_text, "The container, among several.", multiple=False)
@put_option
@writing.session
def command(session: writing.WriteSession, names: tuple[str, ...], puts: list[tuple[str, str]], **changes: Any) -> int:
    """Change flags, variables, mounts or the image with one command and one restart.

    Only the lines concerned change: comments, order, quotes, indentation and line ends stay. The result is checked,
    installed and verified like an edit. A second run does nothing. Options can be repeated and combined.

    Several pods are all checked and rehearsed first. They then change one at a time (etcd, the API server, the rest)
    until one fails.

    \b
    Examples:
      manifestctl set kube-apiserver --put /etc/kubernetes/audit.yaml=policy.yaml \\
        --flag audit-policy-file=/etc/kubernetes/audit.yaml \\
        --flag audit-log-path=/var/log/kubernetes/audit.log \\
        --mount /etc/kubernetes/audit.yaml --mount /var/log/kubernetes:rw
      manifestctl set kube-apiserver --add-to-flag enable-admission-plugins=AlwaysPullImages
      manifestctl set kube-scheduler --flag v=4 --unset-flag profiling --dry-run
      manifestctl set kube-scheduler kube-controller-manager --flag profiling=false
      manifestctl set haproxy --container proxy --image haproxy:3.2 --env TZ=UTC
    """
    wanted = request.SetRequest(**changes).checked(bool(puts))
    if len(names) == 1:
        return session.report(set_values(session.workspace, names[0], wanted, puts, session.terminal))
    return session.report_series(set_in_each(session.workspace, names, wanted, puts, session.terminal))
