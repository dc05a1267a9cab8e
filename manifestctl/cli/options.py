"""Options that several commands share. Each has a MANIFESTCTL_* variable."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import click

Function = TypeVar("Function", bound=Callable[..., Any])


class Decorator(Protocol):
    def __call__(self, function: Function, /) -> Function: ...


def option(*names: str, **settings: Any) -> Decorator:
    """A click option whose variable follows from its long name: --state-dir has MANIFESTCTL_STATE_DIR."""
    long_name = next(name for name in names if name.startswith("--")).partition("/")[0]
    variable = f"MANIFESTCTL_{long_name[2:].replace('-', '_').upper()}"
    return click.option(*names, **{"envvar": variable, **settings})


def together(*decorators: Decorator) -> Decorator:
    def decorate(function: Function) -> Function:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def directory(function: Function) -> Function:
    text = "The manifest directory. Default: the kubelet's, else /etc/kubernetes/manifests."
    return option("--dir", "directory", type=click.Path(readable=False), metavar="DIR", help=text)(function)


def node_name(function: Function) -> Function:
    text = "The name that the kubelet appends to each pod's. Default: this node's."
    return option("--node-name", metavar="NAME", help=text)(function)


def site(function: Function) -> Function:
    """Gives `directory`, `version` and `node_name`, the arguments of `find_site`."""
    text = "The kubelet's release, such as 1.34. Default: this node's, else the newest recorded one."
    version = option("-k", "--kubernetes-version", "version", metavar="RELEASE", help=text)
    return directory(version(node_name(function)))


def state_dir(function: Function) -> Function:
    text = "Where drafts and revisions are kept. Default: .manifestctl beside the manifest directory."
    return option("--state-dir", type=click.Path(readable=False), metavar="DIR", help=text)(function)


def checks(function: Function) -> Function:
    """Gives `ignore` and `schemas`, the arguments of `policy_for`."""
    decorate = together(
        option(
            "--ignore",
            multiple=True,
            metavar="RULE",
            help="Silence a rule or waive a cluster check. Repeatable. Rejections always show.",
        ),
        option(
            "--schema",
            "schemas",
            multiple=True,
            type=click.Path(readable=False),
            metavar="FILE",
            help="Also hold each pod against this JSON Schema. Repeatable.",
        ),
    )
    return decorate(function)


def output(*formats: str) -> Decorator:
    choice = click.Choice(["text", "json", *formats])
    return option("-o", "--output", type=choice, default="text", show_default=True, help="The output format.")


def pod_name(function: Function) -> Function:
    """The argument NAME: a file name, a path, a pod's name or its mirror pod's."""
    return click.argument("name", shell_complete=complete_pod_name)(function)


def optional_pod_name(function: Function) -> Function:
    """The same for a command that covers the whole node without it."""
    return click.argument("name", required=False, shell_complete=complete_pod_name)(function)


def complete_pod_name(context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from manifestctl.commands.completion import pod_names

    return [name for name in pod_names(context.params.get("directory")) if name.startswith(typed)]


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
