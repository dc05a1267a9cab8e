"""Nothing unread is vouched for, and nothing is judged as what it cannot be. The answers are model-labelled."""

import pytest

from tests.repository.wrappers.samples import NEW_FORM, POD, found, kubeadm, report, under
from tests.support import CASES, manifestctl

FLAG, UNREAD = ("error", "unknown-flag"), ("note", "not-checked")
ANSWERS = {
    "ansible-vars-kubeadm.yml": [FLAG],
    "base-disabled-proxy.yaml": [],
    "butane-with-nothing.yaml": None,
    "heredoc-kubeadm.sh": [FLAG],
    "macro-first.yaml.j2": [FLAG],
    "manifests-static-sidecar_content": [UNREAD],
    "old-kubeadm-api.yaml.j2": [UNREAD],
    "placeholder-as-key.yaml.j2": [],
    "rke2-config.yaml": [FLAG],
    "talconfig.yaml": [FLAG],
    "talos-multi-document.yaml": [FLAG, ("error", "config-value")],
    "version-in-sibling-document.yaml": [UNREAD],
}
NOT_READ = {
    "second-scheduler.yaml": POD.replace("  hostNetwork: true\n", "  serviceAccountName: a\n"),
    "kops.yaml": "apiVersion: kops.k8s.io/v1alpha2\nkind: Cluster\nspec: {}\n",
    "upper.yaml": POD.replace("kind: Pod", "kind: POD"),
    "kube-apiserver.service.j2": "[Service]\nExecStart=/usr/bin/kube-apiserver \\\n  --v=2\n",
    "tag-first.service.j2": "ExecStart=/bin/kube-apiserver \\\n{% if a %}\n  # b\n  $C \\\n  --v=2\n{% endif %}\n",
    "tag-in-line.service.j2": "ExecStart=/bin/kube-scheduler {{ a }} {% if b %}--v=2{% endif %}\n",
    "main.tf": 'locals {\n  config = {\n    kube-apiserver-arg = ["v=2"]\n  }\n}\n',
    "install.sh": "#!/bin/sh\nk3s server --kube-apiserver-arg=v=2\n",
    "user-data": "write_files: [{path: /a, content: b}]\nruncmd: [k3s server --kube-apiserver-arg=v=2]\n",
    "variables.yml": "kube_kubeadm_apiserver_extra_args:\n  v: 2\n",
    "k0s.yaml": "spec:\n  etcd:\n    peerAddress: a\n    extraArgs:\n      a: b\n",
    "no-kind.yml": "config:\n  apiServer:\n    extraArgs: [{name: v, value: '2'}]\n",
    "broken.yml": f"a: [\nb:\n{under(kubeadm(NEW_FORM), 2)}",
}
NO_CONTROL_PLANE = {
    "defaults.yml": "kube_apiserver_extra_args: {}\n# etcd_extra_args:\n#   a: b\nother: 1\n",
    "values.yaml": "controllerManager:\n  extraArgs:\n  - --leader-elect\nscheduler:\n  args: [a]\n",
    "crd.yaml": "kind: CustomResourceDefinition\nopenAPIV3Schema:\n  apiServer:\n    extraArgs:\n      type: object\n",
    "cluster.yaml": "spec:\n  ref: {apiVersion: kubeadm.k8s.io/v1beta4, kind: InitConfiguration, name: a}\n",
    "check.sh": "#!/bin/sh\nkube-apiserver --version\nkubectl config set-credentials system:kube-scheduler --token=a\n",
}


def rules(result):
    return result and [(one.severity, one.rule) for one in result.findings]


def test_every_case_has_an_answer():
    assert {path.name for path in (CASES / "discover").iterdir()} == ANSWERS.keys()


@pytest.mark.parametrize("version", ["", "1.34"])
@pytest.mark.parametrize("name", ANSWERS)
def test_the_right_answer(name, version):
    assert rules(report((CASES / "discover" / name).read_text(), name, version)) == ANSWERS[name]


@pytest.mark.parametrize("name", NOT_READ)
def test_what_configures_a_control_plane_and_is_not_read_gets_one_note(name):
    result = report(NOT_READ[name], name)
    assert (result.verdict, rules(result)) == ("ignored", [UNREAD])


@pytest.mark.parametrize("name", NO_CONTROL_PLANE)
def test_what_only_speaks_of_one_is_skipped(name):
    assert report(NO_CONTROL_PLANE[name], name) is None


def test_the_summary_counts_what_was_not_checked(tmp_path):
    (tmp_path / "chart/templates").mkdir(parents=True)
    files = {"chart/Chart.yaml": "name: a", "chart/templates/a.yaml": POD, "whole.yaml": POD}
    for name, text in (files | {"part.yaml": f"{kubeadm('')}---\n{NOT_READ['kops.yaml']}"}).items():
        (tmp_path / name).write_text(text)
    result = manifestctl("validate", "--discover", "--strict", tmp_path)
    assert (result.returncode, "3 files: 1 accepted, 1 checked in part, 1 not checked;" in result.stdout) == (0, True)


def test_a_pod_without_a_name_is_still_rejected_where_a_kubelet_reads_it():
    text = (CASES / "discover/manifests-static-sidecar_content").read_text()
    assert report(text, "etc/kubernetes/manifests/a.yaml").verdict == "rejected"


def test_a_here_document_that_the_script_adds_to_is_judged_item_by_item():
    policy = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n"
    script = f"#!/bin/sh\ncat >a <<EOF\n{policy}EOF\n"
    assert [severity for severity, *_ in found(script, "a.sh")] == ["error"]
    assert found(script + "cat >>a <<EOF\n- level: None\nEOF\n", "a.sh") == []


def test_etcd_ignores_an_unknown_key_that_rke2_gives_it():
    (finding,) = report("etcd-arg: [quota-backend-byte=1, heartbeat-interval=1s]\n").findings
    assert (finding.severity, "ignored" in finding.effect) == ("warning", True)


def test_a_flag_of_rke2_shows_its_name_and_hides_a_secret():
    text = "kube-apiserver-arg: [audit-log-pth=/var/log/audit.log, oidc-client-secret=wJalr9XUtnFEMI7K7MDENG]\n"
    said = manifestctl("validate", "--discover", "-", input=text).stdout
    assert ('"--audit-log-pth"' in said, "wJalr9" in said) == (True, False)


def test_a_retired_version_of_a_config_is_an_error_only_where_the_release_is_known(tmp_path):
    (tmp_path / "audit.yaml").write_text("apiVersion: audit.k8s.io/v1beta1\nkind: Policy\nrules: [{level: None}]\n")
    assert "warning[config-value]" in manifestctl("validate", "--discover", tmp_path).stdout
    assert "error[config-value]" in manifestctl("validate", "--discover", "-k", "1.34", tmp_path).stdout
    (tmp_path / "scheduler.yaml").write_text(POD)
    assert "error[config-value]" in manifestctl("validate", "--discover", tmp_path).stdout


def test_what_sops_has_encrypted_is_unknown():
    hidden, own = "ENC[AES256_GCM,data:YWJj,iv:YQ==,tag:Yg==,type:str]", "sops:\n  version: 3.9.0\n"
    keys = (CASES / "discover/placeholder-as-key.yaml.j2").read_text().replace("{{ cipher }}", "aescbc")
    assert found(keys.replace('"{{ first_key }}"', hidden) + own) == []
    talos = f"cluster:\n  token: {hidden}\n  scheduler:\n    extraArgs: {{profilling: false}}\n{own}"
    assert rules(report(talos)) == [FLAG]
