"""`manifestctl set` from the outside."""

import json
import re
import shlex
import shutil

import pytest

from manifestctl.checking.file import check_content
from manifestctl.checking.hosts import NoHost
from tests.rules.control_plane.manifests import POLICY
from tests.support import CASES, manifestctl, pod, wait_until

AUDIT_FLAGS = shlex.split(
    "--flag audit-policy-file=/etc/kubernetes/audit.yaml --flag audit-log-path=/var/log/kubernetes/audit.log"
)
AUDIT_MOUNTS = shlex.split("--mount /etc/kubernetes/audit.yaml --mount /var/log/kubernetes:rw")


@pytest.fixture
def apiserver(directory):
    return shutil.copy(CASES / "kubeadm/1.34/kube-apiserver.yaml", directory / "kube-apiserver.yaml")


def run(directory, *arguments):
    result = manifestctl("set", *arguments, "--dir", directory, "--yes", "-o", "json")
    return result.returncode, json.loads(result.stdout)


def test_audit_logging_is_one_change_and_a_second_run_none(directory, apiserver):
    code, result = run(directory, "kube-apiserver", *AUDIT_FLAGS, *AUDIT_MOUNTS)
    assert (code, result["outcome"]) == (0, "installed")
    assert result["effects"] == [{"action": "restart", "pod": "kube-system/kube-apiserver"}]
    assert [line for line in result["diff"].splitlines()[2:] if line[0] in "+-"] == [
        "+    - --audit-policy-file=/etc/kubernetes/audit.yaml",
        "+    - --audit-log-path=/var/log/kubernetes/audit.log",
        "+    - mountPath: /etc/kubernetes/audit.yaml",
        "+      name: etc-kubernetes-audit-yaml",
        "+      readOnly: true",
        "+    - mountPath: /var/log/kubernetes",
        "+      name: var-log-kubernetes",
        "+  - hostPath:",
        "+      path: /etc/kubernetes/audit.yaml",
        "+      type: File",
        "+    name: etc-kubernetes-audit-yaml",
        "+  - hostPath:",
        "+      path: /var/log/kubernetes",
        "+      type: DirectoryOrCreate",
        "+    name: var-log-kubernetes",
    ]
    assert manifestctl("validate", "--strict", directory).returncode == 0
    code, result = run(directory, "kube-apiserver", *AUDIT_FLAGS, *AUDIT_MOUNTS)
    assert (code, result["outcome"], result["changed"]) == (0, "unchanged", False)


def test_without_the_mounts_it_is_refused(directory, apiserver):
    before = apiserver.read_bytes()
    code, result = run(directory, "kube-apiserver", *AUDIT_FLAGS)
    assert (code, result["outcome"], apiserver.read_bytes()) == (1, "refused", before)
    assert [finding["rule"] for finding in result["findings"]] == ["unmounted-path"] * 2


@pytest.mark.parametrize(
    ("flag", "mount", "volume"),
    [
        ("--audit-policy-file=/etc/a/policy", "", ""),
        ("--audit-policy-file=/etc/my policy.yaml", "", ""),
        ("--audit-policy-file=/in/a.yaml", "mountPath: /in", "emptyDir: {}"),
        ("--audit-log-path=/audit.log", "", ""),
        ("--audit-log-path=/log/a.log", "mountPath: /log/", "emptyDir: {}"),
        ("--audit-log-path=/log/a.log", "mountPath: /log, readOnly: true", "hostPath: {path: /data}"),
        ("--audit-log-path=/log/a/a.log", "mountPath: /log, readOnly: true", "hostPath: {path: /data}"),
        ("--audit-log-path=/a.log", "mountPath: /a.log, readOnly: true", "hostPath: {path: /b.log, type: File}"),
    ],
)
def test_the_command_that_a_finding_prints_mends_it(directory, apiserver, flag, mount, volume):
    text = apiserver.read_text().replace("    - --allow", f"    - {flag}\n    - --allow")
    if mount:
        text = text.replace("volumeMounts:\n", f"volumeMounts:\n    - {{name: v, {mount}}}\n")
        text = text.replace("volumes:\n", f"volumes:\n  - {{name: v, {volume}}}\n")
    apiserver.write_text(text)
    # A fix names a command only on a node.
    node = NoHost()
    node.is_node = True

    def fixes():
        findings = check_content(str(apiserver), apiserver.read_bytes(), POLICY._replace(host=node)).findings
        return [finding.fix for finding in findings if finding.severity != "note"]

    (fix,) = fixes()
    assert run(directory, *shlex.split(fix)[2:])[0] == 0
    assert fixes() == []


def test_notes_reach_the_json(directory, apiserver):
    assert run(directory, "kube-apiserver", "--unset-flag", "typo")[1]["notices"] == ["--typo is not set"]


def test_the_history_holds_no_value(directory, apiserver):
    run(directory, "kube-apiserver", "--env", "TOKEN=hunter2")
    records = "".join(path.read_text() for path in directory.parent.glob(".manifestctl/**/*.json"))
    assert "env TOKEN" in records
    assert "hunter2" not in records


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (pod().replace("image: ", "image: &i ") + "  - {name: b, image: *i}\n", "shared through the anchor &i"),
        (pod().replace("  containers", "\tcontainers"), "line 8: a tab is used as indentation"),
        ("", "not a Pod"),
        ("- a\n", "not a Pod"),
    ],
)
def test_a_file_that_cannot_take_the_change_is_left_alone(directory, text, reason):
    (directory / "web.yaml").write_text(text)
    code, result = run(directory, "web.yaml", "--container", "main", "--image", "other")
    assert (code, result["outcome"], (directory / "web.yaml").read_text()) == (1, "refused", text)
    assert reason in result["message"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "nothing to set"),
        ("--flag 'v 2'", "not NAME=VALUE"),
        ("--flag \u2013v=2", "not NAME=VALUE"),
        ("--flag v=\udcff", "not valid UTF-8"),
        ("--flag v=2 --unset-flag v", "both set and removed"),
        ("--unset-flag v=2", "give only the name"),
        ("--add-to-flag feature-gates", "not NAME=ITEM"),
        ("--env A", "not NAME=VALUE"),
        ("--env A=1 --env A=2", "given twice"),
        ("--mount audit.yaml", "not an absolute path"),
        ("--mount /a:rx", "not HOSTPATH"),
        ("--mount /", "container's root"),
        ("--image ''", "empty"),
        ("--image a --image b", "only once"),
        ("--image a --container nope", "--container: kube-apiserver"),
    ],
)
def test_wrong_usage(directory, apiserver, arguments, complaint):
    result = manifestctl("set", "kube-apiserver", *shlex.split(arguments), "--dir", directory, "--yes")
    assert result.returncode == 2
    assert complaint in result.stderr


def test_on_a_node_the_process_gets_the_flag_the_variable_and_the_mounts(node):
    script = 'trap exit TERM; [ -d /out ] && echo "$@" $WORD $(cat /in) >/out/seen; sleep 1000 & wait'
    node.put("web.yaml", pod().replace("trap exit TERM; sleep 1000 & wait", json.dumps(script) + "\n    - sh"))
    wait_until(lambda: node.running("web"))
    (node.folder / "kubernetes/note").write_text("mounted")
    changes = "--flag a=b: --env WORD=no --mount /etc/kubernetes/note:/in --mount /var/log/new:/out:rw"
    result = node.manifestctl("set", "web", *changes.split(), "--yes", "-o", "json")
    assert result.returncode == 0, result.stdout + result.stderr
    assert json.loads(result.stdout)["outcome"] == "running"
    assert (node.folder / "log/new/seen").read_text() == "--a=b: no mounted\n"


def servers_created(node):
    log = (node.folder / "log/containerd.log").read_text()
    return len(re.findall(r"CreateContainer .*Name:kube-apiserver,.* returns container id", log))


@pytest.mark.slow
def test_audit_logging_on_a_control_plane(node):
    node.call("control-plane")
    policy = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n- level: Metadata\n"
    (node.folder / "kubernetes/audit.yaml").write_text(policy)
    manifest = node.manifests / "kube-apiserver.yaml"
    before, operations, servers = manifest.read_bytes(), len(node.operations()), servers_created(node)

    refused = node.manifestctl("set", "kube-apiserver", *AUDIT_FLAGS, "--yes")
    print(refused.stdout)
    assert (refused.returncode, manifest.read_bytes(), len(node.operations())) == (1, before, operations)

    result = node.manifestctl("set", "kube-apiserver", *AUDIT_FLAGS, *AUDIT_MOUNTS, "--yes")
    print(result.stdout)
    assert result.returncode == 0
    assert "healthy: " in result.stdout
    assert servers_created(node) == servers + 1
    event = json.loads((node.folder / "log/kubernetes/audit.log").read_text().partition("\n")[0])
    assert (event["kind"], event["level"]) == ("Event", "Metadata")


@pytest.mark.parametrize(
    ("name", "added", "written"),
    [
        ("kube-controller-manager", "controllers=-ttl", "--controllers=*,-ttl"),
        ("kube-apiserver", "api-audiences=vault", "--api-audiences=https://kubernetes.default.svc.cluster.local,vault"),
    ],
)
def test_adding_to_a_list_that_is_not_set_keeps_its_default(directory, name, added, written):
    lines = (CASES / f"kubeadm/1.34/{name}.yaml").read_text().splitlines(keepends=True)
    (path := directory / f"{name}.yaml").write_text("".join(line for line in lines if "--controllers=" not in line))
    assert manifestctl("set", name, "--add-to-flag", added, "-y", "--dir", directory).returncode == 0
    assert f"    - {written}\n" in path.read_text()
