"""Finds the command."""

import io
from collections.abc import Sequence
from copy import copy
from importlib import import_module

import click

from manifestctl import __version__
from manifestctl.cli.boundary import OutputLost, RunState
from manifestctl.errors import Exit, ManifestctlError
from manifestctl.output.console import Console
from manifestctl.suggestions import nearest

# Each is `command` in the module of its name, which is imported only when it is needed.
SECTIONS = {
    "Check": ("validate", "explain", "watch"),
    "Change": ("edit", "apply", "set", "restart", "disable", "enable", "remove", "tidy"),
    "Revisions": ("history", "diff", "rollback", "snapshot", "purge", "export-patches"),
    "etcd's data": ("backup", "restore"),
    "Inspect the node": ("status", "logs", "doctor"),
    "Set up": ("completion",),
}
POSIX_MODULES = ("fcntl", "grp", "pwd", "termios")
# These only tune a run, so a later one may override what a wrapper script has put first.
SETTINGS = {
    *("--dir", "--kubernetes-version", "--node-name", "--root-dir", "--state-dir", "--output", "--message", "--tail"),
    *("--timeout", "--drain", "--swap", "--kubelet-restart-command"),
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in SECTIONS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        try:
            command: click.Command = import_module(f"manifestctl.cli.{cmd_name.replace('-', '_')}").command
        except ModuleNotFoundError as error:
            if error.name not in POSIX_MODULES:
                raise
            return _unavailable(cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        is_unknown = args[0] not in self.list_commands(ctx) and not ctx.resilient_parsing
        if is_unknown and (near := nearest(args[0], self.list_commands(ctx), 0.6)):
            ctx.fail(f"No such command {args[0]!r}. Did you mean {near!r}?")
        name, command, words = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            refuse_repeats(ctx, command, words)
        return name, command, words

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError as error:
            raise OutputLost(error) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in SECTIONS.items():
            commands = {name: command for name in names if (command := self.get_command(ctx, name))}
            with formatter.section(title):
                formatter.write_dl([(name, command.get_short_help_str(200)) for name, command in commands.items()])


def _unavailable(name: str) -> click.Command:
    def refuse() -> None:
        raise ManifestctlError(f"{name} needs Linux", "validate and doctor --log work on any system")

    anything = {"ignore_unknown_options": True, "allow_extra_args": True}
    return click.Command(name, anything, refuse, help="Needs Linux.")


@click.group(
    "manifestctl", cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, "-V", "--version", message="%(prog)s %(version)s")
def program() -> None:
    """Edit, validate and watch Kubernetes static pod manifests safely.

    \b
    Examples:
      manifestctl edit kube-apiserver     change a pod without risking the cluster
      manifestctl validate manifests/     judge a directory as a kubelet would
      manifestctl watch                   see how the kubelet takes each change
    """


def dispatch(state: RunState) -> int:
    try:
        return int(program.main(prog_name="manifestctl", standalone_mode=False, obj=state) or Exit.OK)
    except click.ClickException as error:
        error.show(said := io.StringIO())
        Console(state.gate).tell(said.getvalue().splitlines())
        return error.exit_code
    except click.Abort:
        raise KeyboardInterrupt from None


def refuse_repeats(context: click.Context, command: click.Command, words: Sequence[str]) -> None:
    singles = [one for one in command.params if _takes_one_input(one)]
    collector = copy(command)
    collector.params = [_repeatable(one) if one in singles else one for one in command.params]
    own_context = click.Context(command, context, command.name, **command.context_settings)
    try:
        given = collector.make_parser(own_context).parse_args(list(words))[0]
    except click.UsageError:
        # The real parse reports it.
        return
    for option in singles:
        values = given.get(option.name or "")
        if isinstance(values, list) and len(set(values)) > 1:
            listed = " and ".join(map(repr, dict.fromkeys(values)))
            own_context.fail(f"{max(option.opts, key=len)} takes one value, and was given {listed}.")


def _takes_one_input(parameter: click.Parameter) -> bool:
    has_value = isinstance(parameter, click.Option) and not parameter.is_flag
    return has_value and not parameter.multiple and SETTINGS.isdisjoint(parameter.opts)


def _repeatable(option: click.Parameter) -> click.Parameter:
    repeatable = copy(option)
    repeatable.multiple = True
    return repeatable
