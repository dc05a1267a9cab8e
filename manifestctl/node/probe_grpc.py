"""Runs a `grpc` probe. It does without grpcio, which cannot use TLS without checking the certificate."""

from urllib.parse import unquote, urlsplit

from manifestctl.findings import Json
from manifestctl.node.probe_connection import Deadline, connect
from manifestctl.node.probe_http import exchange_http2

CHECK = "/grpc.health.v1.Health/Check"
SERVING = 1
# A message follows one byte that says if it is compressed and four that give its length.
PREFIX_BYTES = 5


def probe_grpc(action: Json, where: str, deadline: Deadline) -> tuple[bool, str]:
    """Returns whether the probe passes, and why. Raises OSError or ValueError where there is no whole answer."""
    from manifestctl.node.messages import DecodeError, message

    query = message("HealthQuery")(service=action.get("service", "")).SerializeToString()
    body = len(query).to_bytes(PREFIX_BYTES, "big") + query
    headers = [(b"host", where.encode()), (b"content-type", b"application/grpc"), (b"te", b"trailers")]
    target, is_tls = urlsplit(f"//{where}"), action.get("mode") == "TLS"
    with connect(target.hostname or "", target.port or 0, deadline, "h2" if is_tls else "") as connection:
        answer = exchange_http2(connection, "POST", "https" if is_tls else "http", CHECK, headers, body)
    if answer.headers.get(b"grpc-status") != b"0":
        reason = unquote(answer.headers.get(b"grpc-message", b"")) or "it gives no gRPC health status"
        return False, f"{where}: {reason}"
    try:
        status = message("HealthAnswer").FromString(answer.body[PREFIX_BYTES:]).status
    except DecodeError:
        return False, f"{where}: its answer cannot be read"
    return status == SERVING, f"{where} is {'' if status == SERVING else 'not '}serving"
