#!/usr/bin/env python3
"""Write the manual pages beside this file, from the commands' own help."""

import inspect
from collections.abc import Iterator
from pathlib import Path

import click

from manifestctl import __version__
from manifestctl.cli.main import SECTIONS, program

# Fixed, so that the pages change only when the commands do. Set it at a release.
DATE = "2026-12-25"
EXIT_STATUS = {
    "0": "No errors. A change was installed, and on a node its pod was seen running or healthy.",
    "1": "Errors were found, or with --strict warnings. A change was refused, and nothing was written.",
    "2": "Wrong usage.",
    "3": "The job could not be done, or a change was installed but its effect could not be seen.",
    "4": "The new pod failed. The earlier manifest is back, and verified.",
    "5": "The pod is down, and rollback was off, was unsafe or did not help.",
    "130": "Interrupted.",
}
ENVIRONMENT = {
    "MANIFESTCTL_*": "Stands in for an option. Each command's page gives the names.",
    "KUBE_EDITOR, VISUAL, EDITOR": "The editor, in this order. The default is vi.",
    "NO_COLOR, FORCE_COLOR": "Turn colour off, or on where the output is no terminal.",
}
FILES = {
    "/etc/kubernetes/manifests": "The manifest directory, unless the kubelet or --dir names another.",
    "/etc/kubernetes/.manifestctl/manifests": "Its lock, drafts, revisions and disabled manifests.",
    ".manifestctl.yaml": "A repository's settings for validate.",
}


def escaped(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq").replace("`", r"\(ga")
    return rf"\&{text}" if text.startswith(".") else text


def prose(text: str) -> list[str]:
    lines = [""]
    for word in map(escaped, text.split()):
        if lines[-1] and len(lines[-1]) + len(word) >= 78:
            lines.append("")
        lines[-1] = f"{lines[-1]} {word}".lstrip()
    return lines


def definitions(title: str, rows: dict[str, str]) -> Iterator[str]:
    yield f".SH {title}"
    for term, text in rows.items():
        yield from (".TP", rf"\fB{escaped(term)}\fR", *prose(text))


def verbatim(paragraph: str) -> Iterator[str]:
    yield from (".nf", *map(escaped, inspect.cleandoc(paragraph).splitlines()), ".fi")


def page(command: click.Command, words: str) -> Iterator[str]:
    context = click.Context(command, info_name=words, show_default=None)
    text, _, examples = inspect.cleandoc(command.help or "").partition("\b\nExamples:")
    name, summary = words.replace(" ", "-"), command.get_short_help_str(200).removesuffix(".")
    yield f'.TH {name.upper()} 1 {DATE} "manifestctl {__version__}"'
    yield from (".SH NAME", *prose(f"{name} - {summary[0].lower()}{summary[1:]}"))
    yield from (".SH SYNOPSIS", f".B {escaped(words)}", *prose(" ".join(command.collect_usage_pieces(context))))
    yield ".SH DESCRIPTION"
    for count, paragraph in enumerate(text.strip().split("\n\n")):
        yield from [".PP"] if count else []
        yield from verbatim(paragraph[2:]) if paragraph.startswith("\b") else prose(paragraph)
    if options := dict(_options(command, context)):
        yield from definitions("OPTIONS", options)
    yield from _overview(context) if command is program else ()
    yield from (".SH EXAMPLES", *verbatim(examples))
    others = [f"manifestctl-{other}" for other in sorted(program.list_commands(context))]
    yield ".SH SEE ALSO"
    yield " ,\n".join(f".BR {escaped(other)} (1)" for other in (others if command is program else ["manifestctl"]))


def _options(command: click.Command, context: click.Context) -> Iterator[tuple[str, str]]:
    """Not click's own help records, whose wording changes between its releases."""
    for option in command.params:
        if isinstance(option, click.Option) and not option.hidden:
            names = ", ".join([*sorted(option.opts, key=len), *option.secondary_opts])
            value = "" if option.is_flag else f" {option.make_metavar(context)}"
            default = f" Default: {option.default}." if option.show_default is True else ""
            variable = f" Variable: {option.envvar}." if option.envvar else ""
            yield names + value, f"{option.help}{default}{variable}"


def _overview(context: click.Context) -> Iterator[str]:
    commands = {name: program.get_command(context, name) for names in SECTIONS.values() for name in names}
    yield from definitions("COMMANDS", {name: each.get_short_help_str(200) for name, each in commands.items() if each})
    yield from definitions("ENVIRONMENT", ENVIRONMENT)
    yield from definitions("FILES", FILES)
    yield from definitions("EXIT STATUS", EXIT_STATUS)


def pages() -> dict[str, str]:
    context = click.Context(program)
    commands = {f"manifestctl {name}": program.get_command(context, name) for name in program.list_commands(context)}
    return {
        f"{words.replace(' ', '-')}.1": "\n".join(page(command, words)) + "\n"
        for words, command in {"manifestctl": program, **commands}.items()
        if command
    }


if __name__ == "__main__":
    for file_name, content in pages().items():
        Path(__file__).with_name(file_name).write_text(content)
