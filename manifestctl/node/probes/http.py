"""Sends the request that the kubelet sends for an `httpGet` or `grpc` probe, and judges the answer as it does."""

import re
from typing import NamedTuple
from urllib.parse import SplitResult, quote, unquote, unquote_to_bytes, urljoin, urlsplit

import h11

from manifestctl.findings import Json
from manifestctl.node.probes.connection import Deadline, ProbeConnection, connect

Headers = list[tuple[bytes, bytes]]

REDIRECTS = (301, 302, 303, 307, 308)
MOST_REQUESTS = 10
# The kubelet reads this much of the body, and no more.
BODY_BYTES = 10 << 10
HEADER_BYTES = 10 << 20
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
# Go writes these itself, or not at all.
OWN_HEADERS = ("host", "user-agent", "content-length", "transfer-encoding", "trailer")
PLAIN_IN_PATH = "/$&+,:;=@"
ESCAPED_PATH = re.compile(r"[\w.~/$&+,:;=@!'()*\[\]%-]*", re.ASCII)
CHECK = "/grpc.health.v1.Health/Check"
SERVING = 1
# A message follows one byte that says if it is compressed and four that give its length.
PREFIX_BYTES = 5


class HttpAnswer(NamedTuple):
    status: int
    headers: dict[bytes, bytes]
    body: bytes


class ProbeAnswer(NamedTuple):
    passed: bool
    detail: str
    status: int | None = None


def probe_http(action: Json, where: str, deadline: Deadline) -> ProbeAnswer:
    """Returns whether the probe passes, and why. Raises OSError or ValueError where there is no whole answer."""
    url = f"{action.get('scheme', 'HTTP').lower()}://{where}{_target(action.get('path', ''))}"
    given = [(header["name"].lower(), header.get("value", "")) for header in action.get("httpHeaders", ())]
    for _ in range(MOST_REQUESTS):
        answer = _get(urlsplit(url), given, action.get("protocol") == "HTTP2", deadline)
        location = quote(answer.headers.get(b"location", b""), safe=f"{PLAIN_IN_PATH}!'()*[]%?#")
        following = urljoin(url, location)
        # A redirect to another host is not followed, and passes.
        if answer.status not in REDIRECTS or not location or urlsplit(following).hostname != urlsplit(url).hostname:
            return ProbeAnswer(200 <= answer.status < 400, f"{url} answers {answer.status}", answer.status)
        if urlsplit(location).scheme:
            given = [(name, value) for name, value in given if name != "host"]
        url = following
    return ProbeAnswer(False, f"{url} redirects without end")


def _target(written: str) -> str:
    """Escapes a probe's `path` as Go does. A path that is no URL is escaped whole, its question mark too."""
    if re.search(r"[\x00-\x1f\x7f]|^[^?#]*%(?![0-9a-fA-F]{2})", written):
        return "/" + quote(written.removeprefix("/"), safe=PLAIN_IN_PATH)
    parts = urlsplit(written.replace(" ", "%20"))
    path = parts.path
    if " " in written.partition("?")[0] or not ESCAPED_PATH.fullmatch(path):
        path = quote(unquote_to_bytes(path), safe=PLAIN_IN_PATH)
    return "/" + path.removeprefix("/") + "".join(written.partition("#")[0].partition("?")[1:])


def _headers(given: list[tuple[str, str]], netloc: str) -> Headers:
    """Repeats a header that is given twice. An empty Accept or User-Agent removes it; any other is sent empty."""
    for name, value in given:
        if CONTROL_CHARACTER.search(value):
            raise ValueError(f"the header {name} has a control character")
    first = dict(reversed(given))
    headers = [("host", (first.get("host") or netloc).encode("idna").decode())]
    if agent := first.get("user-agent", "kube-probe/manifestctl"):
        headers.append(("user-agent", agent))
    if "accept" not in first:
        headers.append(("accept", "*/*"))
    dropped = OWN_HEADERS if first.get("accept") else (*OWN_HEADERS, "accept")
    headers += [(name, value) for name, value in given if name not in dropped]
    return [(name.encode(), value.strip(" \t").encode()) for name, value in headers]


def _get(url: SplitResult, given: list[tuple[str, str]], is_http2: bool, deadline: Deadline) -> HttpAnswer:
    if url.scheme not in ("http", "https"):
        raise ValueError(f"it redirects to the scheme {url.scheme}")
    is_tls = url.scheme == "https"
    target = f"{url.path or '/'}?{url.query}".removesuffix("?")
    headers = _headers(given, url.netloc)
    port = url.port or (443 if is_tls else 80)
    with connect(url.hostname or "", port, deadline, "http/1.1" if is_tls else "") as connection:
        if is_http2 and not is_tls:
            return _exchange_http2(connection, "GET", "http", target, headers)
        return _exchange_http1(connection, target, headers)


def _exchange_http1(connection: ProbeConnection, target: str, headers: Headers) -> HttpAnswer:
    # The request is written by hand because Go sends a query unchecked, which h11 would refuse to do.
    lines = [f"GET {target} HTTP/1.1".encode(), *(b": ".join(header) for header in headers), b"connection: close"]
    connection.send(b"\r\n".join(lines) + b"\r\n\r\n")
    parser = h11.Connection(h11.CLIENT, HEADER_BYTES)
    parser.send(h11.Request(method="GET", target="/", headers=headers[:1]))
    answer = HttpAnswer(0, {}, b"")
    while len(answer.body) < BODY_BYTES:
        try:
            event = parser.next_event()
        except h11.RemoteProtocolError:
            raise ValueError("the answer is cut short, or is not HTTP") from None
        if event is h11.NEED_DATA:
            parser.receive_data(connection.receive())
        elif isinstance(event, h11.Response):
            answer = HttpAnswer(event.status_code, dict(reversed(event.headers)), b"")
        elif isinstance(event, h11.Data):
            answer = answer._replace(body=answer.body + event.data)
        elif not isinstance(event, h11.InformationalResponse):
            break
    return answer


def _exchange_http2(
    connection: ProbeConnection, method: str, scheme: str, target: str, headers: Headers, body: bytes = b""
) -> HttpAnswer:
    """Makes one request over HTTP/2. The first of `headers` is the host. Trailers join the answer's headers."""
    import h2.connection
    import h2.events
    import h2.exceptions

    (_, host), *others = headers
    start = [(b":method", method.encode()), (b":scheme", scheme.encode()), (b":path", target.encode())]
    session, content = h2.connection.H2Connection(), b""
    fields: dict[bytes, bytes] = {}
    try:
        session.initiate_connection()
        session.send_headers(1, [*start, (b":authority", host), *others], end_stream=not body)
        if body:
            session.send_data(1, body, end_stream=True)
        while True:
            connection.send(session.data_to_send())
            if not (data := connection.receive()):
                raise ValueError("the answer is cut short, or is not HTTP/2")
            for event in session.receive_data(data):
                if isinstance(event, h2.events.ResponseReceived | h2.events.TrailersReceived):
                    fields.update(event.headers or ())
                elif isinstance(event, h2.events.DataReceived):
                    content += event.data or b""
                elif isinstance(event, h2.events.StreamReset):
                    raise ValueError("the server has reset the request")
                if isinstance(event, h2.events.StreamEnded) or len(content) >= BODY_BYTES:
                    return HttpAnswer(int(fields.get(b":status", 0)), fields, content)
    except h2.exceptions.H2Error:
        raise ValueError("the answer is not HTTP/2") from None


def probe_grpc(action: Json, where: str, deadline: Deadline) -> ProbeAnswer:
    """Does the same without grpcio, which cannot use TLS without checking the certificate."""
    from manifestctl.node.messages import DecodeError, message

    query = message("HealthQuery")(service=action.get("service", "")).SerializeToString()
    body = len(query).to_bytes(PREFIX_BYTES, "big") + query
    headers = [(b"host", where.encode()), (b"content-type", b"application/grpc"), (b"te", b"trailers")]
    target, is_tls = urlsplit(f"//{where}"), action.get("mode") == "TLS"
    with connect(target.hostname or "", target.port or 0, deadline, "h2" if is_tls else "") as connection:
        answer = _exchange_http2(connection, "POST", "https" if is_tls else "http", CHECK, headers, body)
    if answer.headers.get(b"grpc-status") != b"0":
        reason = unquote(answer.headers.get(b"grpc-message", b"")) or "it gives no gRPC health status"
        return ProbeAnswer(False, f"{where}: {reason}")
    try:
        status = message("HealthAnswer").FromString(answer.body[PREFIX_BYTES:]).status
    except DecodeError:
        return ProbeAnswer(False, f"{where}: its answer cannot be read")
    return ProbeAnswer(status == SERVING, f"{where} is {'' if status == SERVING else 'not '}serving")
