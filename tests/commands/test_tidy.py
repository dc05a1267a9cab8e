import pytest

from tests.writing.tools import ONE, listing, run


@pytest.mark.parametrize("name", ["4913", "5036", "5159", "web.yaml~", "#web.yaml#", "sedAb12cD", "web.save.1"])
def test_tidy_takes_whatever_doctor_blames_on_an_editor(directory, name):
    (directory / "web.yaml").write_text(ONE)
    (directory / name).touch()
    assert f"{name} is an editor's file" in str(run(directory, "doctor"))
    assert (run(directory, "tidy", "-y")["exit"], listing(directory)) == (0, {"web.yaml": ONE})
