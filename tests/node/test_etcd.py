"""The etcd client, against a real etcd with kubeadm's certificates in a network namespace of its own."""

import ast
import base64
import hashlib
import json
import subprocess
import sys

import pytest
import yaml

from tests.lab.machine import NEWEST
from tests.rules.control_plane import real
from tests.support import CASES

PRELUDE = """\
import json, subprocess, sys
from manifestctl.node.etcd import *
from manifestctl.node.files import read_bytes
from manifestctl.node.turns import Change, TurnQueue
member, api_server = (kind.of(pod, read_bytes) for kind, pod in zip((Etcd, ApiServer), json.load(sys.stdin)))
def failure(call):
    try:
        call()
    except EtcdUnavailable as error:
        return str(error)
def post(path, **request):
    files = dict(cacert="trusted-ca-file", cert="peer-cert-file", key="peer-key-file")
    identity = [word for option, name in files.items() for word in (f"--{option}", member.host_path(name))]
    curl = ["curl", "-sf", "--noproxy", "*", *identity, "-d", json.dumps(request), f"https://127.0.0.1:2379/v3/{path}"]
    return json.loads(subprocess.run(curl, capture_output=True, check=True).stdout)
def take_turns():
    queue, seen = TurnQueue(etcd_of_member(member)), []
    def look():
        turns = queue.read()
        seen.append(("".join(one.change.node for one in turns.queue), [one.change.node for one in turns.abandoned]))
    b, a = (queue.join(Change(name, "root", "set", "now")) for name in "ba")
    queue.write_note(b)
    look()
    c = queue.join(Change("c", "root", "rollback", "now"), b.name)
    queue.remove(b.lease)
    look()
    queue.remove(c.lease)
    look()
    queue.write_note(b, "rolled-back")
    look()
    return seen
def scan_with_compaction():
    scan = etcd_of_member(member).heads(b"/many/")
    first = next(scan)
    post("kv/compaction", revision=post("kv/put", key="eA==")["header"]["revision"], physical=True)
    return [first, *scan]
"""


class Server:
    def __init__(self, root, pid):
        self.root, self.inside = root, ["nsenter", f"--net=/proc/{pid}/ns/net"]

    def pod(self, name):
        text = (CASES / f"kubeadm/1.34/{name}.yaml").read_text()
        return yaml.safe_load(text.replace("      path: /etc/", f"      path: {self.root}/etc/"))

    def evaluate(self, expression, member=None):
        pods = json.dumps([member or self.pod("etcd"), self.pod("kube-apiserver")])
        command = [*self.inside, sys.executable, "-c", f"{PRELUDE}print(repr(({expression})))"]
        return ast.literal_eval(subprocess.run(command, input=pods, stdout=subprocess.PIPE, text=True).stdout)

    def put(self, entries):
        pki = self.root / "etc/kubernetes/pki/etcd"
        curl = f"curl -sf --noproxy * --cacert {pki}/ca.crt --cert {pki}/peer.crt --key {pki}/peer.key -d @-".split()
        puts = [
            {"requestPut": {"key": base64.b64encode(key).decode(), "value": base64.b64encode(value).decode()}}
            for key, value in entries
        ]
        command = [*self.inside, *curl, "https://127.0.0.1:2379/v3/kv/txn"]
        subprocess.run(command, input=json.dumps({"success": puts}).encode(), check=True, capture_output=True)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("etcd")
    phases = [f"certs {name}" for name in ("etcd-ca", "etcd-server", "etcd-peer", "apiserver-etcd-client")]
    pki, url = real.kubeadm_files(root, NEWEST, phases) / "pki/etcd", "https://127.0.0.1:2379"
    flags = [f"--listen-client-urls={url}", f"--advertise-client-urls={url}", "--name=one", "--max-txn-ops=2000"]
    flags += [f"--cert-file={pki}/server.crt", f"--key-file={pki}/server.key", f"--trusted-ca-file={pki}/ca.crt"]
    command = real.offline(real.program_path("etcd", NEWEST), *flags, "--client-cert-auth", "--unsafe-no-fsync")
    with real.started(command, root) as (etcd, output):
        assert real.serves(output), output
        real.drain(etcd)
        yield Server(root, etcd.pid)


def test_a_lone_member_leads_itself(server):
    members, status, _ = server.evaluate(
        "list(map(tuple, (etcd := etcd_of_member(member)).members())), etcd.status()[:2], etcd.read_fault()"
    )
    assert members == [(status[0], "one", ("https://127.0.0.1:2379",), False)]
    assert status[1] == status[0]


def test_the_heads_of_values_are_read_page_by_page(server):
    entries = [(b"/registry/secrets/%04d" % number, b"k8s:enc:%04d:and the rest" % number) for number in range(1201)]
    server.put([*entries, (b"/registry/secrets0", b"after"), (b"/registry/secrets", b"before")])
    heads = server.evaluate("list(etcd_of_api_server(api_server).heads(b'/registry/secrets/', 12))")
    assert heads == [(key, value[:12]) for key, value in entries]


def test_the_oldest_has_the_turn_and_keeps_it_through_a_takeover(server):
    server.put([(b"/manifestctl/turn/queue/odd", b"[]"), (b"/manifestctl/turn/other", b"{}")])
    assert server.evaluate("take_turns()") == [("ba", []), ("ca", []), ("a", ["b"]), ("a", [])]


def test_a_snapshot_ends_in_its_checksum(server, tmp_path):
    server.put([(b"kept", b"in the snapshot")])
    server.evaluate(f"etcd_of_member(member).snapshot(open('{tmp_path}/db', 'wb', 0), 0, lambda *_: None)")
    content = (tmp_path / "db").read_bytes()
    assert b"in the snapshot" in content
    assert hashlib.sha256(content[:-32]).digest() == content[-32:]


def test_settings_are_found_in_variables_and_in_a_config_file(server):
    pki = "/etc/kubernetes/pki/etcd"
    files = {"cert-file": f"{pki}/server.crt", "key-file": f"{pki}/server.key", "trusted-ca-file": f"{pki}/ca.crt"}
    urls = {"listen-client-urls": "https://0.0.0.0:2379"}
    (server.root / pki[1:] / "config").write_text(yaml.safe_dump({**urls, "client-transport-security": files}))
    variables = [
        {"name": f"ETCD_{key.upper().replace('-', '_')}", "value": text} for key, text in (files | urls).items()
    ]
    for settings in ({"command": ["etcd"], "env": variables}, {"command": ["etcd", f"--config-file={pki}/config"]}):
        pod = server.pod("etcd")
        pod["spec"]["containers"][0] |= settings
        assert server.evaluate("len(etcd_of_member(member).members())", pod) == 1


def test_the_api_servers_certificate_stands_in_for_a_damaged_one(server):
    pod = server.pod("etcd")
    pod["spec"]["containers"][0]["command"] += [
        "--key-file=/etc/kubernetes/pki/etcd/ca.crt",
        "--peer-key-file=/absent",
    ]
    alone, helped = server.evaluate(
        "failure(etcd_of_member(member).members), len(etcd_of_member(member, api_server).members())", pod
    )
    assert (alone.startswith("etcd at https://127.0.0.1:2379: "), helped) == (True, 1)


def test_a_failure_names_its_cause(server):
    assert server.evaluate("[failure(EtcdClient([url]).status) for url in ('http://127.0.0.1:1', 'http://[')]") == [
        "etcd at http://127.0.0.1:1: nothing listens there",
        "no client URL of etcd is known",
    ]


def test_a_compaction_does_not_end_a_scan(server):
    server.put((b"/many/%04d" % number, b"x") for number in range(600))
    assert server.evaluate("len(scan_with_compaction())") == 600
