"""The result of the YAML and JSON readers."""

from typing import Any, NamedTuple


class Parsed(NamedTuple):
    """A parsed file: `value` has dict, list, str, int, Number, bool and None; `text` is what the kubelet reads."""

    value: Any
    text: str
    repeats_keys: bool = False
