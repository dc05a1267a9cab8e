import pytest

from manifestctl.document.document import Document


@pytest.mark.parametrize(
    ("word", "value"),
    [
        *[(word, True) for word in ("y", "Yes", "ON", "true")],
        *[(word, False) for word in ("n", "no", "Off")],
        *[(word, None) for word in ("~", "Null", "")],
        *[
            (word, word)
            for word in ("tRue", "1:30", "2024-01-01", "=", "<<", "1.2.3", "0x", "1e999", "_1", "inf", "--v")
        ],
        ("0o17", 15),
        ("017", 15),
        ("0x1F", 31),
        ("0b11", 3),
        ("8_080", 8080),
        ("08080", 8080),
        ("1e3", 1000),
        ("8080.0", 8080),
        (".5", 0.5),
        ("!!str 1", "1"),
        ("!!int '1'", 1),
        ("!!binary ZmFzdA==", "fast"),
        (r'"it\'s \\"', "it's \\"),
        (r"'a\'", "a\\"),
        ("[a:, b]", ["a:", "b"]),
    ],
)
def test_a_word_means_what_it_means_to_go(word, value):
    read = Document(f"key: {word}\n".encode()).value["key"]
    assert read == value
    assert isinstance(read, type(value))


@pytest.mark.parametrize(
    ("word", "key"), [("y", "true"), ("0x10", "16"), ("1.50", "1.5"), ("1e7", "1e+07"), ("1.0", "1")]
)
def test_a_key_becomes_text(word, key):
    assert Document(f"{word}: a\n".encode()).value == {key: "a"}


def test_a_merge_overwrites_the_keys_above_it_and_the_first_of_a_list_wins():
    text = b"a: 1\nb: 1\n<<: [{a: 2, b: 2}, {b: 3, c: 3}]\nc: 4\n"
    assert Document(text).value == {"a": 2, "b": 2, "c": 4}


def test_a_repeated_json_key_is_laid_over_the_first():
    text = b'{"a": {"b": 1}, "l": [{"x": 1}, {"x": 2}], "a": {"c": 2}, "l": [{"y": 3}]}'
    assert Document(text).value == {"a": {"b": 1, "c": 2}, "l": [{"x": 1, "y": 3}]}
