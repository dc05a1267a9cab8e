"""The short cut must never disagree with click."""

import inspect
import random

from manifestctl.cli.shortcut import plain_validation
from manifestctl.cli.validate import command
from manifestctl.cli.validating import validate_and_report

WORDS = ["a.yaml", "b c", "-", "", "--", "-k", "-k", "1.33", "v1.34.0", "-k1.33", "--kubernetes-version", "-o", "json"]
WORDS += ["--output", "sarif", "yaml", "--strict", "--no-strict", "-r", "--recursive", "--whole-directory", "--help"]


def test_random_command_lines():
    chance, taken = random.Random(1), 0
    for _ in range(3000):
        words = chance.choices(WORDS, k=chance.randint(0, 5))
        if arguments := plain_validation(["validate", *words]):
            bound = inspect.signature(validate_and_report).bind(**arguments)
            bound.apply_defaults()
            assert bound.arguments == command.make_context("validate", [*words]).params, words
            taken += 1
    assert taken > 800


def test_variables_and_other_commands_are_left_to_click(monkeypatch):
    assert plain_validation(["doctor"]) is None
    monkeypatch.setenv("MANIFESTCTL_OUTPUT", "json")
    assert plain_validation(["validate"]) is None
