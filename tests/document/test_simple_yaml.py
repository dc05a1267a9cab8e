"""The short cut must never disagree with libyaml's events."""

import random

import pytest

from manifestctl.document.simple_yaml import read_simple
from manifestctl.document.source import Source
from manifestctl.document.yaml_reader import read_yaml
from tests.support import CASES, SHARED, pod

KEYS = ["a: ", "b: ", "c:", "d:", "e:  ", "y: ", "a.b/c: ", "- a: ", "- b:", "-   c: ", "- ", "- ", "-", ""]
VALUES = ["", "", "", "x", "1", "-1", "0x1F", "1.5", ".inf", "no", "~", "--a=b:c", "a b", "a:", "a: b", "a #c", "a#c"]
VALUES += [
    '"q"',
    "'q'",
    '""',
    "'it''s'",
    '"a" #c',
    '"a"#c',
    '"a"b',
    "{}",
    "[]",
    "[] ",
    "#c",
    "-",
    "- x",
    "---",
    "...",
    "|",
]
VALUES += [
    '"',
    "'",
    '"a #b"',
    '"a #b" #c',
    "a 'b #c' #d",
    "a#b #c",
    "it's #c",
    '"a: b"',
    '"a\\" #"',
    "--a: b",
    "1_0",
    "01",
]
SLIPS = [*" \t\n\r:-#\"'[]{},?&*!|>%@\\", "  ", ": ", "- ", " #", "\r\n", "---\n", "\n  ", "\n    "]


def agrees(text):
    """Whether the short cut had a result, having checked that it is the right one."""
    if (value := read_simple(text)) is None:
        return False
    parsed = read_yaml(Source(text.encode()))
    assert (repr(value), parsed.repeats_keys, parsed.text) == (repr(parsed.value), False, text), text
    return True


@pytest.mark.parametrize("path", sorted(CASES.glob("kubeadm/*/*")), ids=lambda path: f"{path.parent.name}-{path.name}")
def test_it_reads_what_kubeadm_writes(path):
    assert agrees(path.read_text())
    assert agrees("---\r\n# comment\r\n" + path.read_text().replace("\n", " \r\n"))


def test_random_lines():
    chance = random.Random(1)

    def line():
        return " " * chance.choice([0, 0, 1, 2, 2, 4]) + chance.choice(KEYS) + chance.choice(VALUES)

    texts = ("\n".join(["k:", *(line() for _ in range(chance.randint(1, 4)))]) for _ in range(40_000))
    assert sum(map(agrees, texts)) > 3_000


def test_slips_in_a_manifest():
    chance, text = random.Random(2), pod()
    places = (chance.randrange(len(text)) for _ in range(6_000))
    texts = (text[:at] + chance.choice(SLIPS) + text[at + chance.randint(0, 1) :] for at in places)
    assert sum(map(agrees, texts)) > 1_000


@pytest.mark.skipif(not SHARED.exists(), reason="the public manifests are not here")
def test_public_manifests():
    assert sum(agrees(Source(path.read_bytes()).text) for path in SHARED.glob("cases/public/*/*")) > 100
