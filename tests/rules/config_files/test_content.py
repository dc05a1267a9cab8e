"""What a config's findings say, how they follow releases and flags, and what they never show."""

import json
import random
import re

import pytest
import yaml
from jsonschema import Draft202012Validator
from referencing import Registry, Resource

from manifestctl.kubelet.releases import NEWEST_RECORDED, RELEASES, Release
from manifestctl.output.findings import finding_json
from manifestctl.rules.catalog import EXAMPLE, pages
from manifestctl.rules.config_files.file import check_alone
from manifestctl.rules.config_files.kinds import ConfigKind, recognise
from manifestctl.rules.config_files.kubeconfig import is_as_kubeadm_writes
from manifestctl.rules.config_files.schemas import schema_for
from manifestctl.rules.config_files.shapes import violations
from manifestctl.secrets.gate import Gate
from tests.rules.config_files import samples
from tests.rules.config_files.roots import EXTRA, found, output, pod_with
from tests.rules.config_files.samples import ANONYMOUS, AUDIT, ENCRYPTION, KUBECONFIG, SCHEDULER
from tests.support import CASES, ROOT

CONFIG = f"{EXTRA}/config.yaml"
RECORDED = [json.loads(line) for line in (CASES / "configs.jsonl").read_text().splitlines()]
ACCEPTED = [case for case in RECORDED if case["real"].get("1.34", {}).get("verdict") == "ready"]
ODD_VALUES = [None, "", "x", 0, -1, 1.5, True, [], [None], ["x"], [[]], {}, {"x": 1}, [{}]]


def alone(text, minor=34, kind=None):
    return [f"{finding.severity} {finding.rule}" for finding in check_alone(text.encode(), Release(minor), kind)]


def summary(findings):
    return [f"{finding['severity']} {finding['rule']}" for finding in findings]


def test_a_finding_has_its_file_line_effect_and_fix(tmp_path):
    pod = pod_with("api", f"--audit-policy-file={CONFIG}", "--audit-log-path=-")
    text = output(tmp_path, pod, {"config.yaml": AUDIT.replace("Metadata", "Metdata")}, "--ignore", "flag-file-missing")
    assert text.splitlines()[:5] == [
        f'{tmp_path}{CONFIG}:4:10: error[config-value]: rules[0].level is "Metdata", which kube-apiserver 1.34 '
        "does not take",
        "    4 | - level: Metdata",
        "      |          ^^^^^^^",
        "  effect: kube-apiserver exits at start",
        "  fix:    did you mean Metadata?",
    ]


@pytest.mark.parametrize(
    "rule", [f"config-{name}" for name in ("syntax", "type", "value", "unknown-key", "flag", "ignored")]
)
def test_the_examples_of_a_page_are_true(rule):
    bad, good = (block[3] for block in re.findall(EXAMPLE, pages()[rule].body, re.MULTILINE | re.DOTALL))
    kind = recognise(yaml.safe_load(good))
    assert ([words.split()[1] for words in alone(bad, kind=kind)], alone(good)) == ([rule], [])


@pytest.mark.parametrize(
    ("text", "first", "before", "after"),
    [
        (ENCRYPTION + "comment: x\n", 31, ["warning config-unknown-key"], ["error config-unknown-key"]),
        (ENCRYPTION + "kind: EncryptionConfiguration\n", 31, ["warning config-ignored"], ["error config-syntax"]),
        (samples.AUTHENTICATION.replace("v1beta1", "v1"), 34, ["error config-value"], []),
        (ANONYMOUS, 32, ["warning config-flag"], []),
        (AUDIT + "  resources: [{group: '*'}]\n", 36, ["error config-value"], []),
        (SCHEDULER + "profiles: [{plugins: {placementScore: {}}}]\n", 36, ["error config-unknown-key"], []),
    ],
)
def test_a_release_changes_the_verdict(text, first, before, after):
    assert (alone(text, first - 1), alone(text, first), alone(text, 37)) == (before, after, after)


def test_the_image_picks_the_release(tmp_path):
    def check(release):
        pod = pod_with("api", f"--encryption-provider-config={CONFIG}", release=release)
        findings = found(tmp_path, pod, {"config.yaml": ENCRYPTION + "comment: x\n"})
        return summary(finding for finding in findings if finding["rule"].startswith("config"))

    warning, error = ["warning config-unknown-key"], ["error config-unknown-key"]
    assert [check(release) for release in ("1.21", "1.30", "1.31", "1.37", "1.40")] == [
        [],
        warning,
        error,
        error,
        warning,
    ]


def test_the_advice_for_a_refused_probe_leads_to_a_working_server(tmp_path):
    (refused,) = found(tmp_path, pod_with("api", "--anonymous-auth=false"), {})
    assert refused["fix"].startswith("remove --anonymous-auth, and allow only the probes' paths in the anonymous block")
    flag, files = f"--authentication-config={CONFIG}", {"config.yaml": ANONYMOUS}
    assert found(tmp_path, pod_with("api", flag), files) == []
    assert summary(found(tmp_path, pod_with("api", flag, "--anonymous-auth=true"), files)) == ["error config-flag"]
    (old,) = found(tmp_path, pod_with("api", "--anonymous-auth=false", release="1.30"), {})
    assert "--authentication-config" not in old["fix"]


def test_an_anonymous_block_must_let_the_probes_in(tmp_path):
    pod = pod_with("api", f"--authentication-config={CONFIG}")
    (finding,) = found(tmp_path, pod, {"config.yaml": ANONYMOUS.replace("/livez", "/healthz")})
    assert (finding["severity"], finding["rule"], "/livez" in finding["fix"]) == ("error", "probe-mismatch", True)


@pytest.mark.parametrize(
    ("flag", "more", "count"),
    [
        ("--profiling=false", "", 1),
        ("--profiling=false", "enableProfiling: false\n", 0),
        ("--kube-api-qps=200", "", 1),
        ("--kube-api-qps=200.0", "  qps: 200\n", 0),
        (f"--kubeconfig={EXTRA}/other.conf", "", 1),
        ("--leader-elect=true", "leaderElection: {leaderElect: false}\n", 1),
        ("--leader-elect-lease-duration=1m", "leaderElection: {leaseDuration: 60s}\n", 0),
    ],
)
def test_flags_and_the_schedulers_config_override_each_other(flag, more, count, tmp_path):
    findings = found(tmp_path, pod_with("scheduler", f"--config={CONFIG}", flag), {"config.yaml": SCHEDULER + more})
    assert summary(findings) == ["warning overridden-flag"] * count


def test_what_rests_on_unseen_flags_or_builds_is_a_warning():
    assert alone(SCHEDULER + "profiles: [{plugins: {filter: {enabled: [{name: Ours}]}}}]\n") == ["warning config-value"]
    plugin = samples.ADMISSION.replace("path: images.yaml", "configuration: {imagePolicy: {}}")
    assert alone(plugin) == ["warning config-value"]


@pytest.mark.parametrize(
    "value",
    [
        {"apiVersion": "kyverno.io/v1", "kind": "Policy"},
        {"apiVersion": "audit.k8s.io/v1", "kind": "Event"},
        {"apiVersion": "example.com/v1", "kind": "TracingConfiguration"},
        {"apiVersion": "v1", "kind": "Pod"},
        ["kind"],
    ],
)
def test_other_documents_are_not_recognised(value):
    assert (recognise(value), alone(json.dumps(value))) == (None, [])


@pytest.mark.parametrize("text", [AUDIT, ENCRYPTION, KUBECONFIG, SCHEDULER])
def test_a_file_is_judged_alike_however_it_was_saved(text):
    for written, expected in ((text, 0), (text + "surplus: 1\n", 1)):
        forms = [written.replace("\n", "\r\n"), "\ufeff" + written, json.dumps(yaml.safe_load(written), indent="\t")]
        assert [len(alone(form)) for form in forms] == [expected] * 3


def slips(text, generator):
    """Yields the text with one character dropped, doubled or replaced, or with a line moved sideways."""
    for _ in range(250):
        at = generator.choice([match.start() for match in re.finditer(r"[ :\n-]", text)])
        yield (
            text[:at]
            + generator.choice(["", "  ", ": ", "\n", " *", " &", " [", ' "', " !!int ", " {?"])
            + text[at + 1 :]
        )


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (ENCRYPTION, ConfigKind.ENCRYPTION),
        (KUBECONFIG, ConfigKind.KUBECONFIG),
        (ENCRYPTION, ConfigKind.AUDIT_POLICY),
        (f"{samples.TOKEN},admin,1\n{samples.KEY}: x\n", ConfigKind.TRACING),
    ],
)
def test_no_slip_makes_a_finding_show_a_secret(text, kind):
    findings = [f for slip in slips(text, random.Random(1)) for f in check_alone(slip.encode(), NEWEST_RECORDED, kind)]
    shown = json.dumps(
        [[finding_json(finding, Gate(is_open=True)), finding.place] for finding in findings], default=str
    )
    assert len(findings) > 100
    assert [secret for secret in (samples.KEY, samples.TOKEN, samples.PRIVATE[36:]) if secret[:12] in shown] == []


def mutated(value, generator):
    if not isinstance(value, dict | list) or not value or generator.random() < 0.15:
        return generator.choice(ODD_VALUES)
    key = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy = value.copy()
    copy[key] = mutated(value[key], generator)
    return copy


def test_no_shape_of_a_value_breaks_a_check():
    generator, count = random.Random(2), 0
    for case in RECORDED:
        for text in case["files"].values():
            try:
                value = yaml.load(text, yaml.CSafeLoader)
            except yaml.YAMLError:
                continue
            for _ in range(4) if (kind := recognise(value)) else ():
                findings = check_alone(json.dumps(mutated(value, generator)).encode(), generator.choice(RELEASES), kind)
                assert all(finding.place and finding.fix and finding.effect for finding in findings)
                count += len(findings)
    assert count > 300


def test_the_short_cut_for_kubeconfigs_passes_nothing_that_jsonschema_refuses():
    generator, schema, value = random.Random(3), schema_for(ConfigKind.KUBECONFIG, 34), yaml.safe_load(KUBECONFIG)
    passed = [one for one in (mutated(value, generator) for _ in range(10000)) if is_as_kubeadm_writes(one)]
    assert is_as_kubeadm_writes(value)
    assert len(passed) > 100
    assert [one for one in passed if one is not None and list(violations(schema, one))] == []


def test_the_schemas_serve_an_editor_as_they_are():
    schemas = {path.name: json.loads(path.read_text()) for path in (ROOT / "schemas/config").glob("*.json")}
    registry = Registry().with_resources((name, Resource.from_contents(one)) for name, one in schemas.items())
    assert schemas.keys() == {"common.json", *(f"{kind}.json" for kind in ConfigKind)}
    for schema in schemas.values():
        Draft202012Validator.check_schema(schema)
    good = [case["files"]["config.yaml"] for case in ACCEPTED if case["name"].endswith("-good")]
    for value in map(yaml.safe_load, [*good, KUBECONFIG, samples.KMS, ANONYMOUS]):
        validator = Draft202012Validator(schemas[f"{recognise(value)}.json"], registry=registry)
        assert (validator.is_valid(value), validator.is_valid(value | {"surplus": 1})) == (True, False)


@pytest.mark.parametrize("name", ["pods", "pod", "manifest"])
def test_a_syntax_error_quotes_the_file_as_it_is(name):
    text = f"apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n- level: None\n  verbs:\n  - *{name}\n"
    [finding] = check_alone(text.encode(), NEWEST_RECORDED, ConfigKind.AUDIT_POLICY)
    assert finding.message == f"no anchor &{name} comes before this alias"
    [finding] = check_alone(text.encode(), NEWEST_RECORDED, ConfigKind.ENCRYPTION)
    assert finding.message == "no anchor &<hidden> comes before this alias"
