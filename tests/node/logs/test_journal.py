"""Lab nodes have no systemd, so a script stands in for journalctl here."""

import os

import pytest

from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.logs.journal import apiserver_source_ready, kubelet_complaint

KUBELET = Kubelet(-1, "", 20, "cp1", "", "", kubeconfig="kubelet.conf", unit="k3s.service")
WAITING, WATCHING = '"Waiting for node sync before watching apiserver pods"', '"Watching apiserver"'


@pytest.fixture
def journal(tmp_path, monkeypatch):
    script = tmp_path / "journalctl"
    script.write_text(f'#!/bin/sh\ncase "$*" in *--unit=k3s.service*--reverse*) tac {tmp_path}/lines;; esac\n')
    script.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return lambda *lines: (tmp_path / "lines").write_text("".join(f"{line}\n" for line in lines))


@pytest.mark.parametrize(
    ("lines", "heard"),
    [([], None), ([WAITING], False), ([WAITING, WATCHING], True), ([WAITING, WATCHING, WAITING], False)],
)
def test_whether_the_api_server_has_answered(journal, lines, heard):
    journal(*lines)
    assert apiserver_source_ready(KUBELET) is heard


def test_the_last_reason_about_the_very_pod(journal):
    journal(
        '"Error syncing pod, skipping" err="an earlier reason" pod="shop/web-cp1"',
        'Error: MountVolume.SetUp failed for volume "v" (UniqueName: "x") pod "web-cp1" (UID: "1") : not a file',
        '"Error syncing pod, skipping" err="unmounted volumes=[v]" pod="shop/web-cp1"',
        '"Error syncing pod, skipping" err="another pod\'s" pod="shop/old-web-cp1"',
    )
    assert kubelet_complaint(KUBELET, "shop/web", 0) == 'MountVolume.SetUp failed for volume "v": not a file'
