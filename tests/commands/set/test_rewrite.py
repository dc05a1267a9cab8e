"""What each option of `set` does to a pod."""

import os
import socket

import pytest
import yaml

from manifestctl.commands.set.command import rewrite
from manifestctl.commands.set.request import SetRequest, parse_flag, parse_mount
from manifestctl.document import editing
from manifestctl.document.document import Document
from manifestctl.document.editing import Uneditable
from manifestctl.errors import UsageError
from manifestctl.kubelet.releases import NEWEST_RECORDED
from tests.support import CASES

API = "kube-apiserver"


def pod_with(*containers, **spec):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": [*containers], **spec}}


def outcome(pod, on_node=False, **words):
    """The new pod and the notes. Doing it again must change nothing."""
    parsers = {"flags": parse_flag, "additions": parse_flag, "removals": parse_flag, "mounts": parse_mount}
    request = SetRequest(
        **{key: [*map(parsers[key], value)] if key in parsers else value for key, value in words.items()}
    )
    content, notes = rewrite(yaml.safe_dump(pod).encode(), request.checked(), NEWEST_RECORDED, on_node)
    assert rewrite(content, request, NEWEST_RECORDED, on_node).content == content
    return yaml.safe_load(content), notes


def container_after(container, **words):
    result = outcome(pod_with({"image": "i", "name": "c", **container}), **words)[0]["spec"]["containers"][0]
    return {key: value for key, value in result.items() if key not in ("image", "name")}


@pytest.mark.parametrize(
    ("before", "words", "after"),
    [
        (f"{API} --a=1 --b=2", {"flags": ["a=3", "--c=4", "d"]}, f"{API} --a=3 --b=2 --c=4 --d"),
        (API, {"flags": ["-v=2"]}, f"{API} --v=2"),
        (f"{API} --v 1 --b=2", {"flags": ["v=3"]}, f"{API} --v 3 --b=2"),
        (f"{API} --v 1", {"flags": ["v=-1"]}, f"{API} --v=-1"),
        (f"{API} --profiling false", {"flags": ["profiling=false"]}, f"{API} --profiling=false"),
        (f"{API} -profiling=true -v=1", {"flags": ["profiling=false", "v=2"]}, f"{API} --profiling=false -v=2"),
        (f"{API} --v 1", {"flags": ["b=2"]}, f"{API} --v 1 --b=2"),
        (f"{API} --v 1 --b=2 --v=3", {"unset_flags": ["v"]}, f"{API} --b=2"),
        (f"{API} --v=1 --b=2 --v=3", {"flags": ["v=1"]}, f"{API} --v=1 --b=2"),
        (f"{API} --v=1 --b=2 --v=3", {"flags": ["v=4"]}, f"{API} --b=2 --v=4"),
        (f"{API} --key=a --b=2", {"flags": ["key=new", "key=a"]}, f"{API} --key=new --key=a --b=2"),
        (f"{API} --audit_log_path=/a", {"flags": ["audit-log-path=-"]}, f"{API} --audit_log_path=-"),
        (f"{API} --ab=1", {"flags": ["a="], "unset_flags": ["b"]}, f"{API} --ab=1 --a="),
        (f"/go-runner --log-file=/l {API}", {"flags": ["log-file=x"]}, f"/go-runner --log-file=/l {API} --log-file=x"),
        ("server -listen=:1 dir", {"flags": ["debug=true"]}, "server -listen=:1 -debug=true dir"),
        ("server --a=1 -- --b=2", {"flags": ["b=3"]}, "server --a=1 --b=3 -- --b=2"),
        ("tini -g -- server", {"flags": ["b=3"]}, "tini -g -- server --b=3"),
        ("python -m server", {"flags": ["b=3"]}, "python -m server --b=3"),
        ("python -u server.py x", {"flags": ["b=3"]}, "python -u server.py x --b=3"),
        ("vip --verbose manager", {"flags": ["verbose=false"]}, "vip --verbose=false manager"),
        (f"{API} --l=A", {"additions": ["l=B,A,C"]}, f"{API} --l=A,B,C"),
        (f"{API} --l=A --l=B", {"additions": ["l=A,C"]}, f"{API} --l=A --l=B,C"),
        (f"{API} --g=A=true,B=true", {"additions": ["g=A=false"]}, f"{API} --g=A=false,B=true"),
        (f"{API} --g=", {"additions": ["g=A=true", "h=B"]}, f"{API} --g=A=true --h=B"),
        (f"{API} --g=A=true,B=true,C=true", {"removals": ["g=A,B=false,C=true"]}, f"{API} --g=B=true"),
        (f"{API} --l=A --v=1 --l=A,B", {"removals": ["l=A"]}, f"{API} --v=1 --l=B"),
        (f"{API} --l=A --v=1", {"additions": ["l=B"], "removals": ["l=A"]}, f"{API} --l=B --v=1"),
    ],
)
def test_flags(before, words, after):
    assert container_after({"command": before.split()}, **words) == {"command": after.split()}


def test_flags_in_args():
    before = {"command": [API, "--a=1"], "args": ["--b=2"]}
    assert container_after(before, flags=["a=0", "c=3"]) == {"command": [API, "--a=0"], "args": ["--b=2", "--c=3"]}
    assert container_after({}, flags=["c=3"]) == {"args": ["--c=3"]}


def test_setting_a_flag_mends_one_that_has_a_space_for_its_equals_sign():
    assert container_after({"command": [API, "--v 2"]}, flags=["v=2"]) == {"command": [API, "--v=2"]}


def test_variables_in_a_list_stay_unexpanded():
    before = {"command": [API, "--l=$(X)"], "env": [{"name": "X", "value": "a"}]}
    assert container_after(before, additions=["l=b"])["command"] == [API, "--l=$(X),b"]


@pytest.mark.parametrize("script", [f"exec {API} --v=1", "server", f'{API} --v=1 "$@"'])
def test_flags_inside_a_script_are_refused(script):
    with pytest.raises(Uneditable, match="shell script"):
        container_after({"command": ["/bin/sh", "-ec", script, "sh"]}, flags=["v=2"])


def test_a_script_that_passes_its_arguments_on_takes_flags():
    command = ["sh", "-c", f'exec {API} "$@"', "--"]
    assert container_after({"command": command}, flags=["v=2"]) == {"command": [*command, "--v=2"]}


@pytest.mark.parametrize(
    ("words", "note"),
    [
        ({"unset_flags": ["typo"]}, "--typo is not set"),
        ({"additions": ["controllers=-ttl"]}, "replace the program's default"),
        ({"removals": ["authorization-mode=RBAC"]}, "default now applies"),
        ({"removals": ["authorization-mode=Node"]}, "does not list Node"),
        ({"unset_env": ["A"]}, "A is not set"),
        ({"unmounts": ["/a"]}, "nothing is mounted at /a"),
    ],
)
def test_notes(words, note):
    (text,) = outcome(pod_with({"command": [API, "--authorization-mode=RBAC"]}), **words)[1]
    assert note in text


def test_env():
    before = [{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}, {"name": "B"}, {"name": "C"}]
    after = container_after({"env": before}, env=[("A", "1"), ("C", ""), ("D", "no")], unset_env=["B"])
    assert after == {"env": [{"name": "A", "value": "1"}, {"name": "C"}, {"name": "D", "value": "no"}]}


def test_the_container_is_the_named_one_or_the_control_plane_program():
    pod = pod_with({"name": "side", "image": "s"}, {"name": "api", "command": [API]}, initContainers=[{"name": "init"}])
    for container, images in ((None, ["s", "x", None]), ("side", ["x", None, None]), ("init", ["s", None, "x"])):
        spec = outcome(pod, image="x", container=container)[0]["spec"]
        assert [one.get("image") for one in spec["containers"] + spec["initContainers"]] == images


@pytest.mark.parametrize("container", [None, "c"])
def test_no_container_is_guessed(container):
    with pytest.raises(UsageError) as caught:
        outcome(pod_with({"name": "a"}, {"name": "b"}), image="x", container=container)
    assert caught.value.hint == "choose one with --container: a, b"


def mounted(entries, volumes, **words):
    pod = pod_with({"name": "c", "volumeMounts": entries}, volumes=volumes)
    spec = outcome(pod, **words)[0]["spec"]
    return spec["containers"][0].get("volumeMounts"), spec.get("volumes")


def host(name, path, kind="DirectoryOrCreate"):
    return {"name": name, "hostPath": {"path": path, "type": kind}}


def test_a_mount_is_read_only_and_gets_a_volume_with_a_free_name():
    assert mounted([], [{"name": "a-b-yaml"}], mounts=["/A/b.yaml:/in/"]) == (
        [{"mountPath": "/in", "name": "a-b-yaml-2", "readOnly": True}],
        [{"name": "a-b-yaml"}, host("a-b-yaml-2", "/A/b.yaml", "File")],
    )


def test_long_paths_get_valid_and_distinct_names():
    _, volumes = mounted([], [], mounts=[f"/{first}/{'x' * 62}:rw" for first in "ab"] + ["/:/host", "/é:/e"])
    assert [volume["name"] for volume in volumes] == ["x" * 62, "x" * 61 + "-2", "host", "host-2"]


def test_a_volume_for_the_path_is_used_again():
    assert mounted([], [host("v", "/a/")], mounts=["/a:rw"]) == ([{"mountPath": "/a", "name": "v"}], [host("v", "/a/")])


@pytest.mark.parametrize(
    ("was", "text", "now"), [(True, "/a:rw", False), (False, "/a:ro", True), (False, "/a", False), (True, "/a", True)]
)
def test_an_existing_mount_changes_its_mode_only_when_asked(was, text, now):
    entry = {"mountPath": "/a", "name": "v"}
    after = mounted([{**entry, "readOnly": was}], [host("v", "/a")], mounts=[text])
    assert after == ([{**entry, "readOnly": now}], [host("v", "/a")])


def test_a_mount_is_pointed_at_the_host():
    entry = {"mountPath": "/a", "name": "v"}
    assert mounted([entry], [host("v", "/old")], mounts=["/new:/a"]) == ([entry], [host("v", "/new")])
    scratch = mounted([{**entry, "subPath": "x"}], [{"name": "v", "emptyDir": {}}], mounts=["/a:rw"])
    assert scratch == ([{**entry, "name": "a"}], [host("a", "/a")])
    other = {"mountPath": "/b", "name": "v"}
    shared = mounted([entry, other], [host("v", "/old")], mounts=["/new:/a"])
    assert shared == ([{**entry, "name": "new"}, other], [host("v", "/old"), host("new", "/new")])


def test_unmount_keeps_a_volume_that_is_still_in_use():
    mounts, volumes = [{"mountPath": path, "name": "v"} for path in ("/a", "/b")], [host("v", "/a")]
    assert mounted(mounts, volumes, unmounts=["/a"]) == (mounts[1:], volumes)
    assert mounted(mounts, volumes, unmounts=["/a", "/b"]) == (None, None)


def type_of(mount, on_node=False, flags=()):
    pod, _ = outcome(pod_with({"name": "c", "command": ["x"]}), on_node, mounts=[mount], flags=flags)
    return pod["spec"]["volumes"][0]["hostPath"].get("type")


@pytest.mark.parametrize(
    ("mount", "flags", "kind"),
    [
        ("/etc/audit.yaml", [], "File"),
        ("/var/log/a.log:rw", [], "FileOrCreate"),
        ("/var/log/k8s.io:rw", [], "DirectoryOrCreate"),
        ("/run/kms.sock:rw", [], "Socket"),
        ("/etc/policy", ["audit-policy-file=/etc/policy"], "File"),
        ("/etc/policy", ["audit-policy-file=/etc/policy/a"], "DirectoryOrCreate"),
        ("/etc/certs", ["cert-dir=/etc/certs"], "DirectoryOrCreate"),
        ("/etc/localtime", [], None),
        ("/dev/kmsg:rw", [], None),
    ],
)
def test_the_type_away_from_a_node(mount, flags, kind):
    assert type_of(mount, flags=flags) == kind


def test_the_type_on_a_node_is_what_is_there(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("folder.yaml")
    (tmp_path / "file").touch()
    os.symlink("file", "link")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("plug")
    kinds = [type_of(str(tmp_path / name), True) for name in ("folder.yaml", "file", "link", "plug", "new", "new.crt")]
    assert kinds == ["DirectoryOrCreate", "File", "File", "Socket", "DirectoryOrCreate", "File"]
    with pytest.raises(Uneditable, match="creates no directory"):
        type_of(f"{tmp_path}/absent/a.log:rw", True)


def test_a_flag_that_is_repeated_many_times_goes_in_a_few_edits(monkeypatch):
    readings = []
    monkeypatch.setattr(editing, "Document", lambda content: readings.append(content) or Document(content))
    plain = (CASES / "kubeadm/1.34/kube-scheduler.yaml").read_bytes()
    repeated = plain.replace(b"=true\n", b"=true\n" + b"    - --v=2\n" * 200)
    assert rewrite(repeated, SetRequest(unset_flags=["v"]), NEWEST_RECORDED).content == plain
    assert len(readings) <= 3
