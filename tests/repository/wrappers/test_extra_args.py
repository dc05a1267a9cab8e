import pytest

from tests.repository.wrappers.samples import KIND, POD, control_plane, files, found, kubeadm, report, under

TOKENS = "apiServer:\n  extraArgs:\n    token-auth-file: /etc/tokens.csv\n"
TOKENS_LINE = "token-auth-file: /etc/tokens.csv"


def old(body, version="v1.34.1"):
    return kubeadm(body, version, "v1beta3")


@pytest.mark.parametrize("wrap", [old, lambda body: f"version: v1alpha1\ncluster:\n{under(body, 2)}"])
def test_the_fix_for_a_mount_is_an_entry_that_mends_it(wrap):
    assert found(wrap(TOKENS), version="1.34") == [("error", "unmounted-path", TOKENS_LINE)]
    where, _, entry = report(wrap(TOKENS)).findings[0].fix.partition(": ")
    assert where.endswith("apiServer.extraVolumes")
    assert found(wrap(f"{TOKENS}  extraVolumes:\n  {entry}\n")) == []


def test_the_fix_for_a_missing_flag_has_the_form_of_the_file():
    (finding,) = report(old("apiServer: {extraArgs: {oidc-issuer-url: 'https://a'}}")).findings
    assert finding.fix == 'in apiServer.extraArgs, write oidc-client-id: "VALUE"'
    (finding,) = report(kubeadm("apiServer: {extraArgs: [{name: oidc-issuer-url, value: 'https://a'}]}")).findings
    assert finding.fix == 'in apiServer.extraArgs, write - {name: oidc-client-id, value: "VALUE"}'


def test_what_something_else_may_add_is_only_a_warning():
    patched = "apiVersion: kubeadm.k8s.io/v1beta3\nkind: InitConfiguration\npatches: {directory: /p}\n---\n" + old(
        TOKENS
    )
    for text in (
        patched,
        control_plane(f"clusterConfiguration:\n{under(TOKENS, 2)}", version=""),
        f"cluster:\n{under(TOKENS, 2)}",
    ):
        assert found(text, version="1.34") == [("warning", "unmounted-path", TOKENS_LINE)]


@pytest.mark.parametrize("line", ['secure-port: "8443"', "bind-address: 127.0.0.1", 'anonymous-auth: "false"'])
def test_a_probe_that_cannot_succeed_is_reported_at_the_flag(line):
    assert found(old(f"apiServer:\n  extraArgs:\n    {line}\n")) == [("error", "probe-mismatch", line)]


@pytest.mark.parametrize(
    ("text", "rule", "line"),
    [
        (kubeadm("scheduler:\n  extraArgs:\n    v: '2'\n"), "wrong-type", "extraArgs:"),
        (old("scheduler:\n  extraArgs:\n  - {name: v, value: '2'}\n"), "wrong-type", "extraArgs:"),
        (old("scheduler:\n  extraArgs:\n    v: 2\n"), "wrong-type", "v: 2"),
        (kubeadm("scheduler:\n  extraArgs:\n  - --v=2\n"), "wrong-type", "- --v=2"),
        (old("scheduler:\n  extraargs: {v: '2'}\n"), "unknown-field", "extraargs: {v: '2'}"),
        (old("scheduler:\n  extraArgs:\n    --v: '2'\n"), "flag-dashes", "--v: '2'"),
        (
            kubeadm("etcd:\n  local:\n    extraEnvs:\n    - name: ETCD_DATA_DIR\n"),
            "conflicting-flags",
            "- name: ETCD_DATA_DIR",
        ),
        (
            f"{KIND}featureGates:\n  APIServerTracing: true\n  InPlacePodVerticalScalling: true\n",
            "unknown-feature-gate",
            "InPlacePodVerticalScalling: true",
        ),
    ],
)
def test_slips_in_the_settings(text, rule, line):
    assert found(text) == [("error", rule, line)]


def test_the_version_comes_from_the_file_and_else_from_the_command_line():
    body = "apiServer:\n  extraArgs:\n    cloud-provider: external\n"

    def severities(text, version=""):
        return [severity for severity, rule, _ in found(text, version=version) if rule == "unknown-flag"]

    assert (severities(old(body, "v1.30.1"), "1.34"), severities(old(body, "v1.34.1"), "1.30")) == ([], ["error"])
    assert (severities(old(body, ""), "1.30"), severities(old(body, ""), "1.34")) == ([], ["error"])
    assert "error" not in severities(old(body, ""))


def test_without_a_version_a_name_that_may_be_new_is_only_a_warning():
    assert found(old("scheduler:\n  extraArgs:\n    quantum: '1'\n", "")) == [
        ("warning", "unknown-flag", "quantum: '1'")
    ]


def test_talos_own_flags_count():
    body = "apiServer:\n  extraArgs: {audit-log-path: '-', anonymous-auth: false, authorization-mode: Node}\n"
    body += "controllerManager:\n  extraArgs: {allocate-node-cidrs: true}\netcd:\n  extraArgs: {wal-dir: /var/wal}\n"
    assert found(f"version: v1alpha1\ncluster:\n{under(body, 2)}", version="1.34") == []


def test_kind_merges_the_flags_of_its_patches_by_name():
    def patch(name, value):
        return f"- |\n  kind: ClusterConfiguration\n  apiServer: {{extraArgs: [{{name: {name}, value: '{value}'}}]}}\n"

    assert (
        found(f"{KIND}kubeadmConfigPatches:\n{patch('oidc-issuer-url', 'https://a')}{patch('oidc-client-id', 'a')}")
        == []
    )


def test_a_patch_follows_the_directives_of_a_strategic_merge():
    text = "spec:\n  containers:\n  - name: etcd\n    volumeMounts:\n    - {mountPath: /var/lib/etcd, $patch: delete}\n"
    assert [finding[:2] for finding in found(text, "etcd+strategic.yaml")] == [("warning", "unmounted-path")]


def test_an_embedded_file_is_judged_by_the_clusters_release():
    embedded = files("files", POD + "  serviceAccountName: a\n")
    assert [found(control_plane(embedded, version=version))[0][0] for version in ("v1.31.0", "v1.34.0")] == [
        "warning",
        "error",
    ]
