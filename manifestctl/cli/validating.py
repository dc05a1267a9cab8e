"""Runs `validate`, whichever way its command line was read."""

import sys
from collections.abc import Callable, Iterator
from importlib import import_module

from manifestctl.checking.batch import Validation, validate
from manifestctl.checking.config import find_config, load_config
from manifestctl.checking.file import policy_for
from manifestctl.checking.targets import Selection
from manifestctl.node.site import find_sites
from manifestctl.output.progress import Counter
from manifestctl.output.style import Style, complaint


def validate_and_report(
    paths: tuple[str, ...],
    versions: tuple[str, ...],
    directory: str | None = None,
    node_name: str | None = None,
    ignore: tuple[str, ...] = (),
    schemas: tuple[str, ...] = (),
    strict: bool | None = None,
    recursive: bool = False,
    exclude: tuple[str, ...] = (),
    whole_directory: bool = False,
    config: str | None = None,
    output: str = "text",
) -> int:
    settings = load_config(config or find_config())
    sites = find_sites(directory, versions or settings.versions, node_name or settings.node_name)
    policy = policy_for(sites[0], settings.ignore + ignore, settings.schemas + schemas)
    selection = Selection(recursive, whole_directory, settings.exclude + exclude)
    counter = Counter(sys.stderr)
    try:
        validation = validate(
            paths or [sites[0].directory],
            sites,
            policy._replace(fingerprints=output == "json"),
            selection,
            counter if sys.stderr.isatty() else None,
        )._replace(strict=settings.strict if strict is None else strict)
    finally:
        counter.clear()
    sys.stdout.writelines(f"{line}\n" for line in _renderer(output)(validation, Style(sys.stdout)))
    sys.stdout.flush()
    for trouble in validation.troubles:
        print(complaint(str(trouble), trouble.hint, sys.stderr), file=sys.stderr)
    return validation.exit_code


def _renderer(output: str) -> Callable[[Validation, Style], Iterator[str]]:
    module = import_module(f"manifestctl.output.{'validation' if output in ('text', 'json') else output}")
    return getattr(module, f"{output}_lines")  # type: ignore[no-any-return]
