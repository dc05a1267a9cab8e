import pytest

from manifestctl import validate_content
from tests.support import findings, manifestctl, pod

MEBIBYTE = 1 << 20


def rules(content):
    return [rule for rule, _, _ in findings(content)]


def test_the_size_limit_is_the_kubelets():
    padded = pod() + "#" * (10 * MEBIBYTE - len(pod()))
    assert rules(padded[:-1]) == []
    assert rules(padded) == ["too-large"]


@pytest.mark.parametrize(
    "nested",
    [
        "x: " + "[" * 100_000,
        "x:\n" + "- " * 100_000 + "a",
        "".join(f"{' ' * depth}x:\n" for depth in range(500)),
        '{"x": ' + "[" * 100_000,
    ],
    ids=["flow", "list", "block", "json"],
)
def test_deep_nesting_is_refused(nested):
    assert rules(nested) == ["too-complex"]


def test_depth_reached_through_aliases_is_refused():
    chain = "".join(f"x{n + 1}: &a{n + 1} {'[' * 90}*a{n}{']' * 90}\n" for n in range(30))
    text = f"x0: &a0 []\n{chain}{pod()}".replace("  name: web", "  name: web\n  managedFields: [{fieldsV1: *a30}]")
    assert rules(text) == ["too-complex"]


@pytest.mark.parametrize("form", ["x: [%s1]", '{"x": [%s1]}'])
def test_too_many_values_are_refused(form):
    assert rules(form % ("1," * 2_000_000)) == ["too-complex"]


def test_an_alias_bomb_is_refused():
    levels = "".join(f"x{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    assert rules(f"x0: &a0 lol\n{levels}{pod()}") == ["yaml-syntax"]


def test_a_long_text_aliased_many_times_is_refused():
    assert rules(f"x: &a {'a' * MEBIBYTE}\n{pod()}    args: [{'*a, ' * 100}]\n") == ["too-complex"]


def test_an_endless_stream_is_cut_off():
    with open("/dev/zero", "rb") as zeros:
        result = manifestctl("validate", "-", stdin=zeros)
    assert (result.returncode, "too-large" in result.stdout) == (1, True)


def test_findings_on_one_long_line_keep_only_an_excerpt():
    keys = ", ".join(f"key{number}: 1" for number in range(1000))
    text = f"{pod()}status: {{{keys}}}\n"
    assert len(validate_content(text).findings) == 1000
    assert max(map(len, manifestctl("validate", "-", input=text).stdout.splitlines())) < 300


def test_unknown_keys_past_the_thousandth_share_one_finding():
    found = validate_content(pod() + "".join(f"key{number}: 1\n" for number in range(1500))).findings
    assert (len(found), found[-1].message) == (1001, "500 more unknown keys start here, and are not listed")
