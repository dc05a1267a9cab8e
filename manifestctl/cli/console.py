"""Gives a command its console, whose gate knows the secrets of the pods that the command works on."""

from functools import partial

import click

from manifestctl.cli.boundary import RunState
from manifestctl.cli.options import Decorator
from manifestctl.node.discovery.site import Site
from manifestctl.output.console import Console
from manifestctl.secrets.gate import Gate


def current_gate() -> Gate:
    return click.get_current_context().ensure_object(RunState).gate


def console_for(site: Site | None, state_dir: str | None = None) -> Console:
    """`site` is None only for a command whose free text comes from no pod of this machine."""
    if site:
        learn_site(site, state_dir)
    return Console(current_gate())


def learn_site(site: Site, state_dir: str | None) -> None:
    from manifestctl.checking.quotable import quotable_files

    current_gate().learn(partial(quotable_files, site, state_dir))
    current_gate().learn_names(site.directory, site.node_name, state_dir or "")


def _open_gate(_context: click.Context, _parameter: click.Parameter, is_given: bool) -> None:
    current_gate().is_open = is_given


# It has no variable, since one left in a shell or a CI job would turn it on unseen.
show_secrets: Decorator = click.option(
    "--show-secrets",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_open_gate,
    help="Hide no value in text or JSON. Other formats, report files and alerts still hide them.",
)
