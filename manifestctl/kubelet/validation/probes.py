"""Checks probes and lifecycle hooks."""

from manifestctl.findings import FieldPath, Json
from manifestctl.kubelet.validation.checks import at_least, choice, each, forbidden, one_of, struct, text
from manifestctl.kubelet.validation.formats import ALPHANUMERIC, PORT, PORT_NAME
from manifestctl.kubelet.validation.operating_systems import stop_signal
from manifestctl.kubelet.validation.review import Check, Review


def _port(port: int | str, field: FieldPath, review: Review) -> None:
    if isinstance(port, int):
        PORT(port, field, review)
    elif port.isdecimal() and len(port) < 6:
        review.invalid(field, "is in quotes, which makes it a port's name", f"write {port}, without quotes")
    else:
        PORT_NAME(port, field, review)


def _sleep(sleep: Json, field: FieldPath, review: Review) -> None:
    least, most = int(not review.release.has("zero-sleep")), review.spec["terminationGracePeriodSeconds"]
    if not least <= (seconds := sleep.get("seconds", 0)) <= most:
        wanted = f"from {least} to the pod's terminationGracePeriodSeconds, {most}"
        review.invalid((*field, "seconds"), f"must be {wanted}, not {seconds}")


def _single_success(count: int, field: FieldPath, review: Review) -> None:
    if count != 1:
        review.invalid(field, "must be 1: only a readinessProbe can count successes", "remove successThreshold")


HEADER_NAME = text(lambda name: not name.strip(ALPHANUMERIC + "-"), "letters, digits and '-'", lambda name: name[:-1])
ACTIONS = {
    "exec": struct(required="command"),
    "httpGet": struct(
        required="port",
        port=_port,
        scheme=one_of("HTTP", "HTTPS"),
        protocol=one_of("HTTP1", "HTTP2"),
        httpHeaders=each(struct(required="name", name=HEADER_NAME)),
    ),
    "tcpSocket": struct(required="port", port=_port),
}


def _probe(successes: Check, grace_period: Check) -> Check:
    return struct(
        choice([*ACTIONS, "grpc"]),
        required="",
        **ACTIONS,
        grpc=struct(required="port", port=PORT, mode=one_of("Plaintext", "TLS")),
        initialDelaySeconds=at_least(0),
        timeoutSeconds=at_least(0),
        periodSeconds=at_least(0),
        failureThreshold=at_least(0),
        successThreshold=successes,
        terminationGracePeriodSeconds=grace_period,
    )


HOOK = struct(choice([*ACTIONS, "sleep"]), required="", **ACTIONS, sleep=_sleep)
FATAL_PROBE = _probe(_single_success, at_least(1))
HOOKS_AND_PROBES = {
    "lifecycle": struct(postStart=HOOK, preStop=HOOK, stopSignal=stop_signal),
    "startupProbe": FATAL_PROBE,
    "livenessProbe": FATAL_PROBE,
    "readinessProbe": _probe(at_least(0), forbidden("here: a readinessProbe never stops the container")),
}
