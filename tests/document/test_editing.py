"""The exact text that each kind of edit leaves."""

import codecs
from itertools import product

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from manifestctl.document.editing import DocumentEditor, Uneditable

ENTRY = {"name": "A", "value": "1"}


def edited(text, method, *arguments):
    editor = DocumentEditor(text.encode())
    getattr(editor, method)(*arguments)
    return editor.content.decode()


APPENDS = [
    ("l:\n- a\nz: 1\n", "b", "l:\n- a\n- b\nz: 1\n"),
    ("l:\n    -   a  # why\n\n# next\nz: 1\n", "b", "l:\n    -   a  # why\n    -   b\n\n# next\nz: 1\n"),
    ("l:\n- 'a'\n- 'b'\n- c\n", "it's", "l:\n- 'a'\n- 'b'\n- c\n- 'it''s'\n"),
    ("l:\n- a", "b", "l:\n- a\n- b"),
    ("l:\n- |\n  a\n\nz: 1\n", "b", "l:\n- |\n  a\n\n- b\nz: 1\n"),
    ("l: &x\n- a\n  b\n", "c:", 'l: &x\n- a\n  b\n- "c:"\n'),
    ("l:\n-\n  name: B\n", ENTRY, 'l:\n-\n  name: B\n- name: A\n  value: "1"\n'),
    ("l:\n- {name: B}\n", ENTRY, 'l:\n- {name: B}\n- {name: A, value: "1"}\n'),
    ("l: [a, b] # c\n", "c,d", 'l: [a, b, "c,d"] # c\n'),
    ('l: [\n  "a"  # c\n]\n', "b", 'l: [\n  "a",  # c\n  "b"\n]\n'),
    ("l: [\n  a,  # c\n]\n", "b", "l: [\n  a,  # c\n  b,\n]\n"),
    ("l: [a,\n    b]\n", "c", "l: [a,\n    b,\n    c]\n"),
    ("l: [] # none\nm:\n  - a\n", "b", "l: # none\n  - b\nm:\n  - a\n"),
    ("l:\nz: 1\n", "b", "l:\n- b\nz: 1\n"),
    ("l: null\n", "b", "l:\n- b\n"),
    ("a:\n    b: 1\n", {"x": {"y": True}}, "a:\n    b: 1\nl:\n- x:\n      'y': true\n".replace("'", '"')),
    ("a: 1\nb: 2\nm: 3\nz: 4\n", "b", "a: 1\nb: 2\nl:\n- b\nm: 3\nz: 4\n"),
    ("z: 1\na: |\n  text", "b", "z: 1\nl:\n- b\na: |\n  text"),
    ("l:\n- a\n---\nl: [\n", "b", "l:\n- a\n- b\n---\nl: [\n"),
    ("l:\n- a\n...\n", "b", "l:\n- a\n- b\n...\n"),
    ('{"l":["a"]}', "b", '{"l":["a","b"]}'),
    ('{"a": 1}', ENTRY, '{"a": 1, "l": [{"name": "A", "value": "1"}]}'),
    ('{\n\t"l": [\n\t\t"a"\n\t]\n}\n', "b", '{\n\t"l": [\n\t\t"a",\n\t\t"b"\n\t]\n}\n'),
    ('{\n "l": [],\n "m": [\n  1\n ]\n}', {"a": "b"}, '{\n "l": [\n  {\n   "a": "b"\n  }\n ],\n "m": [\n  1\n ]\n}'),
    ('{\n  "l": [\n    {"a": "b"}\n  ]\n}', {"c": "d"}, '{\n  "l": [\n    {"a": "b"},\n    {"c": "d"}\n  ]\n}'),
]
DELETES = [
    ("l:\n# above\n- a  # about a\n# below\n- b\n", 0, "l:\n# above\n# below\n- b\n"),
    ("l:\n- a\n- b", 1, "l:\n- a"),
    ("l:\n- |\n  a\n- b", 1, "l:\n- |\n  a\n"),
    ("l:\n- >-\n  a\n  b\n\n- c\n", 0, "l:\n\n- c\n"),
    ("l:\n# kept\n- a\nz: 1\n", 0, "# kept\nz: 1\n"),
    ("l:  # kept\n- a\nz: 1\n", 0, "l: []  # kept\nz: 1\n"),
    ("z: 1\nl:\n- a", 0, "z: 1"),
    ("l: [a, b, c]\n", 0, "l: [b, c]\n"),
    ("l: [a, b, c]\n", 1, "l: [a, c]\n"),
    ("l: [a, b, c]\n", 2, "l: [a, b]\n"),
    ("l: [\n  a, # one\n  b # two\n]\n", 1, "l: [\n  a # one\n]\n"),
    ("l: [\n  a,\n  b,\n]\n", 1, "l: [\n  a,\n]\n"),
    ("l: [a, # one\n    b]\n", 1, "l: [a # one\n    ]\n"),
    ("l: [a, b,\n    c]\n", 1, "l: [a,\n    c]\n"),
    ('{\n  "a": 1,\n  "l": [\n    "a"\n  ]\n}\n', 0, '{\n  "a": 1\n}\n'),
]
PUTS = [
    ("k: a  # why\n", "b", "k: b  # why\n"),
    ("k: 'a'\n", "b", "k: 'b'\n"),
    ("k: 'a'\n", "b\nc", 'k: "b\\nc"\n'),
    ("k: 1\n", "1", 'k: "1"\n'),
    ("k: 1\n", True, "k: true\n"),
    ("k:\n", "b", "k: b\n"),
    ("k: &unused !!str a\n", "b", "k: &unused !!str b\n"),
    ("k: >-\n  a\n  b\n\nz: 1\n", "c", "k: c\n\nz: 1\n"),
    ("a: &x one\nk: *x\n", "b", "a: &x one\nk: b\n"),
    ("a: &x {k: one}\n<<: *x\n", "b", "a: &x {k: one}\n<<: *x\nk: b\n"),
    ("k: a\nk: b\n", "c", "k: a\nk: c\n"),
    ('{"k": null}', "b", '{"k": "b"}'),
]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("before", "call", "after"),
    [
        *((before, ("append", ("l",), value), after) for before, value, after in APPENDS),
        *((before, ("delete", ("l", index)), after) for before, index, after in DELETES),
        *((before, ("put", ("k",), value), after) for before, value, after in PUTS),
    ],
)
def test_text(before, call, after, end):
    assert edited(before.replace("\n", end), *call) == after.replace("\n", end)


def test_a_key_on_the_line_of_a_dash():
    assert edited("l:\n- a: 1\n  b: 2\n", "delete", ("l", 0, "a")) == "l:\n- b: 2\n"
    assert edited("l:\n- a:\n  - x\n  b: 2\n", "delete", ("l", 0, "a", 0)) == "l:\n- a: []\n  b: 2\n"


def test_mixed_line_ends_stay():
    assert edited("a: 1\nl:\r\n- a\r\nz: 1\n", "append", ("l",), "b") == "a: 1\nl:\r\n- a\r\n- b\r\nz: 1\n"


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le"), (codecs.BOM_UTF16_BE, "utf-16-be")],
)
@pytest.mark.parametrize("text", ["# é😀\nl: [é]\n", '{"😀": 1, "l": ["é"]}'])
def test_the_encoding_stays(mark, encoding, text):
    editor = DocumentEditor(mark + text.encode(encoding))
    editor.put(("l", 0), "ü")
    assert editor.content == mark + text.replace("[é", "[ü").replace('"é', '"ü').encode(encoding)


def test_bytes_that_the_kubelet_never_reads_stay():
    rest = b"---\n" + b"# filler\n" * 200 + b"# caf\xe9\n"
    editor = DocumentEditor(b"k: a\n" + rest)
    editor.put(("k",), "b")
    assert editor.content == b"k: b\n" + rest


@pytest.mark.parametrize(
    "word", ["y", "No", "~", "", "1e3", "0o17", "0x1F", "1_000", ".5", "1:30", "2024-01-02", "=", "a: b", "a #b", "*"]
)
def test_words_that_a_reader_would_not_take_for_text_are_quoted(word):
    assert edited("k: a\n", "put", ("k",), word) == f'k: "{word}"\n'


@given(
    word=st.text(" \t\n:#-?,[]{}'\"\\&*!|>%@`.0eEy~\x85\u2028\ufeff\x7fé😀", max_size=6),
    text=st.sampled_from(["l:\n- a\n", "l:\n- 'a'\n", "l: [a]\n", '{"l": ["a"]}']),
)
def test_another_reader_gets_any_value_back(word, text):
    assert yaml.safe_load(edited(text, "append", ("l",), word)) == {"l": ["a", word]}


@pytest.mark.parametrize(
    ("text", "call", "reason"),
    [
        ("l: &x [a]\nm: *x\n", ("append", ("l",), "b"), "shared through the anchor &x"),
        ("m: &x [a]\nl: *x\n", ("append", ("l",), "b"), "shared through the anchor &x"),
        ("m: &x\n  l: [a]\n<<: *x\n", ("append", ("l",), "b"), "shared through the anchor &x"),
        ("k: &x a\nm: *x\n", ("put", ("k",), "b"), "shared through the anchor &x"),
        ("l: [&x a, b]\nm: *x\n", ("delete", ("l", 0)), "shared through the anchor &x"),
        ("k: a\nk: b\n", ("delete", ("k",)), "repeats a key"),
        ('{"m": {"k": 1}, "m": {"z": 2}}', ("delete", ("m", "k")), "repeats a key"),
        ("l: text\n", ("append", ("l",), "b"), "not a list"),
        ("l:\n- |\n  a", ("append", ("l",), "b"), "would change its meaning"),
    ],
)
def test_what_cannot_change_alone_is_refused(text, call, reason):
    editor = DocumentEditor(text.encode())
    with pytest.raises(Uneditable, match=reason):
        getattr(editor, call[0])(*call[1:])
    assert editor.content == text.encode()


@pytest.mark.parametrize(
    "text",
    [
        "j: 1\nk:\n- a # one\n- b\n# above\n- c\n- d",
        "j: 1\nk: [a, b,c, d]\n",
        "j: 1\nk: [\r\n  a, b, # two\r\n  c,\r\n  d\r\n]\r\n",
        '{"j": 1, "k": ["a", "b", "c", "d"]}',
        '{\n "j": 1,\n "k": [\n  "a",\n  "b",\n  "c",\n  "d"\n ]\n}\n',
    ],
)
def test_any_items_can_be_replaced_and_deleted_at_once(text):
    for new in product([None, "x", "same"], repeat=4):
        editor = DocumentEditor(text.encode())
        wanted = [old if value == "same" else value for old, value in zip("abcd", new, strict=True)]
        editor.change_items({("k", index): value for index, value in enumerate(wanted)})
        assert (editor.get(("k",)) or []) == list(filter(None, wanted))
