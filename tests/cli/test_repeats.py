"""No input is dropped because its option was given twice."""

import json

import pytest

from tests.support import manifestctl, pod


@pytest.mark.parametrize(
    ("words", "option"),
    [
        ("doctor --log a --log=b", "--log"),
        ("validate --config a --config b", "--config"),
        ("watch --exec a --exec b", "--exec"),
        ("logs web -c a --container b", "--container"),
        ("export-patches --to a --to b", "--to"),
        ("apply -f - --name a --name b", "--name"),
    ],
)
def test_two_values_for_one_are_refused(words, option, tmp_path):
    result = manifestctl(*words.split(), cwd=tmp_path, env={"MANIFESTCTL_DIR": str(tmp_path)})
    assert result.returncode == 2
    assert f"{option} takes one value, and was given 'a' and 'b'." in result.stderr


def test_a_setting_may_be_overridden(directory):
    (directory / "web.yaml").write_text(pod())
    result = manifestctl("validate", "--dir", "absent", "-o", "text", "--dir", directory, "-o", "json")
    assert (result.returncode, len(json.loads(result.stdout)["files"])) == (0, 1)
