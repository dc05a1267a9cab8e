"""The option --put, which `apply` and `set` share."""

import click

from manifestctl.cli.options import Decorator


def _parsed(_context: click.Context, _parameter: click.Parameter, words: tuple[str, ...]) -> list[tuple[str, str]]:
    pairs = [word.partition("=")[::2] for word in words]
    for word, (path, source) in zip(words, pairs, strict=True):
        if not (path.startswith("/") and source):
            raise click.BadParameter(f"{word!r} is not an absolute path, then =, then the file to copy there")
    return pairs


# It has no variable, since one left in a shell would write the file with every change.
put_option: Decorator = click.option(
    "--put",
    "puts",
    multiple=True,
    callback=_parsed,
    metavar="HOST_PATH=SOURCE",
    help="Write a file that a pod reads, such as an audit policy, in the same transaction. Repeatable.",
)
