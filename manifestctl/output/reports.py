"""Chooses the format of `validate`'s result, for the terminal and for report files."""

from collections.abc import Callable, Iterator

from manifestctl.checking.batch import Validation
from manifestctl.errors import ManifestctlError, UsageError, describe
from manifestctl.output.github import github_lines
from manifestctl.output.style import Style
from manifestctl.output.validation import json_lines, text_lines

FORMATS = ("text", "json", "sarif", "junit", "github", "markdown")


def parse_report(word: str) -> tuple[str, str]:
    """Returns the format and the path of a FORMAT=FILE."""
    output, _, path = word.partition("=")
    if output not in FORMATS or not path:
        raise UsageError(f"--report takes FORMAT=FILE, not {word!r}", f"the formats are {', '.join(FORMATS)}")
    return output, path


def write_report(validation: Validation, output: str, path: str) -> None:
    try:
        with open(path, "w", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(f"{line}\n" for line in renderer(output)(validation, Style()))
    except OSError as error:
        raise ManifestctlError(f"cannot write {path}: {describe(error)}") from None


def renderer(output: str) -> Callable[[Validation, Style], Iterator[str]]:
    """Imports only the format that is asked for, since some need much of the standard library."""
    match output:
        case "sarif":
            from manifestctl.output.sarif import sarif_lines

            return sarif_lines
        case "junit":
            from manifestctl.output.junit import junit_lines

            return junit_lines
        case "markdown":
            from manifestctl.output.markdown import markdown_lines

            return markdown_lines
        case "github":
            return github_lines
        case "json":
            return json_lines
        case _:
            return text_lines
