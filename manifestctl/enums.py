"""The base of the enums whose members are printed and stored as words."""

from enum import Enum


class StrEnum(str, Enum):
    """Prints as its value. Python 3.10 has no `enum.StrEnum`."""

    def __str__(self) -> str:
        return str(self.value)
