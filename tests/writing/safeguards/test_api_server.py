"""When an old API server is ended, and what the plan says about it."""

import math
import socket

import pytest

from manifestctl.cli.writing import _duration
from manifestctl.components.api_server import ApiServer
from manifestctl.writing.swap import Shutdown
from tests.support import manifestctl
from tests.support import pod as web
from tests.writing.simulation import SimulatedNode, container, decoded, safeguards


def drain_seconds(pod, **options):
    return Shutdown(safeguards(pod, pod, **options), None).seconds


def api_server(*flags, fields=None, **spec):
    return decoded(container(command=["kube-apiserver", *flags], **(fields or {})), hostNetwork=True, **spec)


@pytest.mark.parametrize(
    ("pod", "reason"),
    [
        (api_server(), ""),
        (api_server("--shutdown-delay-duration=0s", "--shutdown-send-retry-after=false"), ""),
        (api_server("--audit-log-path=-", "--audit-log-mode=blocking-strict"), ""),
        (api_server("--audit-webhook-config-file=/hook", "--audit-webhook-mode=blocking"), ""),
        (api_server(terminationGracePeriodSeconds=30), ""),
        (api_server("--shutdown-delay-duration", "20s"), "--shutdown-delay-duration"),
        (api_server("--shutdown-send-retry-after"), "--shutdown-send-retry-after"),
        (api_server("--audit-log-mode=batch"), "an audit log that batches"),
        (api_server("--audit-webhook-config-file=/hook"), "an audit webhook that batches"),
        (api_server(terminationGracePeriodSeconds=90), "terminationGracePeriodSeconds"),
        (api_server(fields={"lifecycle": {"preStop": {"exec": {"command": ["true"]}}}}), "a preStop hook"),
    ],
)
def test_a_manifest_that_asks_for_an_orderly_end_gets_it_unless_told(pod, reason):
    assert ApiServer.of(pod).orderly_end == (reason or None)
    assert drain_seconds(pod) == (math.inf if reason else 2)
    assert drain_seconds(pod, drain=7) == 7


@pytest.mark.parametrize("command", [["etcd"], ["kube-scheduler"], ["haproxy"]])
def test_no_other_program_is_cut_short(command):
    assert drain_seconds(decoded(container(command=command)), drain=0) == math.inf


class DrainedNode(SimulatedNode):
    killed = None

    def kill(self, container_id):
        self.killed = self.killed or (container_id, self.now)


@pytest.mark.parametrize(
    ("closes", "running_flags", "options", "killed"),
    [
        (4, [], {}, 6),
        (4, [], {"drain": 10}, 14),
        (4, [], {"drain": math.inf}, None),
        (4, ["--audit-log-mode=batch"], {}, None),
        (math.inf, [], {}, None),
    ],
)
def test_the_time_counts_from_the_close_of_the_listener(tmp_path, closes, running_flags, options, killed):
    node = DrainedNode(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = f"--secure-port={listener.getsockname()[1]}"
        node.pod(-100, 20, argv=("kube-apiserver", port, *running_flags))
        node.at(closes, listener.close)
        node.run(api_server(port), {}, **options)
    assert node.killed == (killed and ("main0", killed))


@pytest.mark.parametrize("value", ["", "-1", "soon", "nan", "1e9", "٣"])
def test_a_drain_that_is_no_time_is_refused(directory, value):
    result = manifestctl("restart", "web", "--dir", directory, f"--drain={value}")
    assert (result.returncode, "neither a number of seconds nor full" in result.stderr) == (2, True)


def test_times_are_read_as_go_writes_them(directory):
    (directory / "web.yaml").write_text(web())
    result = manifestctl("disable", "web", "--dir", directory, "--dry-run", "--timeout=1m30s", "--drain=1m")
    assert result.returncode == 0, result.stderr
    assert [_duration(text) for text in ("1m30s", "1m", "1.5", "500ms", "0")] == [90, 60, 1.5, 0.5, 0]
