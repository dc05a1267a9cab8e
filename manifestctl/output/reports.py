"""Chooses the format of `validate`'s result, for the terminal and for report files."""

from collections.abc import Callable, Iterator

from manifestctl.checking.batch import Validation
from manifestctl.errors import ManifestctlError, UsageError, describe
from manifestctl.output.console import Console
from manifestctl.output.style import Style
from manifestctl.output.validation import json_lines, text_lines

FORMATS = ("text", "json", "sarif", "junit", "github", "markdown")


def parse_report(word: str) -> tuple[str, str]:
    """Returns the format and the path of a FORMAT=FILE."""
    output, _, path = word.partition("=")
    if output not in FORMATS or not path:
        raise UsageError(f"--report takes FORMAT=FILE, not {word!r}", f"the formats are {', '.join(FORMATS)}")
    return output, path


def print_report(validation: Validation, output: str, console: Console) -> None:
    """Prints the result. The formats for CI are kept and published, so `--show-secrets` does not open them."""
    style = console.style if output in ("text", "json") else Style()
    console.print_report(_renderer(output)(validation, style))


def write_report(validation: Validation, output: str, path: str) -> None:
    try:
        with open(path, "w", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(f"{line}\n" for line in _renderer(output)(validation, Style()))
    except OSError as error:
        raise ManifestctlError(f"cannot write {path}: {describe(error)}") from None


def _renderer(output: str) -> Callable[[Validation, Style], Iterator[str]]:
    """Returns the function that writes a format. Those for CI are loaded late, so that plain runs start sooner."""
    match output:
        case "sarif" | "junit" | "github":
            from manifestctl.output.ci_formats import github_lines, junit_lines, sarif_lines

            return {"sarif": sarif_lines, "junit": junit_lines, "github": github_lines}[output]
        case "markdown":
            from manifestctl.output.markdown import markdown_lines

            return markdown_lines
        case "json":
            return json_lines
        case _:
            return text_lines
