"""The other side of never calling a broken pod healthy: a good change is never doubted."""

import pytest

from tests.lab.control_plane import with_flag
from tests.writing.tools import apply_on

FLAGS = {
    "etcd": "--snapshot-count=1000{}",
    "kube-apiserver": "--event-ttl=10{}m",
    "kube-controller-manager": "--terminated-pod-gc-threshold=100{}",
    "kube-scheduler": "--http2-max-streams-per-connection=100{}",
}


@pytest.mark.slow
def test_good_changes_to_all_four_components_end_healthy_ten_times_in_a_row(start_node, monkeypatch):
    monkeypatch.setenv("NODE_SECONDS", "5400")
    node = start_node()
    node.call("control-plane")
    for turn in range(10):
        for name, flag in FLAGS.items():
            result = apply_on(node, with_flag(node, name, flag.format(turn)))
            print(turn, name, result["message"], flush=True)
            assert result["outcome"] == "healthy", (turn, result)
