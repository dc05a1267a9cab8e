"""What the readers hand over."""

from typing import Any, NamedTuple


class Parsed(NamedTuple):
    """`value` is made of dict, list, str, int, Number, bool and None. `text` ends where the kubelet stops reading."""

    value: Any
    text: str
    repeats_keys: bool = False
