import pytest

from tests.repository.wrappers.samples import POD, control_plane, files, found, kubeadm, report

PLACEHOLDERS = [
    *("${PORT}", "${PORT:=${OTHER}}", "$PORT", "{{ port }}", "{{.Port}}", '{{ index . "a: b" }}', "<%= port %>"),
    *("@PORT@", "__PORT__", "<port>", "{PORT}", '${format("%#v",port)}'),
]


@pytest.mark.parametrize("value", PLACEHOLDERS)
def test_a_placeholder_is_unknown_wherever_it_stands(value):
    text = POD.replace("v1.34.1", value).replace("true", value).replace("name: kube-scheduler,", f"name: {value},")
    text += f"    - --secure-port={value}\n    - --config=/etc/a/b\n    - {value}\n    resources: {value}\n"
    text += f"    ports: [{{containerPort: {value}}}]\n    volumeMounts: [{{name: a, mountPath: {value}}}]\n"
    text += f"  volumes:\n  - name: {value}\n    hostPath:\n      path: {value}\n"
    assert found(text) == found(files("write_files", text)) == []
    assert found(kubeadm(f"apiServer:\n  extraArgs:\n  - name: secure-port\n    value: {value}\n", value)) == []


def test_the_name_of_a_flag_with_a_placeholder_is_still_checked():
    assert found(POD + "    - --secure-prot={{ port }}\n") == [("error", "unknown-flag", "- --secure-prot={{ port }}")]


def test_a_message_quotes_the_placeholder_as_it_is_written():
    (finding,) = report(POD + "    - --profiling=${ON}\n").findings
    assert "${ON}" in finding.effect


@pytest.mark.parametrize(
    "words",
    [
        ("{% if a %}", "{% else %}", "{% endif %}"),
        ("{{- if .A }}", "{{ else }}", "{{ end -}}"),
        ("%{ if a }", "%{ else }", "%{ endif ~}"),
    ],
)
def test_each_branch_is_checked_and_none_is_held_against_another(words):
    text = POD + "{}\n    - --v=1\n    tty: true\n{}\n    tty: false\n    stdinn: true\n{}\n".format(*words)
    assert found(text) == [("error", "unknown-field", "stdinn: true")]


def test_a_template_that_cannot_be_read_is_reported_once():
    text = kubeadm("{% if a %}dns: {}{% endif %}\nproxy: {}\n")
    result = report(text + "---\n" + control_plane("{{ a }} b\nfiles: []\n"))
    (finding,) = result.findings
    assert (result.kind, result.verdict, finding.rule, finding.severity) == (
        "template",
        "ignored",
        "not-checked",
        "note",
    )
    assert finding.fix.endswith("| manifestctl validate --discover -")


def test_a_slip_in_the_yaml_is_an_error_in_spite_of_a_placeholder_elsewhere():
    text = control_plane("clusterConfiguration:\n  dns: {}\n  proxy: {}\n etcd: {}\n")
    assert (found(text), report(text).verdict) == ([("error", "yaml-syntax", "etcd: {}")], "rejected")


def test_content_that_is_all_filled_in_later_is_not_vouched_for():
    for content in ("${MANIFEST}\n", "{{ pod | indent(4) }}\n"):
        result = report(files("write_files", content))
        assert (result.verdict, [one.rule for one in result.findings]) == ("ignored", ["not-checked"])
