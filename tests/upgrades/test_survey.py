"""Which edits an upgrade drops or has dropped, by real kubeadm. The configuration is given instead of fetched."""

import os
import shutil
from functools import partial
from pathlib import Path

import pytest
import yaml

from manifestctl.checking.file import policy_for, read_manifest
from manifestctl.commands.export.command import export, write_folder
from manifestctl.commands.lost_edits import with_edits
from manifestctl.errors import ManifestctlError
from manifestctl.kubelet.releases import NEWEST_RECORDED
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.discovery.site import Site
from manifestctl.store.state import Store
from manifestctl.upgrades.kubeadm import Kubeadm, Unavailable, find_kubeadm
from manifestctl.upgrades.outline import outline_of
from manifestctl.upgrades.survey import Survey
from tests.commands.test_export import change, meaning
from tests.lab.machine import NEWEST, RELEASES
from tests.support import CASES, manifestctl, missing

pytestmark = pytest.mark.lab
CONFIGURATION = "apiVersion: kubeadm.k8s.io/v1beta3\nkind: ClusterConfiguration\nkubernetesVersion: v1.33.4\n"
SERVER = "kube-apiserver"


def site_of(directory, distribution="kubeadm"):
    kubelet = Kubelet(0, str(directory), 20, "node1", "", f"{directory}/none.sock", distribution=distribution)
    return Site(str(directory), NEWEST_RECORDED, "node1", 20, kubelet)


def survey_of(directory, settings="", release=NEWEST, is_configured=True):
    program = RELEASES / f"{release}-server/bin/kubeadm"
    if os.geteuid() or not program.exists():
        missing(f"needs root and kubeadm {release}")
    site = site_of(directory)
    survey = Survey(site, policy_for(site), Store(directory))
    survey.kubeadm = Kubeadm(str(program), "node1", CONFIGURATION + settings if is_configured else "")
    return survey


def stock(directory, pod, release="1.34"):
    return Path(shutil.copy(CASES / f"kubeadm/{release}/{pod}.yaml", directory))


def replace(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def add_flag(path, flag):
    replace(path, "    image:", f"    - {flag}\n    image:")


def found(directory, *settings, **options):
    files, notes = survey_of(directory, *settings, **options).of_node()
    assert notes == []
    return [
        (one.rule, one.severity, one.message.partition(" drop")[2].partition(" ")[2]) for one in sum(files.values(), ())
    ]


def exported(directory, *settings, **options):
    survey, folder = survey_of(directory, *settings, **options), str(directory.parent / "patches")
    exports = export(survey, None, [], folder)
    write_folder(exports, folder, survey, force=True)
    return exports


def upgraded(directory, pod, release="1.34"):
    """Does to the files what an upgrade without --patches does."""
    backup = directory.parent / f"tmp/kubeadm-backup-manifests-{release}"
    backup.mkdir(parents=True, exist_ok=True)
    (directory / f"{pod}.yaml").rename(backup / f"{pod}.yaml")
    return stock(directory, pod, release)


@pytest.mark.parametrize(
    ("release", "kubeadm"), [("1.29", "1.29.4"), ("1.31", "1.33.4"), ("1.29", NEWEST), ("1.34", NEWEST)]
)
def test_what_a_release_wrote_is_no_edit_to_it_or_a_later_one(directory, release, kubeadm):
    shutil.copytree(CASES / f"kubeadm/{release}", directory, dirs_exist_ok=True)
    assert found(directory, release=kubeadm) == []
    assert [any(one.files.values()) for one in exported(directory, release=kubeadm)] == [False] * 4


def test_a_member_that_joined_and_kubeadms_proxy_are_no_edits(directory):
    path = stock(directory, "etcd")
    replace(path, "--initial-cluster=", "--initial-cluster-state=existing\n    - --initial-cluster=a=https://a:2380,")
    replace(path, "    image:", "    env: [{name: NO_PROXY, value: a}]\n    image:")
    assert found(directory) == []


def test_flags_in_the_configuration_are_no_edits_whether_or_not_they_are_applied(directory):
    add_flag(stock(directory, "kube-scheduler"), "--profiling=false")
    assert found(directory) == [("upgrade-drops-edit", "note", "--profiling")]
    settings = 'scheduler: {extraArgs: {profiling: "false", v: "2"}}'
    assert found(directory, settings) == []
    ((_, _, files, notes, _),) = exported(directory, settings)
    assert (any(files.values()), notes) == (False, ["kubeadm will add --v"])


def test_edits_from_before_any_history_are_named_until_they_are_exported(directory):
    path = stock(directory, SERVER, "1.31")
    replace(path, "    - --allow-privileged=true\n", "")
    replace(path, "cpu: 250m", "cpu: 0.5")
    add_flag(path, "--oidc-client-id=swordfish")
    edits = "--oidc-client-id, the removal of --allow-privileged, resources.requests.cpu"
    assert found(directory) == [("upgrade-drops-edit", "note", edits)]
    assert "probe-port" not in str(exported(directory))
    assert found(directory) == []


def test_a_move_of_the_data_after_an_export_is_an_error(directory):
    path = stock(directory, "etcd")
    exported(directory)
    replace(path, "      path: /var/lib/etcd\n", "      path: /var/lib/restored\n")
    assert found(directory) == [("upgrade-loses-data", "error", "the volume etcd-data")]
    assert "error" not in [
        severity for _, severity, _ in found(directory, "etcd: {local: {dataDir: /var/lib/restored}}")
    ]
    exported(directory)
    assert found(directory) == []


@pytest.mark.parametrize(
    ("flag", "severity"),
    [
        ("--encryption-provider-config=/etc/kubernetes/pki/keys.yaml", "error"),
        ("--etcd-prefix=/other", "error"),
        ("--etcd-prefix=/registry/", "note"),
        ("--etcd-servers=https://192.0.2.99:2379", "error"),
        ("--etcd-servers=https://192.0.2.10:2379,https://192.0.2.11:2379", "note"),
        ("--service-account-signing-key-file=/etc/kubernetes/pki/new.key", "error"),
        ("--tls-cert-file=/etc/kubernetes/pki/other.crt", "note"),
    ],
)
def test_only_what_cuts_off_data_or_keys_is_an_error(directory, flag, severity):
    path, name = stock(directory, SERVER), flag.partition("=")[0]
    path.write_text("".join(line for line in path.read_text().splitlines(True) if f"{name}=" not in line))
    add_flag(path, flag)
    assert [one[1:] for one in found(directory)] == [(severity, name)]


def test_the_users_own_patches_count_and_are_not_exported_again(directory):
    replace(stock(directory, "kube-scheduler"), "cpu: 100m", "cpu: 300m")
    (directory.parent / "patches").mkdir()
    theirs = directory.parent / "patches/kube-scheduler.yaml"
    theirs.write_text("spec: {containers: [{name: kube-scheduler, resources: {requests: {cpu: 300m}}}]}")
    assert (any(exported(directory)[0].files.values()), found(directory)) == (False, [])
    theirs.write_text("spec: [swordfish")
    (note,) = survey_of(directory).of_node()[1]
    assert ("fails with the cluster's configuration and the patches" in note, "swordfish" in note) == (True, False)


@pytest.mark.parametrize("release", ["1.29.4", NEWEST])
def test_without_the_api_server_only_a_change_to_data_is_doubted(directory, release):
    path = stock(directory, "etcd")
    add_flag(path, "--heartbeat-interval=200")
    before, survey = path.read_bytes(), survey_of(directory, release=release, is_configured=False)
    files, notes = survey.of_node()
    assert (files, "the API server does not give" in notes[0]) == ({"etcd.yaml": ()}, True)
    after = before.replace(b"      path: /var/lib/etcd\n", b"      path: /var/lib/restored\n")
    judge = partial(survey.of_change, "etcd.yaml", is_ours=True)
    assert [(one.rule, one.severity) for one in judge(before, after)] == [("upgrade-loses-data", "warning")]
    assert judge(after, before) == ()


def test_the_history_does_not_replace_a_complete_export(directory):
    add_flag(stock(directory, "etcd"), "--heartbeat-interval=200")
    exported(directory)
    with pytest.raises(ManifestctlError, match="older than the history"):
        exported(directory, is_configured=False)
    assert "heartbeat" in (directory.parent / "patches/etcd1manifestctl+json.yaml").read_text()


def test_another_distribution_and_an_external_etcd_have_no_finding(directory):
    add_flag(stock(directory, "etcd"), "--heartbeat-interval=200")
    assert found(directory, "etcd: {external: {endpoints: ['http://192.0.2.1:2379']}}") == []
    assert find_kubeadm(site_of(directory, "rke2").kubelet) is None


def test_kubeadm_has_no_network_and_its_failure_is_no_baseline(directory, tmp_path):
    program = tmp_path / "kubeadm"
    program.write_text(f"#!/bin/sh\nreadlink /proc/self/ns/net >{tmp_path}/seen\nexit 1\n")
    program.chmod(0o700)
    survey = survey_of(directory)
    pod = outline_of(read_manifest(stock(directory, "etcd").read_bytes(), survey.policy))
    with pytest.raises(Unavailable, match="etcd local --dry-run` fails"):
        survey.kubeadm._replace(program=str(program)).manifest(pod, {})
    assert (tmp_path / "seen").read_text().strip() != os.readlink("/proc/self/ns/net")
    program.chmod(0o777)
    with pytest.raises(Unavailable, match="other than root"):
        survey.kubeadm._replace(program=str(program)).manifest(pod, {})


def edit_widely(path):
    value = yaml.safe_load(path.read_text())
    spec, container = value["spec"], value["spec"]["containers"][0]
    value["metadata"]["labels"]["on"] = "yes"
    spec["containers"].append({"name": "kms", "image": "kms:1"})
    spec["hostAliases"] = [{"ip": "192.0.2.1", "hostnames": ["idp.example"]}]
    spec["volumes"][0]["hostPath"]["path"] = "/srv/trust"
    spec["volumes"].append({"name": "audit", "hostPath": {"path": "/var/log/audit"}})
    container["volumeMounts"].append({"name": "audit", "mountPath": "/audit"})
    container["command"].remove("--allow-privileged=true")
    container["command"] += ["--audit-log-path=/audit/log", "--enable-admission-plugins=AlwaysPullImages"]
    container["env"] = [{"name": "B", "value": "1"}, {"name": "A", "value": "$(B)"}]
    container["resources"] = {"limits": {"memory": "4Gi"}}
    container["livenessProbe"]["failureThreshold"] = 20
    del container["readinessProbe"]
    path.write_text(yaml.safe_dump(value))
    return path.read_text()


def test_lost_edits_are_put_back_on_the_new_release(directory):
    edit_widely(stock(directory, SERVER, "1.29"))
    path = upgraded(directory, SERVER)
    ((rule, severity, edits),) = found(directory)
    assert (rule, severity, "the volume audit" in edits, "probe-port" in edits) == ("edit-lost", "note", True, False)
    mended = with_edits(path.read_bytes(), survey_of(directory).prospect(path.name, path.read_bytes()).lost)
    assert meaning(mended) == meaning(edit_widely(path))
    assert [rule for rule, _, _ in found(directory)] == ["upgrade-drops-edit"]


def test_an_edit_of_ours_is_surely_lost_until_it_is_made_again_or_given_up(directory):
    stock(directory, "etcd", "1.31")
    change(directory, "etcd", "--mount /var/lib/restored:/var/lib/etcd:rw --force")
    # Only the history shows this upgrade.
    path = stock(directory, "etcd")
    assert found(directory) == [("edit-lost", "error", "the volume etcd-data")]
    content = path.read_text()
    path.write_text(f"# manifestctl: ignore edit-lost\n{content}")
    assert found(directory) == []
    path.write_text(content)
    change(directory, "etcd", "--mount /var/lib/restored:/var/lib/etcd:rw --force")
    change(directory, "etcd", "--mount /var/lib/etcd:rw --force")
    assert found(directory) == []


def test_forgotten_patches_are_one_finding_even_two_upgrades_later(directory):
    add_flag(stock(directory, "kube-scheduler", "1.29"), "--profiling=false")
    exported(directory)
    upgraded(directory, "kube-scheduler", "1.31")
    upgraded(directory, "kube-scheduler", "1.34")
    assert found(directory) == [("edit-lost", "warning", "--profiling")]


def test_an_upgrade_by_hand_or_with_the_flag_configured_has_lost_nothing(directory):
    path = stock(directory, "kube-scheduler", "1.31")
    change(directory, "kube-scheduler", "--flag v=2 --flag profiling=false")
    replace(path, "v1.31.4", "v1.32.0")
    replace(path, "    - --v=2\n", "")
    assert found(directory) == [("upgrade-drops-edit", "note", "--profiling")]
    add_flag(upgraded(directory, "kube-scheduler"), "--profiling=false")
    assert found(directory, 'scheduler: {extraArgs: {profiling: "false"}}') == []


@pytest.mark.parametrize(("options", "code", "complaint"), [([], 3, "no kubeadm"), (["-f", "a"], 2, "none of -f")])
def test_putting_back_needs_kubeadm_and_no_file(directory, options, code, complaint):
    stock(directory, "etcd")
    result = manifestctl("apply", "--lost-edits", "--dir", directory, *options)
    assert (result.returncode, complaint in result.stderr) == (code, True)
