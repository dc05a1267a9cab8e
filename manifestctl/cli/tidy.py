import click

from manifestctl.cli import options, writing
from manifestctl.cli.help import GroupedCommand
from manifestctl.commands.tidy import find_strays, take_out
from manifestctl.output.changes import result_lines, tidy_json
from manifestctl.writing.model import Result


@click.command("tidy", cls=GroupedCommand)
@options.option("--keep-running", is_flag=True, help="Where a stray is what runs, give its content to the manifest.")
@writing.session
def command(session: writing.WriteSession, keep_running: bool) -> int:
    """Take backups and other strays out of the directory, without leaving a pod down.

    Each goes into the history, from which rollback brings it back. A duplicate that does not run goes without the
    pod noticing. Where the stray is what runs, tidy shows how the manifest differs from it and asks; the pod then
    restarts from the manifest, and is verified.

    \b
    Examples:
      manifestctl tidy --dry-run
      manifestctl tidy
      manifestctl tidy --keep-running --yes
    """
    workspace, terminal = session.workspace, session.terminal
    strays, left = find_strays(workspace)
    results: list[Result] = []
    for result in (result for stray in strays for result in take_out(workspace, stray, keep_running, terminal)):
        results.append(result)
        terminal.learn(result.plan)
        if not terminal.is_json:
            terminal.write(result_lines(workspace, result, terminal.style))
        if result.exit_code and result.changed:
            break
    if terminal.is_json:
        terminal.write_json(tidy_json(workspace, results, left, terminal.gate))
    else:
        terminal.write(terminal.style(f"{name} stays: {reason}") for name, reason in left)
        terminal.write([] if strays else [terminal.style(f"no strays in {workspace.site.directory}")])
    return max((result.exit_code for result in results), default=0)
