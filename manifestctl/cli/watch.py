import os
import select
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import datetime

import click

from manifestctl.checking.file import policy_for
from manifestctl.cli import options
from manifestctl.cli.console import console_for, show_secrets
from manifestctl.errors import Exit
from manifestctl.node.discovery.site import find_site
from manifestctl.store.state import Store

# After a signal, a reader that has stopped reading can keep us no longer than this.
LAST_SECONDS = 8


@click.command("watch")
@options.site
@options.checks
@options.option(
    "--exec",
    "alert",
    metavar="CMD",
    help="Run this shell command for each line, with the line as JSON on standard input.",
)
@options.option("--record", is_flag=True, help="Record what other programs write as revisions, for rollback.")
@options.state_dir
@options.output()
@show_secrets
def command(
    directory: str | None,
    version: str | None,
    node_name: str | None,
    ignore: tuple[str, ...],
    schemas: tuple[str, ...],
    alert: str | None,
    record: bool,
    state_dir: str | None,
    output: str,
) -> int:
    """Report each change to the directory as the kubelet takes it.

    For a change by any program, it tells what the kubelet does now, what it will do at its next rescan, and which
    fields and flags differ. On a node it adds what the container runtime then did. It also reports changes to the
    configs and certificates that pods read. It changes no manifest, and runs until Ctrl-C or SIGTERM.

    \b
    Examples:
      manifestctl watch
      manifestctl watch --dir manifests/ -k 1.33 -o json
      manifestctl watch --exec 'logger -t static-pods'
      manifestctl watch --record
    """
    from manifestctl.commands.watch.daemon import Daemon
    from manifestctl.output.watch import Alerts, report_json, text_lines

    daemon = Daemon(
        lambda: find_site(directory, version, node_name),
        lambda site: policy_for(site, ignore, schemas),
        lambda: bool(alert) or record or _has_reader(),
        lambda site: Store(site.directory, state_dir),
        record,
    )
    signals, console = _on_signals(daemon.stop), console_for(None)
    with ExitStack() as stack:
        alerts = stack.enter_context(closing(Alerts(alert))) if alert else None
        for report in daemon.reports():
            time = datetime.now().astimezone()
            if alerts:
                alerts.send(report, time)
            is_json = output == "json"
            console.stream(
                report_json(report, time, console.gate) if is_json else text_lines(report, time, console.style)
            )
    signal.alarm(0)
    return Exit.INTERRUPTED if signal.SIGINT in signals else Exit.OK


def _on_signals(stop: Callable[[], None]) -> list[int]:
    received: list[int] = []

    def handle(number: int, _frame: object) -> None:
        if not received:
            signal.alarm(LAST_SECONDS)
        received.append(number)
        stop()

    signal.signal(signal.SIGALRM, _drop_stalled_output)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # nohup ignores SIGHUP, and means it.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handle)
    return received


def _drop_stalled_output(_number: int, _frame: object) -> None:
    """Gives up on a stalled reader. Python repeats the interrupted write, which then succeeds, and the watch ends."""
    streams = [sys.stdout, sys.stderr]
    _, writable, _ = select.select([], streams, [], 0)
    with open(os.devnull, "wb") as nowhere:
        for stream in set(streams) - set(writable):
            os.dup2(nowhere.fileno(), stream.fileno())
    # A watch that is merely slow goes on, and its reader may stall later.
    signal.alarm(LAST_SECONDS)


def _has_reader() -> bool:
    """False once the other end of a pipe is closed, so that `watch | head` ends without a further event."""
    poller = select.poll()
    poller.register(sys.stdout, 0)
    return not any(flags & (select.POLLERR | select.POLLHUP) for _, flags in poller.poll(0))
