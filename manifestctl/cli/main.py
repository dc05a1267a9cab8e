"""Finds the command, and is the one place where a failure becomes a message and an exit code."""

import io
import os
import sys
from importlib import import_module

import click

from manifestctl import __version__
from manifestctl.errors import Exit, ManifestctlError, describe
from manifestctl.output.style import complaint

# Each is `command` in the module of its name, which is imported only when it is needed.
SECTIONS = {
    "Check": ("validate", "explain", "watch"),
    "Change": ("edit", "apply", "set", "restart", "disable", "enable", "remove", "tidy"),
    "Revisions": ("history", "diff", "rollback", "export-patches"),
    "Inspect the node": ("status", "logs", "doctor"),
    "Set up": ("completion",),
}
POSIX_MODULES = ("fcntl", "grp", "pwd", "termios")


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
        if args[0] not in self.list_commands(ctx) and not ctx.resilient_parsing:
            from difflib import get_close_matches

            if near := get_close_matches(args[0], self.list_commands(ctx), 1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {near[0]!r}?")
        return super().resolve_command(ctx, args)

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


def run() -> int:
    """A command returns its exit code, or raises ManifestctlError."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        code = program.main(prog_name="manifestctl", standalone_mode=False)
        sys.stdout.flush()
        return int(code or Exit.OK)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except ManifestctlError as error:
        return _complain(str(error), error.hint, error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        return _complain("interrupted", "", Exit.INTERRUPTED)
    except OSError as error:
        # What stdout still holds may be the cause, and Python would try it again on the way out.
        _drop_unwritable_output()
        where = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        return (
            Exit.TROUBLE if isinstance(error, BrokenPipeError) else _complain(where + describe(error), "", Exit.TROUBLE)
        )


def _complain(message: str, hint: str, code: int) -> int:
    print(complaint(message, hint, sys.stderr), file=sys.stderr)
    return code


def _drop_unwritable_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
