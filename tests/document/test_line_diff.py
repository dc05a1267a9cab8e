import difflib
import subprocess
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from manifestctl.document import line_diff
from manifestctl.document.line_diff import unified_diff

LINES = st.lists(st.integers(0, 25).map("{}\n".format), max_size=40)


@given(LINES, LINES)
def test_a_short_file_gets_the_diff_that_difflib_gives(old, new):
    assert list(unified_diff(old, new, "a", "b")) == list(difflib.unified_diff(old, new, "a", "b"))


@given(old=LINES, new=LINES)
def test_git_applies_the_diff_of_a_long_file(old, new, tmp_path_factory):
    with patch.object(line_diff, "LONGEST_SEARCH", 3):
        diff = "".join(unified_diff(old, new, "a/file", "b/file"))
    (path := tmp_path_factory.mktemp("diff") / "file").write_text("".join(old))
    if diff:
        subprocess.run(["git", "apply"], input=diff, text=True, cwd=path.parent, check=True)
    assert path.read_text() == "".join(new)


def test_a_long_diff_has_only_what_changed():
    old, new = ([line for n in range(5000) for line in (f"- name: V{n}\n", f"  value: {value}\n")] for value in "ab")
    changed = {line for line in list(unified_diff(old, new, "a", "b"))[3:] if line[0] != " "}
    assert changed == {"-  value: a\n", "+  value: b\n"}
