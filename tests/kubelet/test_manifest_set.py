import pytest

from manifestctl.kubelet.manifest_set import ManifestSet
from manifestctl.kubelet.releases import Release
from tests.support import pod

WEB = pod()
FIXED = WEB.replace("metadata:", "metadata:\n  uid: fixed")
MIRROR = WEB.replace("metadata:", "metadata:\n  annotations: {kubernetes.io/config.mirror: x}")


def encoded(files):
    return {name: text and text.encode() for name, text in files.items()}


def manifests(files, minor=34):
    return ManifestSet(encoded(files), Release(minor), "node1")


def test_the_last_valid_file_of_a_pod_wins():
    found = manifests({"a.yaml~": WEB, "a.yaml": WEB, "z": "broken", ".z": WEB, "b.yaml": pod("db"), "gone": None})
    assert {name: file.name for name, file in found.running.items()} == {
        "default/web": "a.yaml~",
        "default/db": "b.yaml",
    }
    assert found.shadowed == {"a.yaml": "a.yaml~"}


def test_a_mirror_pod_that_wins_leaves_nothing_running():
    found = manifests({"a.yaml": WEB, "b.yaml": MIRROR})
    assert (found.running, found.shadowed) == ({}, {"a.yaml": "b.yaml"})


@pytest.mark.parametrize(
    ("old", "written", "expected"),
    [
        (WEB, {"b": f"# Why.\n{WEB}"}, []),
        (WEB, {"a": pod(command="sleep 5")}, []),
        (WEB, {"b": pod(command="sleep 5")}, [("restart", False, False)]),
        (WEB, {"b": "broken"}, [("stop", False, False)]),
        (WEB, {"b": pod("db")}, [("start", False, False), ("stop", False, False)]),
        (WEB, {"c": WEB}, [("restart", False, False)]),
        (WEB, {"b": WEB.replace("sh\n    - -c", "sh -c")}, [("none", True, True)]),
        (FIXED, {"b": FIXED.replace("1000", "5")}, [("none", True, True)]),
        (FIXED, {"b": None, "c": FIXED}, [("restart", True, False)]),
    ],
)
def test_transitions(old, written, expected):
    before = manifests({"b": old})
    found = before.transitions(before.with_files(encoded(written)))
    assert [(one.action, one.keeps_uid, one.is_update) for one in found] == expected
