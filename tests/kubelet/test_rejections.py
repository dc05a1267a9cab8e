"""What an operator is told about a pod that the kubelet rejects."""

import json

import pytest

from manifestctl.findings import dotted
from manifestctl.kubelet.manifest import Manifest
from manifestctl.kubelet.references import api_references
from manifestctl.kubelet.releases import NEWEST_RECORDED, Release
from manifestctl.kubelet.validation.review import MAX_FAULTS

C = "spec.containers[0]"


def manifest(container="", spec="", *, name="web", release=NEWEST_RECORDED, node="node1"):
    text = f"apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}}}\n"
    return Manifest(f"{text}spec: {{containers: [{{name: c, image: i, {container}}}], {spec}}}".encode(), release, node)


def told(*arguments, **options):
    return [(it.rule, dotted(it.field), it.fix) for it in manifest(*arguments, **options).rejections]


@pytest.mark.parametrize(
    ("container", "rule", "field", "fix"),
    [
        ("imagePullPolicy: ifnotpresent", "invalid-value", "imagePullPolicy", "write IfNotPresent"),
        ("imagePullPolicy: sometimes", "invalid-value", "imagePullPolicy", ""),
        ("name: Web_Server", "invalid-value", "name", 'write "web-server"'),
        ('image: "nginx "', "invalid-value", "image", 'write "nginx"'),
        ('image: ""', "required-field", "image", "set image"),
        ("ports: [{containerPort: 0}]", "required-field", "ports[0].containerPort", "set containerPort"),
        ("resources: {limits: {mem: 1Gi}}", "invalid-value", "resources.limits.mem", "write memory"),
        ("resources: {limits: {gpu: 1}}", "invalid-value", "resources.limits.gpu", ""),
        ("resources: {limits: {cpu: -1}}", "invalid-value", "resources.limits.cpu", ""),
        ("livenessProbe: {}", "required-field", "livenessProbe", "add one of them"),
        ("restartPolicy: Never", "forbidden-field", "restartPolicy", "move it to the pod's spec"),
        (
            'livenessProbe: {httpGet: {port: "8080"}}',
            "invalid-value",
            "livenessProbe.httpGet.port",
            "write 8080, without quotes",
        ),
        (
            "resources: {requests: {cpu: 2}, limits: {cpu: 1500m}}",
            "conflicting-fields",
            "resources.requests.cpu",
            "lower the request or raise the limit",
        ),
        (
            "env: [{name: A, value: a, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]",
            "conflicting-fields",
            "env[0].valueFrom",
            "keep one of the two",
        ),
    ],
)
def test_one_mistake_gives_one_finding_at_its_field(container, rule, field, fix):
    assert told(container) == [(rule, f"{C}.{field}", fix)]


def test_a_misspelt_volume_is_matched_to_the_nearest():
    assert told("volumeMounts: [{name: audit-log, mountPath: /a}]", "volumes: [{name: ca}, {name: audit-logs}]") == [
        ("unknown-volume", f"{C}.volumeMounts[0].name", 'write "audit-logs", or add the volume')
    ]


def test_a_duplicate_names_the_first_use():
    (finding,) = manifest(spec="volumes: [{name: a}, {name: b}, {name: a}]").rejections
    assert (dotted(finding.field), finding.message) == (
        "spec.volumes[2].name",
        '"a" is already used by volumes[0].name',
    )


def test_a_mode_without_its_leading_zero_is_explained():
    assert told(spec="volumes: [{name: a, downwardAPI: {defaultMode: 644}}]") == [
        ("invalid-value", "spec.volumes[0].downwardAPI.defaultMode", "write 0644: without the 0 the number is decimal")
    ]


def test_the_node_name_counts_towards_the_length_of_the_name():
    assert told(name="a" * 247, node="node1") == []
    (finding,) = manifest(name="a" * 247, node="node12").rejections
    assert finding.message == 'metadata.name has 247 characters, but only 246 fit, as the kubelet appends "-node12"'


def test_a_bad_node_name_is_not_blamed_on_the_pod():
    assert told(node="node_1") == [("invalid-value", "metadata.name", "check the node's name")]


def test_all_faults_show_at_once():
    found = told("imagePullPolicy: x, ports: [{containerPort: 70000}]", "dnsPolicy: None", name="Web")
    assert [field for _, field, _ in found] == [
        "metadata.name",
        f"{C}.imagePullPolicy",
        f"{C}.ports[0].containerPort",
        "spec.dnsConfig",
    ]


@pytest.mark.parametrize(
    ("container", "spec", "field"),
    [
        ("resources: {requests: {memory: 1Mi}, limits: {memory: 1GB}}", "", f"{C}.resources.limits.memory"),
        ("livenessProbe: {httpGet: [{port: 80}]}", "", f"{C}.livenessProbe.httpGet"),
        ("volumeMounts: [{name: a, mountPath: /a}]", "volumes: {name: a}", "spec.volumes"),
        ("ports: [{containerPort: http}]", "", f"{C}.ports[0].containerPort"),
    ],
)
def test_a_wrong_type_has_no_echo(container, spec, field):
    assert [(rule, place) for rule, place, _ in told(container, spec)] == [("wrong-type", field)]


def test_references_are_listed_for_every_release_and_rejected_from_1_34():
    container = "envFrom: [{secretRef: {name: s}}]"
    spec = "serviceAccount: a, volumes: [{name: v, rbd: {monitors: [m], image: i, secretRef: {name: r}}}]"
    earlier = manifest(container, spec, release=Release(33))
    references = [(dotted(field), phrase) for field, phrase in api_references(earlier.pod)]
    assert references == [
        ("spec.serviceAccount", 'the ServiceAccount "a"'),
        (f"{C}.envFrom[0].secretRef", 'the Secret "s"'),
        ("spec.volumes[0].rbd.secretRef", 'the Secret "r"'),
    ]
    assert earlier.rejections == []
    assert [found[:2] for found in told(container, spec)] == [("api-reference", field) for field, _ in references]


def test_the_pod_has_its_defaults_in_manifest_spelling():
    spec = manifest("ports: [{containerPort: 80}], tty: false", "hostNetwork: true, volumes: [{name: a}]").pod["spec"]
    assert spec["volumes"] == [{"name": "a", "emptyDir": {}}]
    assert spec["containers"] == [
        {
            "name": "c",
            "image": "i",
            "imagePullPolicy": "Always",
            "ports": [{"containerPort": 80, "hostPort": 80, "protocol": "TCP"}],
            "terminationMessagePath": "/dev/termination-log",
            "terminationMessagePolicy": "File",
        }
    ]


def test_the_list_of_faults_is_bounded():
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [{}] * MAX_FAULTS}}
    assert len(Manifest(json.dumps(pod).encode(), NEWEST_RECORDED, "node1").rejections) == MAX_FAULTS


@pytest.mark.parametrize(
    ("amount", "verdict"),
    [
        ("9" * 100_000, "accepted"),
        ("0." + "0" * 100_000 + "1", "accepted"),
        ("1e2147483647", "accepted"),
        ("1e-2147483647", "accepted"),
        ("1e" + "0" * 100_000 + "1", "accepted"),
        ("1e" + "9" * 100_000, "rejected"),
        ("-" + "9" * 100_000 + "Ei", "rejected"),
    ],
    ids=lambda value: value[:12],
)
def test_an_absurd_amount_needs_no_absurd_arithmetic(amount, verdict):
    judged = manifest(f'resources: {{requests: {{cpu: "{amount}"}}}}', 'resources: {limits: {memory: "1"}}')
    assert (judged.verdict, bool(judged.fingerprint)) == (verdict, verdict == "accepted")


def test_a_page_size_that_would_crash_the_kubelet_is_rejected():
    assert [rule for rule, _, _ in told("resources: {limits: {cpu: 1, hugepages-1e19: 1}}")] == ["invalid-value"]


RULES = "restartPolicyRules: [{action: %s, exitCodes: {operator: In, values: [1]}}]"
SIDECAR = "initContainers: [{name: s, image: i, restartPolicy: Always, %s}]"
RESIZE = "resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]"


@pytest.mark.parametrize(
    ("container", "spec", "accepted_by"),
    [
        ('env: [{name: "1 a"}]', "", {35, 36, 37}),
        ("lifecycle: {preStop: {sleep: {seconds: 0}}}", "", {35, 36, 37}),
        ("restartPolicy: Never, " + RULES % "Restart", "", {35, 36, 37}),
        ("restartPolicy: Never, " + RULES % "RestartAllContainers", "", {36, 37}),
        (RULES % "Restart", "", {34}),
        ("", SIDECAR % (RULES % "Restart"), {34, 36, 37}),
        ("", SIDECAR % RESIZE, {35, 36, 37}),
        ("", f"initContainers: [{{name: s, image: i, {RESIZE}}}]", {35}),
        ("resources: {requests: {cpu: 2}}", "resources: {requests: {cpu: 1}}", {34}),
        ("resources: {requests: {cpu: 2}}", "resources: {limits: {cpu: 1}}", {34, 37}),
        ("resources: {limits: {cpu: 1}}", "resources: {limits: {cpu: 2}}", {34, 35, 36, 37}),
        ("", "resources: {limits: {ephemeral-storage: 1}}", {34}),
        ("", "securityContext: {seLinuxChangePolicy: MountOption}", {34, 37}),
        ("", "dnsConfig: {searches: [_a.b_c, .]}", {35, 36, 37}),
        ("", "dnsConfig: {nameservers: [127.0.0.01]}", {34, 35}),
        ("", "volumes: [{name: a, image: {reference: i}}]", {35, 36, 37}),
        ("", "volumes: [{name: a, image: {pullPolicy: Never}}]", {34, 35}),
        ("", "volumes: [{name: a, emptyDir: {mode: 02000}}]", {34, 35, 36}),
        ("", "workloadRef: {name: a}", {34, 36, 37}),
        ("", "schedulingGroup: {}", {34, 35}),
    ],
)
def test_the_releases_that_are_known_only_from_source(container, spec, accepted_by):
    assert {minor for minor in (34, 35, 36, 37) if not told(container, spec, release=Release(minor))} == accepted_by
