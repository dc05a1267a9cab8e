import base64
import gzip
import random

import pytest

from tests.repository.wrappers.samples import POD, SAMPLES, files, found, ignition, in_base64, report
from tests.support import SHARED

each_sample = pytest.mark.parametrize("name", SAMPLES)


def misspelt(text):
    return text.replace("profiling", "profilling")


@each_sample
def test_a_clean_sample_is_recognised_and_has_no_finding(name):
    kind, text = SAMPLES[name]
    result = report(text, name)
    assert (result.kind, result.verdict, result.findings) == (kind, "accepted", ())


@each_sample
def test_a_misspelt_flag_is_an_error_on_its_own_line(name):
    text = misspelt(SAMPLES[name][1])
    (line,) = [line.strip() for line in text.splitlines() if "profilling" in line]
    assert found(text, name) == [("error", "unknown-flag", line)]
    assert report(text, name).findings[0].fix in ("did you mean profiling?", "did you mean --profiling?")


@each_sample
def test_line_ends_and_byte_order_marks_change_nothing(name):
    text = misspelt(SAMPLES[name][1])

    def places(content):
        return [(finding.rule, finding.place[:3]) for finding in report(content, name).findings]

    for saved in (
        text.replace("\n", "\r").encode(),
        text.replace("\n", "\r\n").encode(),
        text.encode("utf-8-sig"),
        text.encode("utf-16"),
    ):
        assert places(saved) == places(text)


def test_the_caret_stands_under_the_flag():
    for name in ("user-data", "kind.yaml", "kubeadm-4.yaml", "class-file.yaml", "talos-pods.yaml"):
        place = report(misspelt(SAMPLES[name][1]), name).findings[0].place
        assert place.source[place.column - 1 :][: place.width] in ("profilling", "--profilling=false")


def test_encoded_content_is_reported_at_its_value():
    packed = base64.b64encode(gzip.compress(misspelt(POD).encode())).decode()
    for text, start in (
        (in_base64(misspelt(POD)), "content:"),
        (ignition(f"data:;base64,{packed}", compression="gzip"), '"source"'),
    ):
        ((severity, rule, line),) = found(text)
        assert (severity, rule, line.startswith(start)) == ("error", "unknown-flag", True)
    assert [rule for _, rule, _ in found(in_base64(POD).replace("b64", "gz+b64"))] == ["not-checked"]


def test_a_line_that_a_message_names_is_one_of_the_wrapper():
    (finding,) = report(files("write_files", POD + "  hostNetwork: false\n")).findings
    assert (finding.place.line, finding.message) == (15, '"hostNetwork" is already set on line 8')


def test_the_kubelet_reads_every_file_of_its_directory_and_no_other():
    assert found(files("write_files", "kind: Service\napiVersion: v1\n")) == [("error", "not-a-pod", "kind: Service")]
    assert report(files("write_files", "kind: Service\napiVersion: v1\n", "/srv/manifests/a.yaml")) is None


def test_an_embedded_config_file_is_checked():
    policy = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n- level: Everything\n"
    expected = [("error", "config-value", "- level: Everything")]
    assert found(files("write_files", policy, "/etc/kubernetes/audit.yaml")) == expected
    assert found("cluster:\n  apiServer:\n    auditPolicy:\n      " + policy.replace("\n", "\n      ")) == expected


def test_a_comment_silences_a_line_of_the_wrapper():
    text = misspelt(SAMPLES["kubeadm-4.yaml"][1])
    assert found(text.replace("profilling", "profilling  # manifestctl: ignore unknown-flag")) == []


@each_sample
def test_damaged_samples_give_findings_with_places(name):
    choose = random.Random(name)
    lines = SAMPLES[name][1].splitlines()
    for _ in range(40):
        damaged, at = list(lines), choose.randrange(len(lines))
        value = choose.choice(
            ["", "[]", "{}", "7", "true", "[[a], {b: c}, null]", "{{ x }}", "${X}", "*a", '"\\0"', "|"]
        )
        damaged[at] = choose.choice(["", f" {lines[at]}", f"{lines[at].partition(':')[0]}: {value}", value])
        result = report("\n".join(damaged), name)
        assert all(
            1 <= finding.place.line <= len(lines) for finding in (result.findings if result else ()) if finding.place
        )


@pytest.mark.parametrize("folder", ["wrappers", "configs"])
def test_published_files_are_recognised(folder):
    paths = sorted((SHARED / "cases/public" / folder).glob("*"))
    if not paths:
        pytest.skip("the published files are not here")
    kinds = {"capi": "cluster-api", "jinja": "template", "kubeadm-patch": "patch"}
    for path in paths:
        prefix = path.name.partition("--")[0]
        expected = [kinds.get(prefix, prefix)] if folder == "wrappers" else ["config", "template"]
        assert report(path.read_bytes(), path.name).kind in expected, path.name


def test_what_the_wrapper_puts_on_the_node_is_not_feared_to_be_missing():
    vip = POD.partition("    image:")[0].replace("kube-scheduler", "kube-vip")
    vip += "    image: example.test/kube-vip:v0.9.2\n    args: [manager]\n"
    vip += "    env: [{name: cp_enable, value: 'true'}, {name: vip_arp, value: 'true'}, "
    vip += "{name: address, value: 192.0.2.9}]\n"
    vip += "    volumeMounts: [{name: a, mountPath: /etc/kubernetes/admin.conf}]\n"
    text = files("write_files", vip + "  volumes: [{name: a, hostPath: {path: /etc/a.conf}}]\n")
    more = "- {path: /etc/a.conf}\nruncmd: [echo 127.0.0.1 kubernetes >>/etc/hosts]\n"
    before, after = ({rule for _, rule, _ in found(each)} for each in (text, text + more))
    assert before - after == {"kube-vip-access", "untyped-host-file"}
