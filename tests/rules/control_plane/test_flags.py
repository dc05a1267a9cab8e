import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from manifestctl.checking.file import check_content
from manifestctl.components.table import table_for
from manifestctl.rules.catalog import pages
from manifestctl.rules.control_plane import change_advice
from tests.rules.control_plane.manifests import POLICY, SHORT, container, findings, kubeadm_pod, rules, subject
from tests.rules.control_plane.mistakes import FATAL_MISTAKES, SERVED_CHANGES
from tests.support import CASES


@pytest.mark.parametrize("mistake", FATAL_MISTAKES + SERVED_CHANGES, ids=str)
def test_each_mistake_gives_one_finding(mistake):
    assert rules(kubeadm_pod(mistake.program, *mistake.changes)) == mistake.findings


def only(pod):
    (finding,) = findings(pod)
    return finding


@pytest.mark.parametrize(
    ("program", "change", "tag", "words"),
    [
        ("api", "--insecure-port=0", ":v1.34.3", "removed in 1.24"),
        ("api", "--cloud-provider=external", ":v1.33.0", "removed in 1.33"),
        ("manager", "--pod-eviction-timeout=5m", ":v1.29.4", "removed after 1.25"),
        ("api", "--emulated-version=1.30", ":v1.30.3", "arrives in 1.31"),
        ("api", "--feature-gates=CSIMigration=true", ":v1.33.1", "removed in 1.27"),
        ("api", "--enable-admission-plugins=SecurityContextDeny", ":v1.30.0", "removed in 1.30"),
        ("api", "--runtime-config=resource.k8s.io/v1alpha2=true", ":v1.31.0", "removed in 1.31"),
        ("api", "--audit-polcy-file=/x", ":v1.34.3", "did you mean --audit-policy-file?"),
        ("api", "--enable-admission-plugins=noderestriction", ":v1.34.3", "did you mean NodeRestriction?"),
        ("api", "--node-monitor-period=5s", ":v1.34.3", "a flag of kube-controller-manager"),
        ("api", "--feature-gates=SidecarContainers=false", ":v1.33.4", "locked to true"),
        ("api", "--feature-gates=kube:NodeSwap=true,APIServerIdentity=true", ":v1.33.4", "prefix"),
        ("api", "--feature-gates=kube:APIServerIdentity=true", ":v1.30.3", "no feature gate"),
        ("etcd", "--enable-v2=true", ":3.6.5-0", "removed in 3.6"),
        ("etcd", "--experimental-memory-mlock", ":3.7.0-0", "did you mean --memory-mlock?"),
    ],
)
def test_a_finding_says_what_became_of_a_name(program, change, tag, words):
    finding = only(kubeadm_pod(program, change, tag=tag))
    assert finding.severity == "error"
    assert words in f"{finding.message} {finding.fix}"
    assert change in finding.place.source


def test_etcd_is_judged_by_its_patch_release():
    def judge(tag):
        return rules(kubeadm_pod("etcd", "--tls-min-version=TLS1.2", release="1.29", tag=tag))

    assert (judge(":3.5.7-0"), judge(":3.5.8-0")) == (["error unknown-flag"], [])


@pytest.mark.parametrize(
    ("change", "tag", "expected"),
    [
        ("--brand-new=1", ":v1.34.9", "error"),
        ("--brand-new=1", ":v1.34.3@sha256:" + "0" * 64, "error"),
        ("--brand-new=1", ":v1.34.3-eks-1-34-9", "warning"),
        ("--profilling=false", ":v1.34.3-rke2r1-build20251210", "error"),
        ("--insecure-port=0", ":v1.34.3_vmware.1", "error"),
        ("--brand-new=1", ":v1.34.0-rc.1", "warning"),
        ("--brand-new=1", ":v1.35.0", "warning"),
        ("--insecure-port=0", ":v1.40.0", "error"),
        ("--brand-new=1", ":latest", "warning"),
        ("--brand-new=1", "@sha256:" + "0" * 64, "warning"),
        ("--cloud-provider=external", ":latest", None),
        ("--insecure-port=0", ":v1.21.1", None),
        ("--etcd-quorum-read=true", ":v1.10.0", None),
        ("--profilling=false", ":v1.21.1", "warning"),
        ("--profiling=maybe", ":latest", "error"),
        ("--tls-min-version=VersionTLS14", ":v1.37.0", "warning"),
        ("--feature-gates=Backported=true", ":v1.31.4", "error"),
        ("--feature-gates=Backported=true", ":v1.31.14", "warning"),
        ("--feature-gates=CSIMigration=true", ":v1.31.14", "error"),
        ("--feature-gates=GangScheduling=true", ":v1.35.0", None),
        ("--feature-gates=DeclarativeValidationBeta=true", ":v1.36.0", None),
        ("--feature-gates=BrandNew=true", ":v1.38.0", "note"),
        ("--feature-gates=NodeSwap=false", ":v1.36.0", "error"),
    ],
)
def test_a_guess_never_blocks(change, tag, expected):
    severities = [finding.severity for finding in findings(kubeadm_pod("api", change, tag=tag))]
    assert severities == ([expected] if expected else [])


def test_an_emulated_release_has_its_own_locks():
    assert rules(kubeadm_pod("api", "--emulated-version=1.33", "--feature-gates=NodeSwap=false")) == []


def test_kube_proxy_has_a_table_too():
    pod = kubeadm_pod("scheduler")
    command = [
        "kube-proxy",
        "--kubeconfig=/etc/kubernetes/scheduler.conf",
        "--udp-timeout=1s",
        "--metrics-bind-address=a",
    ]
    container(pod).update(image="registry.k8s.io/kube-proxy:v1.34.3", command=command)
    assert rules(pod) == ["error unknown-flag", "error flag-value"]


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        ("- --profiling=false\n      --v=2", "folded-item"),
        ("- --secure-port=6443\n      - --v=2", "folded-item"),
        ("- \u2013profiling=false", "typographic-character"),
        ("- --oidc\u2013client-id=x", "typographic-character"),
        ("- --max-requests-inflight={{ limit }}", "unrendered-template"),
        ("- --audit-policy-file=${DIR}/audit.yaml\n    - --audit-log-path=-", "unrendered-template"),
        ("- --oidc-issuer-url=https://id.example\n    - --oidc-client-id: x", "arg-is-mapping"),
    ],
)
def test_a_slip_that_any_pod_can_have_is_not_reported_again(item, expected):
    text = (CASES / "kubeadm/1.34/kube-apiserver.yaml").read_text().replace("- --secure-port=6443", item)
    assert [finding.rule for finding in check_content("a.yaml", text.encode(), POLICY).findings] == [expected]


NAMES = sorted({name for program in SHORT.values() for name in table_for(program, None).names("flags")})
VALUES = st.text("/\\\"'$(){}=,:.-+ \n\x00\xb2019ahmsx", max_size=12) | st.sampled_from(["true", "9" * 5000, "nan"])
ITEMS = st.builds(
    "{}{}{}{}".format,
    st.sampled_from(["--", "-", ""]),
    st.sampled_from([*NAMES, ""]),
    st.sampled_from(["=", "=", " ", ""]),
    VALUES,
)


@settings(max_examples=300, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(list(SHORT)), st.lists(ITEMS | VALUES, max_size=12), st.booleans(), st.booleans())
def test_any_command_line_is_judged_without_a_crash(program, items, in_shell, on_node):
    pod = kubeadm_pod(program, *(f"+{item}" for item in items))
    if in_shell:
        container(pod)["command"] = ["sh", "-c", " ".join(container(pod)["command"])]
    steps = change_advice(subject(kubeadm_pod(program)), subject(pod, on_node=on_node))
    assert {finding.rule for finding in (*findings(pod, on_node=on_node), *steps)} <= pages().keys()
