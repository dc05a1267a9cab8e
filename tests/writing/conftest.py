import pytest

from tests.writing.simulation import SimulatedNode


@pytest.fixture
def sim(tmp_path):
    return SimulatedNode(tmp_path)
