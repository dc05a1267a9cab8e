"""The one import of jsonschema, which is slow to load. Only modules that are themselves loaded late use it."""

from collections.abc import Callable, Mapping
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators

__all__ = ["Draft202012Validator", "SchemaError", "ValidationError", "validator_with", "validators"]


def validator_with(keywords: Mapping[str, Callable[..., Any]]) -> Any:
    """Returns a validator class in which the given functions check these keywords."""
    return validators.extend(Draft202012Validator, keywords)  # type: ignore[no-untyped-call]
