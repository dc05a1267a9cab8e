import os
import subprocess
import sys

import pexpect
import pytest

from tests.support import pod, program


@pytest.fixture
def environment(directory, tmp_path):
    (directory / "a.yaml").write_text(pod("kube-apiserver"))
    (directory / "kube-broken.yaml").write_text("\t")
    (directory / "kube-$(reboot)").write_text("\t")
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    return {"PATH": path, "HOME": str(tmp_path), "MANIFESTCTL_DIR": str(directory), "TERM": "dumb"}


@pytest.mark.parametrize(
    ("shell", "options", "setup"),
    [("bash", ["--norc"], ":"), ("zsh", ["-f"], "autoload compinit; compinit -u")],
)
def test_tab_completes_a_pods_name(environment, shell, options, setup):
    with pexpect.spawn(program(shell), options, env=environment, timeout=60, dimensions=(24, 200)) as terminal:
        terminal.sendline(f'{setup}; eval "$(manifestctl completion {shell})"; echo ready-$((1 + 1))')
        terminal.expect("ready-2")
        terminal.send("manifestctl edit kube-a\t")
        assert terminal.expect("piserver") == 0


def test_fish_lists_pods_and_the_files_that_define_none(environment):
    script = "manifestctl completion fish | source; complete --do-complete 'manifestctl edit kube'"
    listed = subprocess.check_output([program("fish"), "--no-config", "-c", script], env=environment, text=True)
    assert listed.split() == ["kube-apiserver", "kube-broken.yaml"]
