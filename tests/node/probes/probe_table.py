"""Probes, the servers that answer them, and what a kubelet makes of each. As a program, it runs the servers."""

import json
import socket
import sys
import threading
import time
from contextlib import suppress

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
HINTS = b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"


def sized(length):
    return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % length


def status(code, location=""):
    return f"HTTP/1.1 {code} X\r\nLocation: {location}\r\nContent-Length: 0\r\n\r\n".encode()


def case(passes, *answers, trickle=b"", pause=0, path="/", headers=()):
    """The server gives `answers` to successive redirects, each after `pause`, and then sends `trickle` for ever."""
    action = {"path": path, "httpHeaders": [{"name": name, "value": value} for name, value in headers]}
    seconds = 1 if (trickle or pause) and not passes else 30
    return {"passes": passes, "answers": answers or [OK], "trickle": trickle, "pause": pause} | {
        "probe": {"httpGet": action, "timeoutSeconds": seconds}
    }


def hops(count):
    return [*(status(302, f"/hop{number + 1}") for number in range(count)), OK]


HTTP = {
    "plain": case(True),
    "status-399": case(True, status(399)),
    "status-400": case(False, status(400)),
    "early-hints": case(True, HINTS * 3 + OK),
    "hints-then-error": case(False, HINTS + status(500)),
    "continue": case(True, b"HTTP/1.1 100 Continue\r\n\r\n" + OK),
    "switching": case(False, b"HTTP/1.1 101 Switching Protocols\r\n\r\n" + OK),
    "many-headers": case(True, b"HTTP/1.1 200 OK\r\n" + b"X-A: b\r\n" * 300 + b"\r\n"),
    "bare-newlines": case(True, b"HTTP/1.0 200\n\nok"),
    "not-http": case(False, b"ok\n"),
    "slow-headers": case(False, b"HTTP/1.1 200 OK\r\nX-Slow: ", trickle=b"x"),
    "slow-body": case(False, sized(5000), trickle=b"x"),
    "slow-chunks": case(False, CHUNKED, trickle=b"1\r\nx\r\n"),
    "slow-redirects": case(False, *hops(3), pause=0.4),
    "short-body": case(False, sized(50) + b"ok"),
    "endless-long-body": case(True, sized(10**9) + b"x" * 11000, trickle=b"x"),
    "nine-redirects": case(True, *hops(9)),
    "ten-redirects": case(False, *hops(10)),
    "redirect-away": case(True, status(302, "//away.invalid/")),
    "header-not-latin-1": case(True, headers=[("X-Name", "узел ✓ é")]),
    "headers-repeated": case(True, headers=[("X-A", "1"), ("x-a", " 2 "), ("Accept", "a/b"), ("Accept", "c/d")]),
    "headers-empty": case(True, headers=[("Accept", ""), ("User-Agent", ""), ("Host", ""), ("X-Empty", "")]),
    "headers-of-go": case(
        True,
        headers=[
            ("Host", "bü.test:1"),
            ("Host", "b"),
            ("User-Agent", "a"),
            ("User-Agent", "b"),
            ("Content-Length", "9"),
        ],
    ),
    "header-with-newline": case(False, headers=[("X-A", "1\r\nX-B: 2")]),
    "path-escaped": case(True, path="a b/é/%2F(c)?q=%zz&r=é#end"),
    "path-kept": case(True, path="/a%2Fb/[c];d?x=1"),
    "path-no-url": case(True, path="/100%?x=1"),
    "path-with-host": case(True, path="//other/healthz"),
}

VARIABLES = [
    {"name": "PLAIN", "value": "a"},
    {"name": "NESTED", "value": "$(PLAIN)"},
    {"name": "FIELD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
]
# Each command, and whether it passes.
EXEC = {
    "variable": (["test", "$(PLAIN)", "=", "a"], True),
    "value-from": (["test", "-z", "$(FIELD)"], True),
    "value-from-by-shell": (["sh", "-c", 'test -n "$FIELD"'], True),
    "nested": (["test", "$(NESTED)", "=", "$$(PLAIN)"], True),
    "undefined": (["test", "-z", "$(NONE)"], False),
    "too-slow": (["sleep", "600"], False),
    "no-program": (["/absent"], False),
}


def serve(name, listener, note):
    """Answers as the case `name` says until `listener` is shut down, and passes each first request to `note`."""
    with suppress(OSError):
        while True:
            threading.Thread(target=_answer, args=(name, listener.accept()[0], note), daemon=True).start()


def _answer(name, connection, note):
    with connection, connection.makefile("rb") as reader, suppress(OSError):
        lines = list(iter(lambda: reader.readline().rstrip(b"\r\n").decode("latin-1"), ""))
        hop = int(lines[0].split()[1].removeprefix("/hop")) if " /hop" in lines[0] else 0
        if not hop:
            note(name, lines)
        time.sleep(HTTP[name]["pause"])
        connection.sendall(HTTP[name]["answers"][hop])
        while HTTP[name]["trickle"]:
            time.sleep(0.2)
            connection.sendall(HTTP[name]["trickle"])


def _note_in_file(name, lines):
    with open(sys.argv[1], "a") as file:
        file.write(json.dumps([name, lines]) + "\n")


def port_of(name):
    return 8000 + list(HTTP).index(name)


if __name__ == "__main__":
    for name in HTTP:
        listener = socket.create_server(("::", port_of(name)), family=socket.AF_INET6, dualstack_ipv6=True)
        threading.Thread(target=serve, args=(name, listener, _note_in_file)).start()
