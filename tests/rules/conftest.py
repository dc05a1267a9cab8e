import pytest

from tests.rules.certificates.pki import KubeadmRoot


@pytest.fixture
def plane(tmp_path):
    """The files of a healthy control plane, below a root directory."""
    return KubeadmRoot(tmp_path)
