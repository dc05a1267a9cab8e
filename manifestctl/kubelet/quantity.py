"""Amounts such as 250m and 1Gi."""

import re

QUANTITY = r"(?=.)[+-]?[0-9]*(\.[0-9]*)?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?"


def is_quantity(text: str) -> bool:
    return re.fullmatch(QUANTITY, text) is not None
