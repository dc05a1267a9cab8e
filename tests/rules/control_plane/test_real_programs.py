"""What the rules call fatal, the real programs refuse; what those accept, the rules do not call unknown."""

import re
import subprocess

import pytest

from manifestctl.components.table import table_for
from manifestctl.pod.launch import Build
from schemas.control_plane import programs
from schemas.control_plane.heap import names_in_memory
from tests.lab.machine import NEWEST
from tests.rules.control_plane import real
from tests.rules.control_plane.manifests import container, findings, kubeadm_pod
from tests.rules.control_plane.mistakes import FATAL_MISTAKES, SERVED_CHANGES
from tests.rules.control_plane.real import IN_CI, releases
from tests.support import wait_until

pytestmark = pytest.mark.lab

KUBERNETES = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy")
SAMPLES = {"bool": "true", "duration": "1s", "float": "0.5", "uint": "5", "int": "-5", "urls": "http://127.0.0.1:1"}


@pytest.fixture(scope="module", params=releases([NEWEST]))
def machine(request, tmp_path_factory):
    with real.machine(tmp_path_factory.mktemp("root"), request.param) as started:
        policy = '{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "None"}]}'
        (started.root / "etc/kubernetes/pki/audit.yaml").write_text(policy)
        yield started


def etcd_version():
    return re.search(r"Version: (\S+)", real.output_of(real.program_path("etcd", ""), "--version"))[1]


def build(version):
    major, minor, patch = map(int, version.split("."))
    return Build((major, minor), patch)


def pod_for(mistake, release):
    if mistake.program != "etcd":
        return kubeadm_pod(mistake.program, *mistake.changes, tag=f":v{release}")
    return kubeadm_pod("etcd", *mistake.changes, release="1.29", tag=f":{etcd_version()}")


def errors(pod):
    return [finding.rule for finding in findings(pod) if finding.severity == "error"]


def assert_refused(machine, pod):
    with machine.start(container(pod)) as (process, output):
        # A few faults show only just after the server has opened its port.
        rest, _ = process.communicate(timeout=60)
    assert process.returncode > 0, output + rest
    return output + rest


@pytest.mark.parametrize("mistake", FATAL_MISTAKES, ids=str)
def test_what_is_called_fatal_is_refused(machine, mistake):
    pod = pod_for(mistake, machine.release)
    assert errors(pod)
    assert_refused(machine, pod)


@pytest.mark.parametrize("change", SERVED_CHANGES, ids=str)
def test_what_has_no_error_serves(machine, change):
    pod = pod_for(change, machine.release)
    assert not errors(pod)
    with machine.start(container(pod)) as (_, output):
        assert real.serves(output), output


def test_the_range_of_goaway_chance_holds_only_from_1_31(machine):
    pod = kubeadm_pod("api", "--goaway-chance=0.5", tag=f":v{machine.release}")
    assert errors(pod) == (["flag-value"] if build(machine.release).version >= (1, 31) else [])
    with machine.start(container(pod)) as (_, output):
        assert real.serves(output) != bool(errors(pod)), output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "status"),
    [
        ("--anonymous-auth=false", "401"),
        ("--authorization-mode=RBAC,AlwaysAllow", "401"),
        ("--authorization-mode=Node", "403"),
    ],
)
def test_probes_are_turned_away(machine, change, status):
    pod = kubeadm_pod("api", change, tag=f":v{machine.release}")
    assert errors(pod) == ["probe-mismatch"]
    with machine.start(container(pod)) as (server, _):
        real.drain(server)
        assert machine.status_of(f"https://{real.ADDRESS}:6443/livez") == status


def test_the_controller_manager_refuses_some_settings_only_once_it_has_a_server(machine):
    common = ("--allocate-node-cidrs=true", "--leader-elect=false", "--controllers=nodeipam")
    with machine.start(container(kubeadm_pod("api"))) as (server, _):
        real.drain(server)
        wait_until(lambda: machine.status_of(f"https://{real.ADDRESS}:6443/readyz") == "200", 240)
        for change in ("--cluster-cidr=", "--cluster-cidr=10.244.0.0", "--cluster-cidr=10.244.0.0/26"):
            pod = kubeadm_pod("manager", *common, change, tag=f":v{machine.release}")
            assert errors(pod)
            assert "cidr" in assert_refused(machine, pod).strip().splitlines()[-1].lower()
        pod = kubeadm_pod("manager", "--leader-elect=false", "--cloud-provider=gce", tag=f":v{machine.release}")
        assert bool(errors(pod)) == (build(machine.release).version >= (1, 31))
        if errors(pod):
            assert "cloud provider" in assert_refused(machine, pod)
    assert not errors(kubeadm_pod("manager", *common, "--cluster-cidr=10.244.0.0/24,fd00::/56"))


def test_etcd_refuses_a_variable_beside_its_flag(machine):
    pod = kubeadm_pod("etcd", release="1.29", tag=f":{etcd_version()}")
    container(pod)["env"] = [{"name": "ETCD_SNAPSHOT_COUNT", "value": "5"}]
    assert errors(pod) == ["conflicting-flags"]
    assert_refused(machine, pod)


@pytest.mark.parametrize("release", releases(IN_CI))
@pytest.mark.parametrize("program", KUBERNETES)
def test_the_table_has_exactly_the_flags_that_the_program_accepts(program, release):
    path, table = real.program_path(program, release), table_for(program, build(release))
    known = table.names("flags")
    assert "unknown flag: --last" in real.output_of(path, *(sample(table, name) for name in known), "--last")
    for name in names_in_memory(path)[0] - set(known):
        assert f"unknown flag: --{name}" in real.output_of(path, f"--{name}", "--help")


def sample(table, name):
    kind = table.kind(name).partition(" ")[0]
    special = {"vmodule": "a=1", "version": "false", "tls-sni-cert-key": "a,b", "oidc-required-claim": "a=b"}
    by_kind = {"ip": "127.0.0.1", "int32": "5", "level": "5", "quantity": "1Mi", "repeated": "a=b", **SAMPLES}
    return f"--{name}={special.get(name, by_kind.get(kind, '10.0.0.0/8' if name.endswith('src-cidrs') else ''))}"


@pytest.mark.parametrize("release", releases(IN_CI))
def test_the_table_has_exactly_the_gates_that_are_registered(release):
    registered = programs.registered_gates(real.program_path("kube-scheduler", release))
    for program in KUBERNETES:
        assert set(table_for(program, build(release)).names("gates")) == registered


@pytest.mark.parametrize("release", releases([NEWEST]))
def test_each_locked_gate_is_refused_and_no_other(release):
    path, table = real.program_path("kube-scheduler", release), table_for("kube-scheduler", build(release))
    locks = {name: table.fact("gates", name).partition("locked ")[2] for name in table.names("gates")}
    for value in ("true", "false"):
        settings = ",".join(f"{name}={lock or value}" for name, lock in locks.items())
        output = real.output_of(path, f"--feature-gates={settings}", programs.STOP)
        assert "Unsupported log format" in output, output
    for name, lock in locks.items():
        if lock:
            opposite = "false" if lock == "true" else "true"
            assert "is locked" in real.output_of(path, f"--feature-gates={name}={opposite}", programs.STOP)


def test_the_table_has_exactly_the_flags_that_etcd_accepts():
    path, table = real.program_path("etcd", ""), table_for("etcd", build(etcd_version()))
    known = set(table.names("flags")) - {"h", "help"}
    listed = set(re.findall(r"(?m)^  --([a-z0-9-]+)", real.output_of(path, "--help")))
    met = {
        name for version in ("3.4.45", "3.5.33", "3.6.14") for name in table_for("etcd", build(version)).names("flags")
    }
    for name in (listed | met) - {"h", "help"}:
        result = subprocess.run(["unshare", "-n", path, f"--{name}=?", "--help"], capture_output=True, text=True)
        assert ("not defined" not in result.stderr) == (name in known), name
        if name in known:
            is_typed = table.kind(name).partition(" ")[0] not in ("string", "switch")
            assert not is_typed or result.returncode != 0, name
