import codecs
import gzip
import io
import json
import lzma
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from manifestctl.commands.doctor.log import examine_blocks
from manifestctl.commands.doctor.symptoms import SYMPTOMS
from manifestctl.node.logs import logfile
from tests.commands.doctor import lines
from tests.commands.doctor.lines import at, findings, sync_loop
from tests.support import manifestctl

ENTRIES = [
    at(0, lines.USUAL),
    at(1, lines.REJECTED.replace("etcd", "caf\u00e9")),
    at(2, lines.NO_SELECTOR),
    at(3, lines.SOCKET_TAKEN),
    at(9, lines.NO_SELECTOR),
    at(10, lines.NOT_DELETED),
    at(11, sync_loop("ADD", "api")),
]
TEXT = "".join(ENTRIES)
EXPECTED = [
    ("api-server-too-old", "error", 3, 2),
    ("manifest-rejected", "warning", 2, 1),
    ("stale-kubelet-socket", "warning", 4, 1),
    ("stale-pod-kept", "note", 6, 1),
]


def each(form):
    return "".join(f"{form(entry.rstrip())}\n" for entry in ENTRIES).encode()


FORMS = {
    "klog": TEXT.encode(),
    "no last newline": TEXT.encode().rstrip(),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "utf-8 with a mark": codecs.BOM_UTF8 + TEXT.encode(),
    "pasted from a web page": TEXT.replace(" ", "\u00a0").encode(),
    "latin-1": TEXT.encode("latin-1"),
    "powershell": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    "zeros after a truncation": bytes(9000) + TEXT.encode(),
    "gzip": gzip.compress(TEXT.encode()),
    "gzip in parts": b"".join(gzip.compress(entry.encode()) for entry in ENTRIES),
    "gzipped utf-16": gzip.compress(TEXT.encode("utf-16")),
    "journalctl": each(lambda entry: f"Mar 12 00:00:00 cp1 kubelet[811]: {entry}"),
    "journalctl -o json": each(lambda entry: json.dumps({"__CURSOR": "s=1", "MESSAGE": entry, "_PID": "811"})),
    "docker": each(lambda entry: json.dumps({"log": f"{entry}\n", "stream": "stderr"}).replace("'", r"\u0027")),
}


def read(content):
    found = examine_blocks(logfile.LogFile(io.BytesIO(content), "log"), "log").diagnoses
    return [(one.finding.rule, one.finding.severity, one.finding.place.line, one.lines) for one in found]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_log_gives_the_same(form):
    assert read(FORMS[form]) == EXPECTED


@pytest.mark.parametrize("form", ["klog", "powershell", "gzip"])
@pytest.mark.parametrize("size", [301, 512, 777])
def test_it_does_not_matter_where_blocks_end(form, size, monkeypatch):
    monkeypatch.setattr(logfile, "BLOCK", size)
    assert read(FORMS[form]) == EXPECTED


@pytest.mark.parametrize(
    "wrap", [str, "Mar 12 00:00:00 cp1 kubelet[8]: {}".format, lambda x: json.dumps({"MESSAGE": x})]
)
def test_the_kubelets_own_json(wrap):
    pod = {"name": "web-cp1", "namespace": "shop"}
    refusal = {"msg": "Failed creating a mirror pod", "pod": pod, "err": 'namespaces "shop" not found'}
    entries = [{"ts": 1.7e12, **refusal}, {"ts": 1.7e12 + 5000, "msg": "SyncLoop ADD", "source": "api", "pods": [pod]}]
    log = [f"{wrap(json.dumps(entry))}\n" for entry in entries]
    (found,) = lines.diagnoses(log[0])
    assert found.finding.message.endswith('of web-cp1: namespaces "shop" not found')
    assert lines.verdicts(*log) == [("mirror-pod-refused", "note")]


def test_a_line_without_end_is_not_kept_whole():
    blocks = list(logfile.LogFile(io.BytesIO(b"x" * 9_000_000 + b"\n" + TEXT.encode()), "log"))
    assert max(map(len, blocks)) <= 2 * logfile.BLOCK
    assert len(examine_blocks(blocks, "log").diagnoses) == len(EXPECTED)


PIECES = [
    *(marker for symptom in SYMPTOMS for marker in symptom.pattern.markers),
    *(
        '{"msg":',
        '{"MESSAGE":',
        '"ts":',
        "1e999",
        "NaN",
        "[",
        "]",
        "}",
        ",",
        '"',
        "\\",
        "\n",
        "=<\n",
        "E1399 99:99:99 ",
    ),
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=20))
def test_no_jumble_of_signs_is_more_than_a_warning(pieces):
    assert {severity for _, severity, *_ in read(b"x" + "".join(pieces).encode())} <= {"warning", "note"}


def test_the_report_gives_evidence_cause_releases_and_fix_safely():
    result = manifestctl("doctor", "--log", "-", input=at(0, f"{lines.SOCKET_TAKEN} \x1b[2J") * 2)
    labels = [line.split(":")[0].strip() for line in result.stdout.splitlines()[1:7]]
    assert (result.returncode, labels) == (0, ["evidence", "repeats", "cause", "releases", "see", "fix"])
    assert "1.31.1" in result.stdout
    assert "\x1b" not in result.stdout


def test_exit_codes_follow_severity(tmp_path):
    (log := tmp_path / "log").write_text(TEXT)
    assert manifestctl("doctor", "--log", log).returncode == 1
    assert manifestctl("doctor", "--log", log, "--ignore", "api-server-too-old").returncode == 0
    assert manifestctl("doctor", "--log", log, "--ignore", "api-server-too-old", "--strict").returncode == 1


def test_a_gzip_that_is_cut_short_is_read_as_far_as_it_goes(tmp_path):
    (log := tmp_path / "log.gz").write_bytes(FORMS["gzip"][:-8])
    result = manifestctl("doctor", "--log", log, "-o", "json")
    assert len(findings(result)) == len(EXPECTED)
    assert "cut short" in json.loads(result.stdout)["notes"][0]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "no such file"),
        (lzma.compress(b"x"), "xzcat"),
        (b"LPKSHHRH", "journalctl --file"),
        (b"\x1f\x8bno", "cut"),
    ],
)
def test_what_cannot_be_read_is_not_called_healthy(content, said, tmp_path):
    if content:
        (tmp_path / "log").write_bytes(content)
    result = manifestctl("doctor", "--log", tmp_path / "log")
    assert (result.returncode, result.stdout, said in result.stderr) == (3, "", True)


def test_other_text_is_said_to_be_no_kubelet_log():
    assert "looks like a kubelet's" in manifestctl("doctor", "--log", "-", input="hello\n").stdout


def test_a_log_is_read_without_anything_posix_only():
    absent = ["fcntl", "pwd", "grp", "termios", "resource", "grpc"]
    script = f"import sys; sys.modules.update(dict.fromkeys({absent})); import manifestctl.__main__ as m; m.main()"
    result = subprocess.run(
        [sys.executable, "-c", script, "doctor", "--log", "-"], input=FORMS["powershell"], capture_output=True
    )
    assert (result.stderr, b"stale-kubelet-socket" in result.stdout) == (b"", True)
