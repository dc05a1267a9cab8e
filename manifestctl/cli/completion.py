import click
from click.shell_completion import get_completion_class

from manifestctl.cli.console import console_for


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the completion script for a shell.

    It completes commands, options, rules and the names of the pods in the manifest directory.

    \b
    Examples:
      manifestctl completion bash > /etc/bash_completion.d/manifestctl
      manifestctl completion zsh > "${fpath[1]}/_manifestctl"
      manifestctl completion fish > ~/.config/fish/completions/manifestctl.fish
    """
    script = get_completion_class(shell)
    assert script is not None
    console_for(None).print([script(context.find_root().command, {}, "manifestctl", "_MANIFESTCTL_COMPLETE").source()])
