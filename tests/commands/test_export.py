"""`export-patches`, held against real kubeadm."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

from manifestctl.store.outcomes import Outcome
from manifestctl.store.revisions import History
from manifestctl.store.state import Store
from tests.lab.machine import RELEASES
from tests.support import CASES, manifestctl, missing, pod, validated

ADDRESS = "192.0.2.10"
EDITS = {
    "kube-apiserver": """
        --flag audit-policy-file=/etc/kubernetes/audit.yaml --flag audit-log-path=/var/log/kubernetes/audit.log
        --mount /etc/kubernetes/audit.yaml --mount /var/log/kubernetes:rw --mount /etc/kubernetes/pki:rw
        --add-to-flag enable-admission-plugins=AlwaysPullImages --unset-flag enable-bootstrap-token-auth
        --flag service-account-issuer=https://new.example
        --flag service-account-issuer=https://kubernetes.default.svc.cluster.local
        --flag oidc-username-prefix=oidc: --env GOGC=50 --unmount /etc/ssl/certs --force""",
    "kube-controller-manager": "--flag bind-address=0.0.0.0 --remove-from-flag controllers=tokencleaner",
    "kube-scheduler": "--flag profiling=false",
    "etcd": "--flag snapshot-count=5000 --flag quota-backend-bytes=8589934592 --mount /mnt/etcd:/var/lib/etcd --force",
}


def kubeadm(release, patches=None, settings=""):
    """The manifests that kubeadm writes, by pod name. It runs with no network."""
    program = RELEASES / f"{release}-server/bin/kubeadm"
    if os.geteuid() or not program.exists():
        missing(f"needs root and kubeadm {release}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config").write_text(f"""
            apiVersion: kubeadm.k8s.io/v1beta3
            kind: InitConfiguration
            localAPIEndpoint: {{advertiseAddress: {ADDRESS}}}
            nodeRegistration: {{name: node1, criSocket: "unix://{folder}/none.sock"}}
            patches: {{directory: "{patches or ""}"}}\n---
            apiVersion: kubeadm.k8s.io/v1beta3
            kind: ClusterConfiguration
            kubernetesVersion: v{release}
            {settings}
        """)
        script = f"""
            ip link set lo up; ip address add {ADDRESS}/32 dev lo; ip route add default dev lo src {ADDRESS}
            for phase in "control-plane all" "etcd local"; do "$0" init phase $phase --config config --dry-run; done
        """
        environment = {"PATH": os.environ["PATH"], "KUBEADM_INIT_DRYRUN_DIR": folder}
        subprocess.run(["unshare", "-n", "sh", "-ec", script, program], cwd=folder, env=environment, check=True)
        return {path.stem: path.read_text() for path in Path(folder).rglob("*.yaml")}


def install(directory, manifests):
    for name, text in manifests.items():
        (directory / f"{name}.yaml").write_text(text)


def change(directory, name, options):
    result = manifestctl("set", name, *shlex.split(options), "--dir", directory, "--yes")
    assert result.returncode == 0, result.stdout + result.stderr


def export(directory, *arguments):
    result = manifestctl("export-patches", *arguments, "--dir", directory, "-o", "json")
    assert result.returncode == 0, result.stderr
    return {entry["pod"]: entry for entry in json.loads(result.stdout)["pods"]}


def meaning(text):
    """The pod without the order of its mounts and volumes, or of flags that have different names."""
    value = yaml.safe_load(text)
    value["spec"]["volumes"].sort(key=lambda volume: volume["name"])
    container = value["spec"]["containers"][0]
    container["command"][1:] = sorted(container["command"][1:], key=lambda word: word.partition("=")[0])
    mounts = [{key: part for key, part in mount.items() if part} for mount in container["volumeMounts"]]
    container["volumeMounts"] = sorted(mounts, key=lambda mount: mount["mountPath"])
    return value


def assert_same(manifests, directory):
    for path in directory.iterdir():
        assert meaning(manifests[path.stem]) == meaning(path.read_text())


def edited(directory, release):
    directory.mkdir(exist_ok=True)
    install(directory, kubeadm(release))
    for name, options in EDITS.items():
        change(directory, name, options)
    return directory


@pytest.mark.lab
@pytest.mark.parametrize("old", ["1.29.4", "1.33.4"])
def test_kubeadm_writes_the_edited_pod_and_a_later_release_keeps_the_edits(directory, tmp_path, old):
    patches = tmp_path / "patches"
    export(edited(directory, old), "--to", patches)
    assert_same(kubeadm(old, patches), directory)
    assert_same(kubeadm("1.34.3", patches), edited(tmp_path / "later", "1.34.3"))
    assert {path.stat().st_mode & 0o777 for path in patches.iterdir()} == {0o600}


@pytest.mark.lab
def test_an_upgrade_in_the_history_is_not_taken_for_an_edit(directory, tmp_path):
    patches = tmp_path / "patches"
    before = export(edited(directory, "1.29.4"), "--to", patches)
    install(directory, kubeadm("1.34.3", patches))
    after = export(directory, "--to", patches)
    assert [entry["files"] for entry in after.values()] == [entry["files"] for entry in before.values()]
    assert "taken for kubeadm's upgrade" in after["etcd"]["notes"][0]
    change(directory, "etcd", "--flag heartbeat-interval=200 --unset-flag quota-backend-bytes")
    export(directory, "--to", patches, "--force")
    assert_same(kubeadm("1.34.3", patches), directory)


@pytest.mark.lab
def test_where_kubeadm_comes_to_write_the_flag_itself_ours_is_last_and_single(directory, tmp_path):
    install(directory, kubeadm("1.34.3"))
    change(directory, "kube-scheduler", "--flag bind-address=0.0.0.0 --flag v=2")
    export(directory, "--to", tmp_path / "patches")
    manifests = kubeadm("1.34.3", tmp_path / "patches", 'scheduler: {extraArgs: {bind-address: "::1", v: "2"}}')
    command = yaml.safe_load(manifests["kube-scheduler"])["spec"]["containers"][0]["command"]
    ours = [word for word in command if word.startswith(("--bind", "--v="))]
    assert ours == ["--bind-address=::1", "--bind-address=0.0.0.0", "--v=2"]


@pytest.mark.lab
@pytest.mark.parametrize("release", ["1.29.4", "1.34.3"])
def test_any_other_edit_with_a_base(directory, tmp_path, release):
    base = tmp_path / "base.yaml"
    base.write_text(kubeadm(release)["kube-apiserver"])
    value = yaml.safe_load(base.read_text())
    spec, container = value["spec"], value["spec"]["containers"][0]
    value["metadata"]["labels"] = {"component": "kube-apiserver", "on": "yes"}
    spec["containers"].append({"name": "kms", "image": "kms:1", "args": ["-v"], "resources": {}})
    spec["hostAliases"] = [{"ip": "192.0.2.1", "hostnames": ["idp.example"]}]
    spec["volumes"][0] = {"name": spec["volumes"][0]["name"], "emptyDir": {}}
    del container["readinessProbe"], container["livenessProbe"]["httpGet"], container["volumeMounts"][0]["readOnly"]
    container["livenessProbe"] |= {"tcpSocket": {"port": 6443}, "failureThreshold": 20}
    container["resources"] = {"limits": {"memory": "4Gi"}}
    container["env"] = [{"name": "B", "value": "1"}, {"name": "A", "value": "$(B)"}]
    container["ports"] = [{"containerPort": 53, "protocol": protocol} for protocol in ("TCP", "UDP")]
    install(directory, {"kube-apiserver": yaml.safe_dump(value)})
    export(directory, "--base", base, "--to", tmp_path / "patches")
    assert_same(kubeadm(release, tmp_path / "patches"), directory)


def recorded(directory, release, name="etcd"):
    return shutil.copy(CASES / f"kubeadm/{release}/{name}.yaml", directory / f"{name}.yaml")


def text_of(entry):
    return "".join(file["content"] for file in entry["files"])


def test_what_an_upgrade_dropped_is_not_exported(directory):
    recorded(directory, "1.29")
    change(directory, "etcd", "--flag heartbeat-interval=200 --mount /backup:rw")
    recorded(directory, "1.34")
    assert export(directory)["etcd"]["files"] == []


def test_a_rollback_to_before_an_upgrade_has_the_earlier_baseline(directory):
    manifest = recorded(directory, "1.29")
    change(directory, "etcd", "--flag heartbeat-interval=200")
    content, files = manifest.read_text(), export(directory)["etcd"]["files"]
    recorded(directory, "1.34")
    assert manifestctl("apply", "-f", "-", "--dir", directory, "--yes", "--force", input=content).returncode == 0
    assert export(directory)["etcd"]["files"] == files


def test_an_edit_by_another_program_is_exported(directory):
    manifest = recorded(directory, "1.34")
    change(directory, "etcd", "--flag heartbeat-interval=200")
    manifest.write_text(manifest.read_text().replace("--snapshot-count=10000", "--snapshot-count\n    - '5'"))
    assert "value: --snapshot-count=5\n" in text_of(export(directory)["etcd"])


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ("--image registry.k8s.io/etcd:3.6.5-1", "the image registry.k8s.io/etcd:3.6.5-1 is not exported"),
        ("--unset-flag snapshot-count", "the flag is back"),
        (f"--add-to-flag listen-metrics-urls=http://{ADDRESS}:2381", f"this node's address, {ADDRESS};"),
    ],
)
def test_what_a_patch_cannot_keep_is_said(directory, options, note):
    recorded(directory, "1.34")
    change(directory, "etcd", options)
    entry = export(directory)["etcd"]
    assert note in "".join(entry["notes"])
    assert "image" not in text_of(entry)


def test_a_flag_that_the_next_release_drops_is_named(directory):
    recorded(directory, "1.31")
    change(directory, "etcd", "--flag enable-v2=false")
    assert "etcd:3.6.0" in "".join(export(directory)["etcd"]["notes"])


def test_a_wrapped_command_is_not_pinned(directory):
    manifest = recorded(directory, "1.34")
    value = yaml.safe_load(manifest.read_text())
    container = value["spec"]["containers"][0]
    container["command"] = ["sh", "-c", " ".join(container["command"])]
    manifest.write_text(json.dumps(value))
    entry = export(directory, "--base", CASES / "kubeadm/1.34/etcd.yaml")["etcd"]
    assert entry["files"] == []
    assert "command around the flags" in entry["notes"][0]


def test_an_earlier_export_is_replaced_only_by_force_and_other_files_never(directory, tmp_path):
    patches = tmp_path / "patches"
    recorded(directory, "1.34")
    change(directory, "etcd", "--flag heartbeat-interval=200")
    export(directory, "--to", patches)
    (patches / "etcd.yaml").write_text("metadata: {}\n")
    change(directory, "etcd", "--unset-flag heartbeat-interval")
    refused = manifestctl("export-patches", "--dir", directory, "--to", patches)
    assert (refused.returncode, len(os.listdir(patches))) == (3, 3)
    export(directory, "--to", patches, "--force")
    assert os.listdir(patches) == ["etcd.yaml"]


def test_force_names_each_file_that_it_deletes(directory, tmp_path):
    recorded(directory, "1.34")
    for output in ("text", "json"):
        change(directory, "etcd", "--flag heartbeat-interval=200")
        export(directory, "--to", tmp_path / "patches")
        written = list((tmp_path / "patches").iterdir())
        change(directory, "etcd", "--unset-flag heartbeat-interval")
        said = manifestctl("export-patches", "--dir", directory, "--to", tmp_path / "patches", "--force", "-o", output)
        assert [(str(path) in said.stdout, path.exists()) for path in written] == [(True, False)] * 2


@pytest.mark.parametrize(("edit", "code"), [("--env GOGC=50", 0), ("--flag heartbeat-interval=200", 3)])
def test_force_neither_deletes_nor_replaces_the_file_of_somebody_else(directory, tmp_path, edit, code):
    recorded(directory, "1.34")
    change(directory, "etcd", edit)
    theirs = tmp_path / "patches/etcd1manifestctl+json.yaml"
    theirs.parent.mkdir()
    theirs.write_text("[]\n")
    result = manifestctl("export-patches", "--dir", directory, "--to", theirs.parent, "--force")
    assert (result.returncode, theirs.exists() and theirs.read_text()) == (code, "[]\n")


@pytest.mark.parametrize(
    ("arguments", "code", "complaint"),
    [
        ([], 3, "--base FILE"),
        (["etcd"], 3, "no recorded revision"),
        (["web"], 2, "none of the pods that kubeadm writes"),
        (["--base", "absent"], 3, "cannot read absent"),
        (["--base", "."], 3, "not a file"),
        (["etcd", "--base", CASES / "kubeadm/1.34/kube-scheduler.yaml"], 2, "--base defines kube-scheduler"),
        (["--base", "etcd.yaml", "--to", "patches"], 2, "in the manifest directory"),
    ],
)
def test_bad_input(directory, arguments, code, complaint):
    recorded(directory, "1.34")
    (directory / "web.yaml").write_text(pod())
    result = manifestctl("export-patches", *arguments, "--dir", directory, cwd=directory)
    assert (result.returncode, complaint in result.stderr) == (code, True), result.stderr


def test_a_baseline_from_the_history_is_said_to_lack_older_edits(directory):
    stock = (CASES / "kubeadm/1.34/kube-scheduler.yaml").read_text()
    install(directory, {"kube-scheduler": stock.replace("- --bind-address=127.0.0.1", "- --profiling=false")})
    change(directory, "kube-scheduler", "--flag v=2")
    entry = export(directory)["kube-scheduler"]
    assert ("--profiling" in text_of(entry), "no node with kubeadm" in entry["fallback"]) == (False, True)
    assert "Edits older than the history are not" in manifestctl("export-patches", "--dir", directory).stdout
    entry = export(directory, "--base", CASES / "kubeadm/1.34/kube-scheduler.yaml")["kube-scheduler"]
    assert ("--profiling" in text_of(entry), entry["fallback"]) == (True, None)


def test_a_history_that_begins_with_a_fault(directory):
    stock = (CASES / "kubeadm/1.34/kube-scheduler.yaml").read_text()
    install(
        directory, {"kube-scheduler": stock.replace("- --leader-elect=true", "- --leader-elect=true\n    - --typo")}
    )
    change(directory, "kube-scheduler", "--unset-flag typo")
    assert not any("did not work" in note for note in export(directory)["kube-scheduler"]["notes"])
    history = History(Store(directory), "kube-scheduler.yaml")
    history.close(history.get(1), Outcome.FAILED, "it exits")
    assert "revision 1 did not work, and its repair is exported too" in export(directory)["kube-scheduler"]["notes"][0]


CLEAN_EDITS = {
    "kube-apiserver": """--flag audit-policy-file=/etc/audit/policy.yaml --flag audit-log-path=/var/log/audit/audit.log
        --mount /etc/audit/policy.yaml --mount /var/log/audit:rw --flag allow-privileged=false --env GOGC=50
        --flag service-cluster-ip-range=10.96.0.0/11 --add-to-flag enable-admission-plugins=AlwaysPullImages""",
    "kube-controller-manager": EDITS["kube-controller-manager"],
    "kube-scheduler": "--flag leader-elect=false",
    "etcd": f"--flag snapshot-count=5000 --flag listen-client-urls=https://127.0.0.1:2379,https://{ADDRESS}:2379,http://[::1]:2378",
}


@pytest.mark.parametrize("release", ["1.29", "1.34"])
def test_what_is_exported_from_clean_manifests_has_no_finding(directory, tmp_path, release):
    shutil.copytree(CASES / f"kubeadm/{release}", directory, dirs_exist_ok=True)
    for name, options in CLEAN_EDITS.items():
        change(directory, name, options)
    scheduler = directory / "kube-scheduler.yaml"
    text = scheduler.read_text().replace("10259", "10260")
    scheduler.write_text(text.replace("    - kube-scheduler\n", "    - kube-scheduler\n    - --secure-port=10260\n"))
    export(directory, "--to", tmp_path / "patches")
    for options in ([], ["-k", release]):
        code, files = validated("--discover", *options, tmp_path / "patches")
        assert (code, len(files)) == (0, 8)
        assert [finding for file in files.values() for finding in file["findings"]] == []
