"""Several pods in one run."""

import pytest

from tests.support import CASES, manifestctl, pod, wait_until
from tests.writing.tools import ended, listing, on_node, run, terminal

KUBEADM = CASES / "kubeadm/1.34"


@pytest.fixture
def sources(tmp_path):
    folder = tmp_path / "new"
    folder.mkdir()
    for name in "abc":
        (folder / f"{name}.yaml").write_text(pod(name))
    return folder


def fates(result):
    return [(change["path"].rpartition("/")[2], change["outcome"]) for change in result["changes"]]


def with_port(name, port):
    return pod(name) + f"    ports: [{{containerPort: {port}, hostPort: {port}}}]\n"


def test_every_file_is_installed(directory, sources):
    result = run(directory, "apply", "-f", sources / "b.yaml", "-f", "-", "-f", sources / "a.yaml", "-y", input=pod())
    assert fates(result) == [("b.yaml", "installed"), ("web.yaml", "installed"), ("a.yaml", "installed")]
    assert (result["exit"], result["changed"], result["message"]) == (0, True, "changed: b.yaml, web.yaml, a.yaml")
    assert listing(directory) == {"a.yaml": pod("a"), "b.yaml": pod("b"), "web.yaml": pod()}


def test_one_file_keeps_its_json(directory, sources):
    single = run(directory, "apply", "-f", sources / "a.yaml", "--dry-run")
    assert "changes" not in single
    for name in "bc":
        (sources / f"{name}.yaml").unlink()
    whole = run(directory, "apply", "-f", sources, "--dry-run")
    assert whole.pop("left") == []
    assert [{**change, "exit": 0} for change in whole.pop("changes")] == [whole] == [single]


def test_etcd_goes_first_and_the_api_server_second(directory):
    names = ["etcd.yaml", "kube-apiserver.yaml", "kube-scheduler.yaml", "kube-controller-manager.yaml"]
    words = [word for index in (2, 1, 3, 0) for word in ("-f", KUBEADM / names[index])]
    assert fates(run(directory, "apply", *words, "-y")) == [(name, "installed") for name in names]
    again = run(directory, "apply", "-f", KUBEADM, "-y")
    assert (again["exit"], again["outcome"], again["changed"], len(again["changes"])) == (0, "unchanged", False, 4)


def test_what_a_directory_holds_besides_manifests_is_named(directory, sources):
    (sources / "README.md").write_text("no pod")
    (sources / "a.yaml.bak").write_text(pod("a", command="sleep 1"))
    (sources / "older").mkdir()
    (sources / ".hidden.yaml").write_text(pod("hidden"))
    result = run(directory, "apply", "-f", sources, "-y")
    assert sorted(listing(directory)) == ["a.yaml", "b.yaml", "c.yaml"]
    assert [left["file"] for left in result["left"]] == [
        str(sources / name) for name in ("README.md", "a.yaml.bak", "older")
    ]
    assert f"{sources}/older is left out" in manifestctl("apply", "-f", sources, "--dir", directory, "-y").stdout


def test_all_are_checked_before_any_is_written(directory, sources):
    (sources / "c.yaml").write_text(pod("c").replace("name: main", "name: Main"))
    result = run(directory, "apply", "-f", sources, "-y")
    assert (result["exit"], result["outcome"], result["changed"], listing(directory)) == (1, "refused", False, {})
    assert result["message"] == "not tried: a.yaml, b.yaml; refused: c.yaml"


def test_each_is_checked_as_the_earlier_ones_leave_the_node(directory, sources):
    for name in "ac":
        (sources / f"{name}.yaml").write_text(with_port(name, 8080))
    clash = run(directory, "apply", "-f", sources, "-y")
    assert (clash["message"], listing(directory)) == ("not tried: a.yaml, b.yaml; refused: c.yaml", {})

    (directory / "a.yaml").write_text(with_port("a", 8080))
    (sources / "a.yaml").write_text(with_port("a", 8081))
    assert run(directory, "apply", "-f", sources, "-y")["message"] == "changed: a.yaml, b.yaml, c.yaml"


def test_a_host_file_goes_with_the_pod_that_reads_it(directory, sources, tmp_path):
    mount = "    volumeMounts: [{name: conf, mountPath: /b.conf}]\n"
    volume = f"  volumes: [{{name: conf, hostPath: {{path: {tmp_path}/b.conf, type: File}}}}]\n"
    (sources / "b.yaml").write_text(pod("b") + mount + volume)
    (tmp_path / "text").write_text("content")
    puts = [f"--put={tmp_path}/{name}={tmp_path}/text" for name in ("b.conf", "unread.conf")]
    result = run(directory, "apply", "-f", sources, *puts, "-y")
    assert [change["files"] for change in result["changes"]] == [
        [f"{tmp_path}/unread.conf"],
        [f"{tmp_path}/b.conf"],
        [],
    ]
    assert [(tmp_path / name).read_text() for name in ("b.conf", "unread.conf")] == ["content"] * 2


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("-f a.yaml -f same-pod.yaml", "a.yaml and same-pod.yaml both define default/a"),
        ("-f a.yaml -f other/a.yaml", "a.yaml and other/a.yaml would both become a.yaml"),
        ("-f a.yaml -f b.yaml --name c.yaml", "--name is for one file"),
        ("-f - -f -", "standard input can be read only once"),
        ("-f empty", "empty holds no manifest"),
    ],
)
def test_inputs_that_cannot_all_be_installed_are_refused(directory, sources, words, complaint):
    (sources / "same-pod.yaml").write_text(pod("a", command="sleep 1"))
    for folder in ("other", "empty"):
        (sources / folder).mkdir()
    (sources / "other/a.yaml").write_text(pod("other"))
    result = manifestctl("apply", *words.split(), "--dir", directory, "-y", cwd=sources, input=pod())
    assert (result.returncode, complaint in result.stderr, listing(directory)) == (2, True, {}), result.stderr


def test_one_question_covers_all_and_a_later_change_stops_the_run(directory, sources):
    with terminal("apply", "-f", sources, "--dir", directory) as child:
        child.expect("start default/a.*start default/b.*start default/c.*Go ahead")
        (directory / "b.yaml").write_text(pod("b", command="sleep 1"))
        child.sendline("y")
        assert ended(child) == 3
        assert "changed: a.yaml; refused: b.yaml; not tried: c.yaml" in child.before
    assert listing(directory) == {"a.yaml": pod("a"), "b.yaml": pod("b", command="sleep 1")}


def test_restart_needs_a_name_or_stale(directory):
    result = manifestctl("restart", "--dir", directory)
    assert (result.returncode, "--stale" in result.stderr) == (2, True)


def test_pods_change_in_turn_until_one_fails(node):
    config = node.folder / "kubernetes/app.conf"
    config.write_text("one")
    mount = "    volumeMounts: [{name: conf, mountPath: /app.conf}]\n"
    volume = "  volumes: [{name: conf, hostPath: {path: /etc/kubernetes/app.conf, type: File}}]\n"
    texts = {"a": pod("a") + mount + volume, "b": pod("b"), "c": pod("c")}
    for name, text in texts.items():
        node.put(f"{name}.yaml", text)
    wait_until(lambda: all(map(node.running, texts)))

    config.write_text("two")
    stale = on_node(node, "restart", "--stale", "a", "b", "-y")
    assert (stale["exit"], stale["message"]) == (0, "restarted: a.yaml; unchanged: b.yaml"), stale
    assert stale["changes"][0]["outageSeconds"] > 0

    (folder := node.folder / "new").mkdir()
    (folder / "b.yaml").write_text(texts["b"].replace("trap exit TERM;", "exit 7;"))
    (folder / "c.yaml").write_text(pod("c", command="sleep 2000"))
    result = on_node(node, "apply", "-f", folder, "-y")
    assert (result["exit"], result["message"]) == (4, "rolled-back: b.yaml; not tried: c.yaml"), result
    assert listing(node.manifests) == {f"{name}.yaml": text for name, text in texts.items()}
    assert "REMOVE default/c" not in node.operations()
