import click

from manifestctl.cli import options
from manifestctl.cli.console import console_for
from manifestctl.output.pages import index_lines, page_json, page_lines
from manifestctl.rules.catalog import page, pages


def complete_rule(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    return [rule for rule in pages() if rule.startswith(typed)]


@click.command("explain")
@click.argument("rule", required=False, shell_complete=complete_rule)
@options.output()
def command(rule: str | None, output: str) -> None:
    """Say what a rule means, why it matters and how to mend it.

    Without a RULE, list them all.

    \b
    Examples:
      manifestctl explain
      manifestctl explain duplicate-pod
    """
    chosen = [page(rule)] if rule else list(pages().values())
    console = console_for(None)
    if output == "json":
        console.print_report([page_json(chosen)])
    else:
        console.print_report(page_lines(chosen[0], console.style) if rule else index_lines(chosen, console.style))
