"""A real etcd on damaged data. Its ports are those of a lab node."""

import pytest

from manifestctl.status.etcd_data import damage_in
from tests.lab import machine

SEED = """
cd /tmp; etcd --data-dir good --snapshot-count 20 2>/dev/null & trap "kill $!; wait" EXIT
value=$(head -c 30000 /dev/urandom | base64 -w0)
for key in $(seq 1000 1050); do
    curl -sf --noproxy '*' --retry 30 --retry-delay 1 --retry-connrefused \\
        -d '{"key": "'$key'", "value": "'$value'"}' http://127.0.0.1:2379/v3/kv/put
done
"""
DAMAGES = [
    "yes | dd of=snap/db bs=4096 count=2 conv=notrunc",
    "dd if=/dev/zero of=snap/db bs=4096 seek=2 count=400 conv=notrunc",
    "truncate -s 20000 snap/db",
    "truncate -s 5000 snap/db",
    "rm snap/db",
    "yes | dd of=$(ls wal/*.wal) bs=1 seek=5000 count=64 conv=notrunc",
    "truncate -s 0 wal/*.wal",
]
# The first gives the same panic as a damaged database.
OTHER_FAULTS = ["rm snap/db; mkdir snap/db", "export ETCD_HEARTBEAT_INTERVAL=soon"]


@pytest.mark.parametrize("suite", [machine.SUITE, pytest.param(machine.OLDER_SUITE, marks=pytest.mark.slow)])
def test_damage_is_told_from_other_faults(start_node, suite):
    node = start_node(suite=suite)
    node.run("bash", "-ec", SEED, check=True)

    def is_damage(command):
        script = f"cd /tmp; rm -rf bad; cp -a good bad; cd bad/member; {command}; timeout 60 etcd --data-dir /tmp/bad"
        result = node.run("bash", "-c", script)
        assert result.returncode in (1, 2), command
        return bool(damage_in(result.stderr.splitlines()))

    assert [command for command in DAMAGES + OTHER_FAULTS if is_damage(command)] == DAMAGES


def test_an_error_that_etcd_outlives_is_no_damage():
    log = ['{"level":"warn","msg":"failed to read a snap file","error":"wal: crc mismatch"}', "panic: out of memory"]
    assert damage_in(log) == ""
