"""No command shows a secret, in any format, and what is no secret stays readable."""

import base64
import json
import random
import re
import shutil
import string
import subprocess
import sys

import pytest
import yaml
from click.testing import CliRunner

from manifestctl import validate_content
from manifestctl.cli.boundary import run
from manifestctl.cli.main import dispatch
from manifestctl.store.outcomes import Outcome
from manifestctl.store.revisions import History
from manifestctl.store.state import Store
from tests.commands.watch.watcher import Watcher
from tests.rules.certificates.pki import issue, kubeconfig
from tests.support import CASES, OTHER_PYTHON, manifestctl, pod, wait_until

FORMATS = ("text", "json", "sarif", "junit", "github", "markdown")
SECRET = "wJalr9XUtnFEMI7K7MDENG"
WEB = pod().partition("    command:")[0] + (
    f"    args:\n    - --v=1\n    - --password={SECRET}\n"
    f"    env:\n    - name: AWS_SECRET_ACCESS_KEY\n      value: {SECRET}\n"
)


@pytest.fixture
def said(monkeypatch):
    """Returns all that a command prints. It runs in this process, since the property needs hundreds of runs."""

    def say(*arguments):
        if OTHER_PYTHON:
            result = manifestctl(*arguments)
            return result.stdout + result.stderr
        monkeypatch.setattr(sys, "argv", ["manifestctl", *map(str, arguments)])
        with CliRunner().isolation() as streams:
            run(dispatch)
            sys.stderr.flush()
            text = "".join(stream.getvalue().decode() for stream in streams[:2] if stream)
        assert "unexpected" not in text, text
        return text

    return say


class Planter:
    """Makes secrets of several shapes, and pods that hold them."""

    def __init__(self, seed, **metadata):
        self.random, self.cores, self.metadata = random.Random(seed), [], metadata

    def secret(self):
        letters = self.random.choice([string.ascii_lowercase, string.ascii_letters + string.digits, "0123456789abcdef"])
        self.cores.append(core := "".join(self.random.choices(letters, k=self.random.choice([9, 14, 32, 90]))))
        return self.random.choice(["{}", "{}", "{}==", "a/{}+b", "p!{}", "{}.x_y"]).format(core)

    def pod(self):
        secret, some = self.secret, lambda items: self.random.sample(items, 3)
        flags = [
            *([f"--{name}={secret()}"] for name in ("password", "oidc-client-secret", "innocent")),
            ["--token", secret()],
            [f"--etcd-servers=https://me:{secret()}@192.0.2.1:2379"],
            [f"--hook=https://example.org/hooks/{secret()}?k={secret()}"],
            ["--request-timeout=$(PLAIN)"],
        ]
        script = [
            f"export DB_PASS={secret()}",
            f'curl -H "Authorization: Bearer {secret()}" http://localhost',
            f"mysql -p{secret()}",
            f"echo {secret()} | login",
            f"run --key \\\n  '{secret()}'",
        ]
        probe = {"port": 80, "path": f"/healthz?k={secret()}", "httpHeaders": [{"name": "X-A", "value": secret()}]}
        main = {
            "name": self.metadata.get("name", "main"),
            "image": "registry.k8s.io/kube-apiserver:v1.34.0",
            "command": ["kube-apiserver", "--v=1", *(word for flag in some(flags) for word in flag)],
            "env": [{"name": name, "value": secret()} for name in ("AWS_SECRET_ACCESS_KEY", "PLAIN")],
            "livenessProbe": {"httpGet": probe},
        }
        side = {
            "name": "side",
            "image": "a:1",
            "command": ["sh", "-c", self.random.choice(["\n", "; "]).join(some(script))],
        }
        metadata = {"name": "web", "annotations": {"a/config": json.dumps({"k": secret()}), "note": secret()}}
        return {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": metadata | self.metadata,
            "spec": {"containers": [main, side]},
        }

    def text(self):
        value, form = self.pod(), self.random.randrange(5)
        if form == 0:
            return json.dumps(value, indent=self.random.choice([None, 2]))
        return yaml.dump(value, default_flow_style=None if form == 1 else False, sort_keys=form == 2)

    def damaged(self, text):
        """Makes a slip on a line with a secret, or on the one before it."""
        lines = text.splitlines()
        at = self.random.choice([at for at, line in enumerate(lines) if any(core in line for core in self.cores)])
        at = max(at - self.random.choice([0, 0, 1]), 0)
        slips = [("^", " "), ("^", "\t"), ("^  ", ""), (": ", ":"), (": ", " "), ("$", ":"), ("$", '"'), ("=", " ")]
        slips += [("=", ": "), ("- ", ""), ("value", "valeu"), ("--", "\u2013"), ("^", "# "), (": ", ": [")]
        changed = [re.sub(old, new, lines[at], count=1) for old, new in slips]
        lines[at] = self.random.choice([line for line in (*changed, f"{lines[at]}\n{lines[at]}") if line != lines[at]])
        return "\n".join(lines) + "\n"

    def leaks(self, text):
        return [line for line in text.splitlines() if any(core[:8] in line or core[-8:] in line for core in self.cores)]


@pytest.mark.parametrize("seed", range(6))
def test_no_command_shows_a_planted_secret(seed, directory, tmp_path, said, monkeypatch):
    planter, file, new = Planter(seed), directory / "web.yaml", tmp_path / "new.yaml"
    where = ("--dir", directory)
    monkeypatch.setenv("KUBE_EDITOR", f"cp {new}")
    file.write_text(planter.text())
    told = said("snapshot", *where)
    for output in ("text", "json"):
        write = (*where, "--yes", "--force", "-o", output)
        told += said("set", "web", "--container", "main", "--flag", "v=2", "--env", f"B={planter.secret()}", *write)
        told += said("set", "web", "--unset-flag", f"password={planter.secret()}", *write)
        for text in (planter.text(), planter.damaged(planter.text())):
            new.write_text(text)
            told += said("edit", "web.yaml", *where, "--dry-run", "-o", output)
            told += said("apply", "-f", new, "--name", "web.yaml", *write)
        for command in ("rollback", "disable", "enable", "restart"):
            told += said(command, "web", *write)
        (directory / "web.yaml.bak").write_text(planter.text())
        told += said("tidy", *write)
        file.write_text(planter.damaged(planter.text()))
        for command in (["diff", "web.yaml"], ["history", "web.yaml"], ["status"], ["doctor"], ["snapshot"]):
            told += said(*command, *where, "-o", output)
        told += said("remove", "web.yaml", *write) + said("purge", "--keep=5", "--dry-run", *where, "-o", output)
        file.write_text(planter.text())
    assert "<hidden" in told or OTHER_PYTHON
    assert planter.leaks(told) == []


@pytest.mark.parametrize("output", ["text", "json"])
def test_neither_watch_nor_export_shows_a_planted_secret(output, directory, tmp_path, said):
    planter = Planter(output, name="kube-apiserver", namespace="kube-system")
    new, told = tmp_path / "new", ""
    shutil.copy(CASES / "kubeadm/1.34/kube-apiserver.yaml", directory)
    said("snapshot", "--dir", directory)
    with Watcher("--dir", directory, output=output) as watcher:
        for number in range(8):
            text, count = planter.damaged(planter.text()) if number % 2 else planter.text(), len(watcher.lines)
            new.write_text(text)
            new.rename(directory / "kube-apiserver.yaml")
            wait_until(lambda: len(watcher.lines) > count)  # noqa: B023
            told += said("export-patches", "--dir", directory, "-o", output)
    assert ("<hidden" in told, "<hidden" in str(watcher.lines)) == (True, True)
    assert planter.leaks("\n".join([told, *map(str, watcher.lines)])) == []


@pytest.mark.parametrize("seed", range(3))
def test_no_report_shows_a_planted_secret(seed, directory, tmp_path, said, monkeypatch):
    planter = Planter(seed)
    monkeypatch.chdir(directory)

    def plant():
        for number in range(12):
            text = planter.damaged(planter.text()) if number % 4 else planter.text()
            (directory / f"{number}.yaml").write_text(text.replace("web", f"web{number}"))
        encoded = {"path": "/etc/kubernetes/manifests/a.yaml", "encoding": "b64"}
        files = [encoded | {"content": base64.b64encode(planter.text().encode()).decode()}]
        files.append({"path": "/etc/kubernetes/manifests/b.yaml", "content": planter.text()})
        (directory / "user-data").write_text("#cloud-config\n" + yaml.dump({"write_files": files}))

    plant()
    git = "git init -q && git add . && git -c user.name=a -c user.email=a@example.org commit -qm a"
    subprocess.run(git, shell=True, check=True)
    plant()
    reports = [f"--report={output}={tmp_path / output}" for output in FORMATS]
    for options in ([directory], ["--discover", "--base", "HEAD"]):
        told = said("validate", *options, *reports) + "".join((tmp_path / output).read_text() for output in FORMATS)
        assert "error[" in told
        assert planter.leaks(told) == []
    assert planter.leaks(str([validate_content(path.read_text()) for path in directory.glob("*.yaml")])) == []


def test_a_diff_hides_only_the_values_and_shows_that_one_changed(directory, said):
    (directory / "web.yaml").write_text(WEB)
    told = said("set", "web", "--flag", "v=2", "--env", "AWS_SECRET_ACCESS_KEY=other", "--dir", directory, "--yes")
    assert "+    - --v=2\n     - --password=<hidden 1>\n" in told
    assert "-      value: <hidden 1>\n+      value: <hidden 2>\n" in told


@pytest.mark.parametrize(
    ("line", "shown", "carets"),
    [
        (f"env: [{{name: A, value: {SECRET}, nmae: B}}]", "env: [{name: A, value: <hidden>, nmae: B}]", "nmae"),
        ("env: [{name: PIN, value: 123456789012}]", "env: [{name: PIN, value: <hidden>}]", "<hidden>"),
        (f"args: [\u2013token={SECRET}]", "args: [\u2013token=<hidden>]", "\u2013token=<hidden>"),
    ],
)
def test_the_carets_stay_under_their_words(line, shown, carets, tmp_path, said):
    (tmp_path / "web.yaml").write_text(f"{pod()}    {line}\n")
    _, source, marks, *_ = said("validate", tmp_path / "web.yaml").splitlines()
    assert (source.partition("|")[2].strip(), source[marks.index("^") : len(marks)]) == (shown, carets)


@pytest.mark.parametrize(
    "path", sorted(CASES.glob("kubeadm/*/*.yaml")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_stock_manifest_is_shown_whole(path, directory, tmp_path, said):
    told = said("apply", "-f", path, "--dir", directory, "--dry-run")
    assert "".join(f"+{line}\n" for line in path.read_text().splitlines()) in told
    slips = [
        ("=true", "=ture"),
        ("image:", "imgae:"),
        ("=https", " https"),
        ("    path:", "    paht:"),
        ("- --", "- -"),
    ]
    for old, new in slips:
        (tmp_path / "slip.yaml").write_text(path.read_text().replace(old, new))
        told += said("validate", tmp_path / "slip.yaml")
    assert "error[" in told
    assert [line for line in told.splitlines() if "<hidden" in line] == []


def test_show_secrets_opens_text_and_json_only(directory, tmp_path):
    (directory / "web.yaml").write_text(WEB.replace("--password", "\u2013password") + f"    args: [{SECRET}: a]\n")
    reports = [f"--report={output}={tmp_path / output}" for output in FORMATS]
    shown = {output: manifestctl("validate", directory, "--show-secrets", "-o", output, *reports) for output in FORMATS}
    assert [output for output, result in shown.items() if SECRET in result.stdout] == ["text", "json"]
    assert [output for output in FORMATS if SECRET in (tmp_path / output).read_text()] == []
    assert SECRET not in manifestctl("validate", directory, env={"MANIFESTCTL_SHOW_SECRETS": "1"}).stdout
    (directory / "web.yaml").write_text(WEB)
    assert (
        SECRET in manifestctl("set", "web", "--flag", "v=2", "--dir", directory, "--dry-run", "--show-secrets").stdout
    )


def test_show_secrets_opens_no_alert(directory, tmp_path):
    alerts = tmp_path / "alerts"
    (directory / "web.yaml").write_text(WEB.replace(SECRET, "old"))
    with Watcher("--dir", directory, "--show-secrets", "--exec", f"cat >>{alerts}") as watcher:
        (tmp_path / "new").write_text(WEB)
        (tmp_path / "new").rename(directory / "web.yaml")
        wait_until(lambda: SECRET in str(watcher.lines) and alerts.exists() and "--password" in alerts.read_text())
    assert SECRET not in alerts.read_text()


def test_the_python_api_hides_secrets_unless_asked():
    content = f"{pod()}    env: [{{name: PIN, value: 123456789012}}]\n"
    assert validate_content(content).findings[0].fix == 'write "<hidden>"'
    assert validate_content(content, show_secrets=True).findings[0].fix == 'write "123456789012"'


def test_a_patch_is_shown_without_its_secret_and_written_with_it(directory, tmp_path, said):
    (directory / "etcd.yaml").write_text((CASES / "kubeadm/1.34/etcd.yaml").read_text())
    changes = ("--flag", f"initial-cluster-token={SECRET}", "--env", f"A={SECRET}x", "--flag", "max-wals=7")
    said("set", "etcd", *changes, "--dir", directory, "--yes", "--force")
    for output in ("text", "json"):
        told = said("export-patches", "--dir", directory, "-o", output)
        assert (SECRET in told, "value: --max-wals=7" in told, "for kubeadm's --patches option." in told) == (
            False,
            True,
            True,
        )
    said("export-patches", "--dir", directory, "--to", tmp_path / "patches")
    assert [SECRET in path.read_text() for path in (tmp_path / "patches").iterdir()] == [True, True]


def test_a_stored_crash_does_not_show_the_secret_that_it_quotes(directory, said):
    (directory / "web.yaml").write_text(WEB.replace(SECRET, "sesame", 1))
    said("snapshot", "--dir", directory)
    history = History(Store(str(directory)), "web.yaml")
    history.close(history.latest(), Outcome.FAILED, f"exited with code 2: bad login sesame for key {SECRET[:15]}")
    (directory / "web.yaml").write_text(pod())
    for output in ("text", "json"):
        told = said("history", "web", "--dir", directory, "-o", output)
        assert "exited with code 2: bad login <hidden> for key <hidden>" in told


def test_a_kubelets_log_does_not_show_the_container_that_it_quotes(tmp_path, said):
    container = f"&Container{{Name:a,Command:[a --x={SECRET}],Args:[],"
    container += f"Env:[]EnvVar{{EnvVar{{Name:A,Value:{SECRET},ValueFrom:nil,}}"
    error = f"/etc/kubernetes/manifests/a.yaml: couldn't parse as pod({container}), please check config file"
    line = f'E0101 00:00:00.000000 1 file.go:187] "Could not process manifest file" err="{error}" path="/a.yaml"\n'
    (tmp_path / "log").write_text(line)
    for output in ("text", "json"):
        told = said("doctor", "--log", tmp_path / "log", "-o", output)
        assert ("Command:[a --x=" in told, SECRET[:6] in told) == (True, False)


def test_no_log_of_a_crashing_pod_shows_its_secret(node):
    def manifest(command):
        return pod(command=command) + f"    env: [{{name: TOKEN, value: {SECRET}}}]\n"

    node.put("web.yaml", manifest("echo login $TOKEN; sleep 1000"))
    wait_until(lambda: "login" in node.manifestctl("logs", "web").stdout)
    assert SECRET in node.manifestctl("logs", "web", "--show-secrets").stdout
    (node.folder / "new.yaml").write_text(manifest("echo login $TOKEN; exit 1; true"))
    commands = [["logs", "web"], ["apply", "-f", node.folder / "new.yaml", "-y", "--no-rollback"], ["status"]]
    for command in (*commands, ["status", "-o", "json"], ["history", "web"], ["doctor"]):
        result = node.manifestctl(*command)
        assert ("login <hidden>" in result.stdout, SECRET in result.stdout + result.stderr) == (True, False), result


def host_diff(said, directory, before, after):
    """Returns the changed lines of the diff of a file that a pod mounts."""
    file, source = directory.parent / "mounted", directory.parent / "source"
    mount = "    volumeMounts: [{name: a, mountPath: /a}]\n"
    mount += f"  volumes: [{{name: a, hostPath: {{path: {file}, type: File}}}}]\n"
    (directory / "web.yaml").write_text(pod() + mount)
    file.write_bytes(before)
    source.write_bytes(after)
    told = said("apply", "--put", f"{file}={source}", "--dir", directory, "--dry-run", "--force")
    return [line for line in told.splitlines() if re.match(r"[-+](?![-+])", line)]


HAPROXY = """\
# The control plane's load balancer
defaults
  mode tcp
  timeout connect 5s
frontend apiserver
  bind *:8443
  stats auth admin:sesame
  default_backend control-plane
backend control-plane
  option httpchk GET /healthz
  balance roundrobin
  server cp1 192.0.2.1:6443 check inter 2000 verify none
  server cp2 cp2.example.org:6443 check
  http-request set-header X-Client sesame
userlist ops
  user ops insecure-password sesame
  # user old insecure-password sesame
"""
NGINX = """\
worker_processes auto;
stream {
  upstream kube_apiserver {
    least_conn;
    server 192.0.2.1:6443 max_fails=3;
  }
  server {
    listen 127.0.0.1:6443;
    proxy_pass kube_apiserver;
    proxy_timeout 10m;
    ssl_certificate_key /etc/nginx/a.key;
    proxy_set_header Authorization "sesame";
  }
}
"""
KEEPALIVED = """\
vrrp_instance VI_1 {
  state MASTER
  interface eth0
  virtual_router_id 51
  authentication {
    auth_type PASS
    auth_pass sesame
  }
  virtual_ipaddress {
    192.0.2.100/24
  }
}
"""
INI = "[Global]\nport = 8443\ntimeout=30s\npassword = sesame\n"


@pytest.mark.parametrize("text", [HAPROXY, NGINX, KEEPALIVED, INI], ids=["haproxy", "nginx", "keepalived", "ini"])
def test_a_config_shows_all_but_its_passwords(text, directory, said):
    shown = [re.sub(r"<hidden \d+>", "sesame", line) for line in host_diff(said, directory, b"", text.encode())]
    assert shown == [f"+{line}" for line in text.replace("admin:", "").splitlines()]
    for secret in ("sesame", "1111"):
        assert secret not in str(host_diff(said, directory, b"", text.replace("sesame", secret).encode()))


@pytest.mark.parametrize(
    "text",
    ["sesame", "123456", "abcdef.0123456789abcdef", "sesame==", "open sesame now", 'sesame,a,1,"b c"', "me:sesame"],
)
def test_a_file_that_is_only_a_secret_stays_hidden(text, directory, said):
    assert host_diff(said, directory, b"old\n", f"{text}\n".encode()) == ["-<hidden 1>", "+<hidden 2>"]


def test_a_certificate_is_shown_in_words_also_in_a_kubeconfig(directory, said):
    ca, other = issue("old-ca", is_ca=True), issue("new-ca", is_ca=True)
    old, new = issue("one", ca, ["a.example"]), issue("two", other, ["a.example", "192.0.2.7"], days=(-2, 30))
    for before, after in ((old.crt, new.crt), [kubeconfig(ca, user).encode() for user in (old, new)]):
        lines = [" ".join(line.split()) for line in host_diff(said, directory, before, after)]
        assert {"- subject: CN=one", "+ subject: CN=two", "+ issuer: CN=new-ca"} <= set(lines)
        assert "+ names: a.example, 192.0.2.7" in lines
        assert {"+ valid from", "+ valid until", "+ public key"} <= {line.partition(":")[0] for line in lines}
        assert max(map(len, lines)) < 60
