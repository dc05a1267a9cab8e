"""Refuses an option that takes one value and is given several, of which click would keep the last in silence."""

from collections.abc import Sequence
from copy import copy

import click

# These only tune a run, so a later one may override what a wrapper script has put first.
SETTINGS = {
    *("--dir", "--kubernetes-version", "--node-name", "--root-dir", "--state-dir", "--output", "--message", "--tail"),
    *("--timeout", "--drain", "--swap", "--kubelet-restart-command"),
}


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
