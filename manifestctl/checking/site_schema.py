"""A site's own JSON Schema, checked by jsonschema. References may lead to local files, never to the network."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast
from urllib.parse import urlsplit
from urllib.request import url2pathname

from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, Schema, specification_with

from manifestctl.errors import UsageError
from manifestctl.findings import FieldPath, Finding, dotted
from manifestctl.rules.json_schema import Draft202012Validator, SchemaError, ValidationError, validators
from manifestctl.store.reading import read_settings_file

MESSAGE_LIMIT = 300


class SiteSchema:
    def __init__(self, path: str) -> None:
        self.path = path
        schema = _load(path)
        self._retrieved: dict[str, Resource[Schema]] = {}
        keywords = schema if isinstance(schema, dict) else {}
        self._dialect = specification_with(keywords.get("$schema", ""), DRAFT202012)
        # Relative references are read from beside the file, whatever address it gives itself.
        self._base = str(keywords.get("$id", "")).rpartition("/")[0]
        registry: Registry[Schema] = Registry(retrieve=self._retrieve)  # type: ignore[call-arg]
        kind = validators.validator_for(schema, Draft202012Validator)
        self._validator = kind(schema, registry=registry, format_checker=kind.FORMAT_CHECKER)

    def __reduce__(self) -> tuple[type["SiteSchema"], tuple[str]]:
        return SiteSchema, (self.path,)

    def _retrieve(self, address: str) -> Resource[Schema]:
        if address not in self._retrieved:
            parts = urlsplit(address.removeprefix(f"{self._base}/") if self._base else address)
            if parts.scheme not in ("", "file") or parts.netloc:
                raise UsageError(f"{self.path} refers to {address}", "nothing is downloaded; refer to a local copy")
            contents = _load(str(Path(self.path).parent / url2pathname(parts.path)))
            self._retrieved[address] = Resource.from_contents(contents, self._dialect)
        return self._retrieved[address]

    def violations(self, pod: Any) -> Iterator[Finding]:
        try:
            errors = list(self._validator.iter_errors(pod))
        except Unresolvable as error:
            raise _cause(error) or UsageError(f"{self.path} refers to {error.ref}, which it does not define") from None
        except RecursionError:
            raise UsageError(f"{self.path} refers to itself without end") from None
        except re.error as error:
            raise UsageError(f"{self.path} has a pattern that is no regular expression: {error}") from None
        for fault in errors:
            yield from self._findings(fault)

    def _findings(self, error: ValidationError) -> Iterator[Finding]:
        field: FieldPath = tuple(error.absolute_path)
        schema = error.schema if isinstance(error.schema, dict) else {}
        finding = Finding(
            "site-schema",
            "error",
            f"{dotted(field) or 'the pod'}: {_shortened(error)}",
            field,
            fix=str(schema.get("description", "")),
            effect=f"the pod breaks a rule of {Path(self.path).name}, which the kubelet does not check",
        )
        if error.validator != "additionalProperties" or not isinstance(error.instance, dict):
            yield finding
            return
        patterns = schema.get("patternProperties", ())
        for key in error.instance:
            if key not in schema.get("properties", ()) and not any(re.search(pattern, key) for pattern in patterns):
                yield finding._replace(
                    message=f"{dotted((*field, key))} is not allowed", field=(*field, key), at_key=True
                )


def _load(path: str) -> Any:
    schema = read_settings_file(path).value
    if type(schema) is not bool and not (type(schema) is dict and type(schema.get("$schema", "")) is str):
        raise UsageError(f"{path} is not a JSON Schema")
    try:
        validators.validator_for(schema, Draft202012Validator).check_schema(cast(Any, schema))
    except SchemaError as error:
        raise UsageError(f"{path} is not a JSON Schema: {dotted(tuple(error.path))}: {error.message}") from None
    return schema


def _shortened(error: ValidationError) -> str:
    """jsonschema starts with the whole value, which can be the whole pod, secrets included."""
    message = error.message
    if isinstance(error.instance, dict | list):
        message = message.replace(repr(error.instance), "this value")
    return message if len(message) <= MESSAGE_LIMIT else f"{message[:100]} ... {message[-MESSAGE_LIMIT // 2 :]}"


def _cause(error: BaseException | None) -> UsageError | None:
    while error is not None and not isinstance(error, UsageError):
        error = error.__cause__ or error.__context__
    return error
