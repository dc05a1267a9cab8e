"""The help of a command that writes, whose many options are listed in groups."""

import click

# A command's own options come before these.
GROUPS = {
    "Everyday options": ("--dry-run", "--yes", "--message", "--output", "--help"),
    "Checks and safeguards": (
        "--force",
        "--ignore",
        "--schema",
        "--rehearse",
        "--wait",
        "--no-rollback",
        "--show-secrets",
    ),
    "How the pod is replaced": (
        "--timeout",
        "--pull",
        "--swap",
        "--drain",
        "--restart-kubelet",
        "--kubelet-restart-command",
    ),
    "Which node and directory": ("--dir", "--kubernetes-version", "--node-name", "--state-dir"),
}


class GroupedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        titles = {name: title for title, names in GROUPS.items() for name in names}
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Options", *GROUPS)}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                sections[titles.get(max(parameter.opts, key=len), "Options")].append(row)
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)
