"""What the commands that write share: their options, and how a change is run and reported."""

import math
import shlex
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any

import click

from manifestctl.checking.file import policy_for
from manifestctl.checking.names import directory_of
from manifestctl.cli import options
from manifestctl.cli.boundary import OutputLost, RunState
from manifestctl.cli.console import console_for, show_secrets
from manifestctl.cli.options import option
from manifestctl.cli.terminal import Terminal
from manifestctl.components.forms import seconds
from manifestctl.errors import UsageError
from manifestctl.node.discovery.site import find_site
from manifestctl.output.changes import (
    left_lines,
    result_json,
    result_lines,
    series_exit_code,
    series_json,
    series_lines,
    written_lines,
)
from manifestctl.output.console import Console
from manifestctl.writing.model import Options, Request, Result, Workspace
from manifestctl.writing.recovery import open_store
from manifestctl.writing.series import run_series
from manifestctl.writing.transaction import run_request

LONGEST_SECONDS = 1e9


def _duration(text: str) -> float | None:
    """Reads a Go duration, or a plain number of seconds."""
    found = seconds(f"{text}s") if text[-1:].isdigit() else seconds(text)
    return found if found is not None and 0 <= found < LONGEST_SECONDS else None


def _timeout(_context: click.Context, _parameter: click.Parameter, text: str) -> float:
    if not (found := _duration(text)):
        raise click.BadParameter(f"{text!r} is not a time above zero, such as 300, 90s or 1m30s")
    return found


def _drain(_context: click.Context, _parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if (found := math.inf if text == "full" else _duration(text)) is None:
        raise click.BadParameter(f"{text!r} is neither a number of seconds nor full, nor a time such as 1m30s")
    return found


SHARED = options.together(
    option("--dry-run", is_flag=True, help="Check and show the change, and write nothing."),
    option("-y", "--yes", is_flag=True, help="Do not ask before writing."),
    option("-m", "--message", default="", metavar="TEXT", help="Why, for the history."),
    option(
        "--force",
        is_flag=True,
        help="Write despite errors, a failed rehearsal, a loss of quorum, or a change being verified.",
    ),
    option(
        "--rehearse/--no-rehearse",
        default=None,
        help="Run the new pod in isolation first, and refuse the change if it fails. Default: for a control-plane pod "
        "that is up, unless with --dry-run.",
    ),
    option("--wait/--no-wait", default=True, help="On a live node, verify the change. Default: wait."),
    option("--no-rollback", is_flag=True, help="Leave a change in place even if its pod fails."),
    option(
        "--timeout",
        default=f"{Options().timeout:g}",
        callback=_timeout,
        metavar="SECONDS",
        help="How long the new pod may take to come up; 90s and 1m30s work too. Default: 300.",
    ),
    option(
        "--swap",
        type=click.Choice(["auto", "rename"]),
        default="auto",
        help="With rename, replace the file in one plain step; the pod is then down about 10 s longer.",
    ),
    option(
        "--drain",
        callback=_drain,
        metavar="SECONDS|full",
        help="How long an old API server may linger once its listener has closed; full leaves it to the kubelet. "
        "Default: until it is quiet and at most 2, 20 where others serve, or full where its manifest asks for an "
        "orderly end.",
    ),
    option("--pull", is_flag=True, help="Pull absent images before the old pod is stopped."),
    option("--restart-kubelet", is_flag=True, help="Restart a kubelet that will not start the pod, without asking."),
    option(
        "--kubelet-restart-command",
        metavar="COMMAND",
        help="How to restart it; no shell is used. Default: systemctl restart, with the kubelet's unit.",
    ),
    options.checks,
    options.site,
    options.state_dir,
    options.output(),
    show_secrets,
)


class WriteSession:
    """One run of a command that writes."""

    def __init__(self, workspace: Workspace, console: Console, output: str) -> None:
        self.workspace = workspace
        self.terminal = Terminal(workspace, console, output == "json")

    def run(self, request: Request) -> int:
        """Runs the request, reports its result and returns the exit code."""
        return self.report(run_request(self.workspace, request, self.terminal))

    def run_series(self, requests: Sequence[Request], left: Sequence[tuple[str, str]] = ()) -> int:
        """Does the same for several pods. `left` pairs the inputs that are passed over with the reason."""
        return self.report_series(run_series(self.workspace, requests, self.terminal), left)

    def report_series(self, series: Iterable[Result], left: Sequence[tuple[str, str]] = ()) -> int:
        terminal, results = self.terminal, []
        if not terminal.is_json:
            terminal.write(left_lines(left, terminal.style))
        for result in series:
            results.append(result)
            terminal.learn(result.plan)
            if result.was_tried and not terminal.is_json:
                self.report(result)
        if terminal.is_json:
            terminal.write_json(series_json(self.workspace, results, left, terminal.gate))
        else:
            terminal.write(series_lines(results, terminal.style))
        return series_exit_code(results)

    def report(self, result: Result) -> int:
        self.terminal.learn(result.plan)
        if self.terminal.is_json:
            self.terminal.write_json(result_json(self.workspace, result, self.terminal.gate))
        else:
            self.terminal.write(result_lines(self.workspace, result, self.terminal.style))
        return result.exit_code


def session(command: Callable[..., int]) -> Callable[..., int]:
    """Adds the shared options, and calls `command` with a WriteSession first and then its own parameters.

    Where the parameter `name`, or the first of `names`, is a path, its directory is the one to work in.
    """

    @wraps(command)
    def with_session(**given: Any) -> int:
        directory = directory_of(given.get("name") or next(iter(given.get("names", ())), ""), given.pop("directory"))
        site = find_site(directory, given.pop("version"), given.pop("node_name"))
        console = console_for(site, state_dir := given.pop("state_dir"))
        policy = policy_for(site, given.pop("ignore"), given.pop("schemas"))
        workspace = Workspace(site, policy, open_store(site.directory, state_dir), _take_options(given))
        current = WriteSession(workspace, console, given.pop("output"))
        state = click.get_current_context().ensure_object(RunState)
        state.store, state.untouched = workspace.store, "no file was changed"
        state.written = lambda: list(written_lines(workspace, current.terminal.begun))
        code = command(current, **given)
        if current.terminal.lost_output:
            raise OutputLost(current.terminal.lost_output)
        return code

    return SHARED(with_session)


def _take_options(given: dict[str, Any]) -> Options:
    given["rollback"] = not given.pop("no_rollback")
    try:
        given["kubelet_restart_command"] = tuple(shlex.split(given["kubelet_restart_command"] or ""))
    except ValueError as error:
        raise UsageError(f"--kubelet-restart-command cannot be read: {str(error).lower()}") from None
    return Options(**{name: given.pop(name) for name in Options._fields})
