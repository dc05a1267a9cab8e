"""What the real `watch` prints, and what it survives."""

import fcntl
import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from manifestctl.node import proc
from tests.commands.watch.watcher import UNIT, Watcher, operations, put, shell, validated
from tests.support import CASES, MANIFESTCTL, manifestctl, missing, pod, wait_until

RESTART = ["REMOVE default/web", "ADD default/web"]


@pytest.fixture
def watcher(directory):
    put(directory, "web.yaml", pod())
    with Watcher("--dir", directory) as running:
        yield running


def test_the_first_and_last_lines_agree_with_validate(directory):
    for name, text in {"a.yaml": pod(), "a.yaml.bak": pod(), "junk": "[", ".a.yaml.swp": "", ".hidden": ""}.items():
        put(directory, name, text)
    with Watcher("--dir", directory) as watcher:
        assert (
            validated(directory).items() <= watcher.expect(change="ready", pods={"default/web": "a.yaml.bak"}).items()
        )
        shell("rm a.yaml.bak .a.yaml.swp; mkdir sub; ln -s nowhere link; sed s/web/db/ a.yaml > junk", directory)
        assert watcher.stop() == 0
    assert watcher.lines[-1]["change"] == "stopped"
    assert validated(directory).items() <= watcher.lines[-1].items()
    assert watcher.lines[-1]["pods"] == {"default/db": "junk", "default/web": "a.yaml"}


def test_a_change_gets_the_findings_of_a_plan(directory):
    text = (CASES / "kubeadm/1.34/etcd.yaml").read_text()
    put(directory, "etcd.yaml", text)
    with Watcher("--dir", directory) as watcher:
        put(directory, "etcd.yaml", text.replace("  path: /var/lib/etcd\n", "  path: /var/lib/restored\n"))
        line = watcher.expect(file="etcd.yaml", when="now")
    assert [(one["rule"], one["severity"]) for one in line["findings"]] == [("etcd-data-moved", "warning")]


def test_a_copy_is_named_and_its_findings_are_given(watcher, directory):
    shell("cp web.yaml web.yaml.bak", directory)
    line = watcher.expect(operations=RESTART)
    assert (line["file"], line["change"], line["when"], line["certain"]) == ("web.yaml.bak", "created", "now", True)
    assert (line["habit"], line["severity"]) == ("a copy of web.yaml", "error")
    assert [(finding["file"], finding["rule"]) for finding in line["findings"]] == [
        ("web.yaml", "duplicate-pod"),
        ("web.yaml.bak", "duplicate-pod"),
    ]


@pytest.mark.parametrize(
    ("script", "habit"),
    [
        ("sed -i s/1000/2000/ web.yaml", "sed -i"),
        ("sed -i.bak s/1000/2000/ web.yaml", "sed -i, which leaves the backup web.yaml.bak"),
        ("vim -Nnu NONE -i NONE -es -c 'set bsk=' -c %s/1000/2000/ -c wq web.yaml", "makes and deletes the backup"),
        ("vim -Nnu NONE -i NONE -es -c 'set bsk= bkc=yes' -c %s/1000/2000/ -c wq web.yaml", "makes and deletes"),
        ("vim -Nnu NONE -i NONE -es -c 'set bsk= backup' -c %s/1000/2000/ -c wq web.yaml", "leaves the backup"),
    ],
)
def test_one_save_is_one_report(watcher, directory, script, habit):
    if not shutil.which(script.split()[0]):
        missing(f"needs {script.split()[0]}")
    # A save that stalls for longer than the watch waits is rightly told in parts, so a loaded machine gets more tries.
    for _ in range(3):
        start = len(watcher.lines)
        shell(script, directory)
        wait_until(lambda: any(line["differences"] for line in watcher.lines[start:]))  # noqa: B023
        watcher.wait_for_silence(0.6)
        told = [line for line in watcher.lines[start:] if line["when"] == "now" and line["change"] != "writing"]
        if len(told) == 1:
            break
        shell("rm -f web.yaml?*", directory)
        put(directory, "web.yaml", pod())
        watcher.wait_for_silence(1)
    assert [(line["file"], line["change"]) for line in told] == [("web.yaml", "modified")]
    assert habit in told[0]["habit"]
    assert "2000" in told[0]["differences"][0]["after"]


def test_a_slow_save_is_announced_at_once_and_told_when_it_ends(watcher, directory):
    with open(directory / "web.yaml", "w"):
        assert watcher.expect(change="writing")["message"] == "web.yaml is being written"
    assert watcher.expect(file="web.yaml")["findings"]


def test_touching_a_link_is_no_unfinished_save(directory):
    (target := directory.parent / "target").write_text(pod())
    (directory / "web.yaml").symlink_to(target)
    with Watcher("--dir", directory) as watcher:
        put(directory.parent, "target", pod(command="sleep 2000"))
        os.utime(directory / "web.yaml", follow_symlinks=False)
        watcher.expect(operations=RESTART)
    assert "writing" not in [line["change"] for line in watcher.lines]


def test_a_broken_save_is_called_out(watcher, directory):
    put(directory, "web.yaml", pod().replace("main", "MAIN"))
    line = watcher.expect(when="next-rescan")
    assert line["message"] == "default/web stops within 20 s unless web.yaml is mended"
    assert (line["operations"], line["pods"], line["severity"]) == (["REMOVE default/web"], {}, "error")


def test_a_flag_lost_to_an_upgrade_is_shown(directory):
    stock = (CASES / "kubeadm/1.34/kube-apiserver.yaml").read_text()
    put(
        directory,
        "api.yaml",
        stock.replace("    - kube-apiserver\n", "    - kube-apiserver\n    - --profiling=false\n"),
    )
    with Watcher("--dir", directory, output="text") as watcher:
        shell("mv api.yaml ../backup", directory)
        watcher.expect_text("api.yaml moved away: the kubelet stops kube-system/kube-apiserver")
        put(directory, "api.yaml", stock)
        watcher.expect_text("- kube-apiserver: --profiling=false")


@pytest.mark.parametrize("output", ["text", "json"])
def test_secrets_stay_out_of_the_output(directory, output):
    def manifest(secret, slip=""):
        return pod() + f"    - --db-password={secret}a{slip}\n    env:\n    - name: A\n      value: {secret}b\n"

    put(directory, "web.yaml", manifest("sesame1"))
    with Watcher("--dir", directory, "--exec", "cat", output=output) as watcher:
        for text in (manifest("sesame2"), manifest("sesame3", ":"), manifest("sesame4").replace("value", "valeu")):
            count = len(watcher.lines)
            put(directory, "web.yaml", text)
            wait_until(lambda: watcher.lines[count:])  # noqa: B023
        watcher.stop()
        everything = str(watcher.lines) + watcher.errors
    assert "sesame" not in everything
    assert all(word in everything for word in ("--db-password", "env[A].value", "arg-is-mapping", "unknown-field"))


def test_control_characters_never_reach_the_terminal(directory):
    with Watcher("--dir", directory, output="text") as watcher:
        put(directory, "a\x1b[2J\udcff\n.yaml", pod())
        put(directory, "z.yaml", pod("last").replace("- -c", '- "-c"'))
        watcher.expect_text("default/last")
        put(directory, "z.yaml", pod("last").replace("- -c", '- "-c\\e[2J"'))
        watcher.expect_text("-c\\x1b[2J")
    assert all(line.isprintable() for line in watcher.lines)


def test_it_follows_a_directory_that_is_deleted_and_made_again(watcher, directory):
    shutil.rmtree(directory)
    watcher.expect(operations=["REMOVE default/web"])
    watcher.expect(change="directory", severity="warning")
    directory.mkdir()
    put(directory, "db.yaml", pod("db"))
    watcher.expect(when="next-rescan", operations=["ADD default/db"], pods={"default/db": "db.yaml"})


def test_a_link_to_the_directory_gives_events(directory):
    (link := directory.parent / "link").symlink_to(directory)
    with Watcher("--dir", link) as watcher:
        put(directory, "web.yaml", pod())
        watcher.expect(when="now", certain=True, operations=["ADD default/web"])


def test_it_recovers_from_an_overflow_of_events(watcher, directory):
    with open("/proc/sys/fs/inotify/max_queued_events") as limit:
        rounds = min(int(limit.read()), 200_000)
    watcher.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, watcher.process.pid, os.WSTOPPED)
    for name in (".a", ".b"):
        (directory / name).touch()
    for number in range(rounds + 100):
        os.utime(directory / (".a", ".b")[number % 2])
    put(directory, "db.yaml", pod("db"))
    (directory / "web.yaml").unlink()
    watcher.process.send_signal(signal.SIGCONT)
    watcher.expect(change="events-lost", certain=False, pods={"default/db": "db.yaml"})
    put(directory, "new.yaml", pod("new"))
    watcher.expect(file="new.yaml", operations=["ADD default/new"])


def test_a_storm_ends_in_the_right_state(watcher, directory):
    for number in range(1500):
        put(directory, f"{number % 7}.yaml", pod(f"p{number % 5}", command=f"sleep {number}"))
    watcher.stop()
    assert validated(directory).items() <= watcher.lines[-1].items()


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 0), (signal.SIGINT, 130)])
def test_a_signal_ends_it_cleanly(watcher, number, code):
    assert watcher.stop(number) == code
    assert (watcher.lines[-1]["change"], watcher.errors) == ("stopped", "")


def test_a_closed_pipe_ends_it_quietly(directory):
    command = [*MANIFESTCTL, "watch", "--dir", directory]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (0, b"")


def test_alerts_outlive_a_closed_pipe(directory):
    log = directory.parent / "alerts"
    command = [*MANIFESTCTL, "watch", "--dir", directory, "--exec", f"cat >> {log}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            process.stdout.close()
            put(directory, "web.yaml", pod())
            wait_until(lambda: log.exists() and "ADD default/web" in log.read_text())
        finally:
            process.terminate()
    assert process.returncode == 0


def test_exec_gets_each_line_and_its_failures_do_no_harm(directory):
    log = directory.parent / "alerts"
    with Watcher("--dir", directory, "--exec", f"tee -a {log}; exit 9") as watcher:
        put(directory, "$(exit 1)'.yaml", pod())
        watcher.expect(operations=["ADD default/web"])
        wait_until(lambda: watcher.errors.count("the --exec command ended with code 9") == 2)
        assert [json.loads(line) for line in log.read_text().splitlines()] == watcher.lines


def test_a_hanging_exec_holds_up_nothing_and_is_ended(directory):
    pid_file = directory.parent / "pid"
    with Watcher("--dir", directory, "--exec", f"echo $$ > {pid_file}; exec sleep 600") as watcher:
        pid = wait_until(lambda: pid_file.exists() and pid_file.read_text().strip())
        put(directory, "web.yaml", pod())
        assert operations([watcher.expect(file="web.yaml")], "now") == ["ADD default/web"]
        assert watcher.stop() == 0
    wait_until(lambda: not proc.read(pid, "cmdline"))


def test_a_mistyped_path_is_refused(tmp_path):
    result = manifestctl("watch", "--dir", tmp_path / "no/such")
    assert (result.returncode, result.stdout) == (3, "")
    assert f"cannot read {tmp_path}/no/such: no such file or directory" in result.stderr


def test_a_full_disk_gives_one_message(directory):
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [*MANIFESTCTL, "watch", "--dir", directory], stdout=full, stderr=subprocess.PIPE, timeout=60
        )
    assert (result.returncode, result.stderr) == (3, b"manifestctl: no space left on device\n")


def test_an_unreadable_file_is_refused_at_the_start_and_doubted_later(directory):
    # Root reads anything, unless it gives up the right to.
    program = [*(["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []), *MANIFESTCTL]
    put(directory, "web.yaml", pod())
    with Watcher("--dir", directory, program=program) as watcher:
        (directory / "web.yaml").chmod(0)
        line = watcher.expect(file="web.yaml")
        assert (line["certain"], line["pods"]) == (False, {"default/web": "web.yaml"})
        assert "permission denied" in line["message"]
    result = subprocess.run([*program, "watch", "--dir", directory], capture_output=True, text=True, timeout=60)
    assert result.returncode == 3
    assert "web.yaml: permission denied" in result.stderr


def test_the_unit_is_valid_and_hardened(tmp_path):
    if not shutil.which("systemd-analyze"):
        missing("needs systemd-analyze")
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text())
    verdict = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], capture_output=True, text=True)
    assert verdict.returncode == 0
    assert UNIT.name not in verdict.stderr
    rating = subprocess.run(["systemd-analyze", "security", "--offline=yes", unit], capture_output=True, text=True)
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", rating.stdout)[1]) < 4


def test_a_signal_ends_it_cleanly_while_its_reader_is_stalled(directory):
    log = directory.parent / "alerts"
    for number in range(30):
        put(directory, f"{number}.yaml", "[")
    reading, writing = os.pipe()
    # The first line is longer than this, so the watch blocks in writing it.
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
    command = [*MANIFESTCTL, "watch", "--dir", directory, "-o", "json", "--exec", f"cat >> {log}"]
    with open(reading), open(writing, "w") as stalled, subprocess.Popen(command, stdout=stalled) as process:
        wait_until(log.exists)
        process.terminate()
        assert process.wait(60) == 0
    assert json.loads(log.read_text().splitlines()[-1])["change"] == "stopped"
