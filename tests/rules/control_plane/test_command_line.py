import pytest

from manifestctl.pod.command_line import read_command_line
from manifestctl.pod.launch import Build, build_of
from tests.rules.control_plane.manifests import container, kubeadm_pod, rules

FIELD = ("spec", "containers", 0)


def read(command=None, **more):
    line = read_command_line(FIELD, {"image": "example/image", **({"command": command} if command else {}), **more})
    return line and (line.program, {flag.name: line.value(flag.name) for flag in line.flags})


@pytest.mark.parametrize(
    "spec",
    [
        {"command": ["kube-scheduler", "--v=2"]},
        {"command": ["/usr/local/bin/kube-scheduler", "--v"], "args": ["2"]},
        {"args": ["kube-scheduler", "--v=2"]},
        {"args": ["--v=2"], "image": "example.com:5000/kube-scheduler:v1.34.0"},
        {
            "command": ["/go-runner"],
            "args": ["--log-file", "/var/log/s.log", "--also-stdout", "kube-scheduler", "-v=2"],
        },
        {"command": ["/hyperkube", "scheduler", "--v=2"]},
        {"command": ["kube-scheduler", "--v=$(LEVEL)"], "env": [{"name": "LEVEL", "value": "2"}]},
        {"command": ["sh", "-c", "mkfifo /p; (tee s.log < /p & ) ; exec /bin/kube-scheduler --v=2 > /p 2>&1"]},
        {
            "command": ["bash", "-euo", "pipefail", "-c"],
            "args": ["kube-scheduler # x\nA=1 kube-scheduler \\\n '--v'=\"2\""],
        },
    ],
)
def test_flags_are_found_wherever_they_stand(spec):
    assert read(**spec) == ("kube-scheduler", {"v": "2"})


@pytest.mark.parametrize(
    "command",
    [
        ["etcdctl", "get", "etcd"],
        ["etcd", "grpc-proxy", "start"],
        ["backup", "--service", "etcd"],
        ["/go-runner", "--log-file", "/var/log/etcd", "/etcd-manager"],
        ["sh", "-c", "echo kube-apiserver --nonsense; pgrep etcd"],
        ["sh", "-c", "cat <<END\netcd --nonsense\nEND"],
        ["python", "-c", "etcd --nonsense"],
    ],
)
def test_other_programs_are_left_alone(command):
    assert read(command) is None


def test_each_flag_knows_its_fields():
    line = read_command_line(FIELD, {"command": ["etcd", "--name"], "args": ["a", "--name=b"]})
    assert [(flag.field[3:], flag.value_field[3:]) for flag in line.uses("name")] == [
        (("command", 1), ("args", 0)),
        (("args", 1), ("args", 1)),
    ]
    assert line.value("name") == "b"


@pytest.mark.parametrize(
    ("program", "image", "build"),
    [
        ("etcd", "registry.k8s.io/etcd:3.5.21-0", Build((3, 5), 21)),
        ("etcd", "rancher/hardened-etcd:v3.5.21-k3s1-build20250411", Build((3, 5), 21, "-k3s1-build20250411")),
        ("kube-proxy", "mirror:5000/kube-proxy:v1.31.2@sha256:00", Build((1, 31), 2)),
        ("kube-proxy", "mirror:5000/kube-proxy", None),
        ("kube-proxy", "example/toolbox:1.31.2", None),
        ("etcd", "example/kubernetes:v1.31.2", None),
    ],
)
def test_the_tag_gives_the_build(program, image, build):
    assert build_of(program, image) == build


def in_shell(*changes, before="", after="", items=()):
    pod = kubeadm_pod("api", *changes)
    script = before + "exec " + " \\\n  ".join(container(pod)["command"]) + after
    container(pod)["command"] = ["sh", "-c", script, *items]
    return rules(pod)


def test_a_script_is_checked_as_far_as_it_can_be_known():
    assert in_shell('--external-hostname="api.example"', "--secure-port=$PORT", "--client-ca-file=$PKI/ca.crt") == []
    assert in_shell("--insecure-port=$PORT") == ["error unknown-flag"]
    assert in_shell("--token-auth-file=/run/tokens/t.csv") == ["error unmounted-path"]
    assert in_shell("--token-auth-file=/run/tokens/t.csv", before="fetch /run/tokens/t.csv; ") == []


def test_a_variable_may_hold_the_flag_that_seems_missing():
    assert in_shell("!etcd-servers") == ["error missing-flag"]
    assert in_shell("!etcd-servers", after=" $MORE") == []
    assert rules(kubeadm_pod("api", "!etcd-servers", "+$(MORE)", "--advertise-address=$(POD_IP)")) == []


def test_flags_that_the_shell_keeps_from_the_program():
    assert in_shell(after="\n  --profiling=false") == ["error stray-argument"]
    assert in_shell(items=["--profiling=false"]) == ["error stray-argument"]
    assert in_shell(after=' "$@"', items=["--", "--profiling=false"]) == []


def test_etcd_may_take_its_settings_from_elsewhere():
    pod = kubeadm_pod("etcd", "!advertise-client-urls")
    container(pod)["env"] = [{"name": "ETCD_ADVERTISE_CLIENT_URLS", "value": "https://192.0.2.10:2379"}]
    assert rules(pod) == []
    assert (
        rules(
            kubeadm_pod(
                "etcd",
                "--config-file=/var/lib/etcd/etcd.yaml",
                "--cert-file=/unused",
                "--log-level=unused",
                "!key-file",
            )
        )
        == []
    )


@pytest.mark.parametrize("start", [["--v=2", "kube-scheduler"], ["--v=2"], ["kube-scheduler --v=2"]])
def test_the_program_comes_first_and_alone(start):
    pod = kubeadm_pod("scheduler")
    container(pod)["command"][:1] = start
    assert rules(pod) == ["error stray-argument"]
