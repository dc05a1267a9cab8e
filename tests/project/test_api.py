import pytest

import manifestctl
from tests.support import pod


def test_the_public_names_exist():
    assert all(getattr(manifestctl, name).__doc__ for name in manifestctl.__all__)


def test_validate_path_takes_a_directory_or_a_file(directory):
    for name in ("a.yaml", "a.yaml~"):
        (directory / name).write_text(pod())
    assert [(report.verdict, report.ok) for report in manifestctl.validate_path(directory)] == [
        ("shadowed", False),
        ("accepted", False),
    ]
    (report,) = manifestctl.validate_path(directory / "a.yaml", kubernetes_version="1.29")
    assert (report.pod, report.ok) == ("default/web", True)
    with pytest.raises(manifestctl.ManifestctlError, match="no such file"):
        manifestctl.validate_path(directory / "absent")


def test_would_restart():
    assert not manifestctl.would_restart(pod(), f"# note\n{pod()}  restartPolicy: Always\n")
    assert manifestctl.would_restart(pod(), pod(command="sleep 5").encode())
    with pytest.raises(manifestctl.ManifestctlError, match="rejects `after`"):
        manifestctl.would_restart(pod(), "")
