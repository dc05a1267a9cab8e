"""Checks etcd's flags against each other."""

from collections.abc import Iterator

from manifestctl.components import forms
from manifestctl.components.etcd import flag_of_variable
from manifestctl.findings import Finding, quoted
from manifestctl.pod.mounts import Mounts
from manifestctl.rules.control_plane.combinations import HTTP2_CIPHERS, conflict, given, needs
from manifestctl.rules.control_plane.inspection import Inspection

LONGEST_ELECTION = 50000


def etcd_combinations(inspection: Inspection) -> Iterator[Finding]:
    if flag := given(inspection, "listen-client-urls"):
        yield from needs(inspection, flag, "advertise-client-urls")
    yield from _tls(inspection, "listen-client-urls", "")
    yield from _tls(inspection, "listen-peer-urls", "peer-")
    yield from _overlaps(inspection)
    yield from _timing(inspection)
    yield from _renamed(inspection)
    yield from _data_directory(inspection)
    yield from _http2_ciphers(inspection)
    ciphers = given(inspection, "cipher-suites")
    if ciphers and inspection.line.value("tls-min-version") == "TLS1.3":
        yield conflict(
            inspection, ciphers, "cipher suites cannot be chosen with only TLS 1.3", "remove --cipher-suites"
        )


def shadowed_variables(inspection: Inspection) -> Iterator[Finding]:
    line = inspection.line
    for index, entry in enumerate(line.container.get("env", ())):
        variable = entry.get("name", "")
        name = flag_of_variable(variable)
        if name and line.flag(name) and not inspection.config_flag and not line.launch.script:
            message = f"{variable} and --{name} set the same thing, which etcd does not allow"
            yield inspection.refused("conflicting-flags", message, (*line.field, "env", index, "name"), "remove one")


def new_cluster(inspection: Inspection) -> Iterator[Finding]:
    if (flag := inspection.line.flag("force-new-cluster")) and inspection.component.is_on(flag.name):
        yield Finding(
            "etcd-force-new-cluster",
            "warning",
            "--force-new-cluster acts at every start, not just the next",
            flag.field,
            "remove it as soon as etcd is up, and before another member joins",
            "each restart throws every other member out of the cluster",
        )


def _tls(inspection: Inspection, name: str, side: str) -> Iterator[Finding]:
    flag = inspection.line.flag(name)
    if flag and "https://" in (flag.value or "") and not inspection.line.flag(f"{side}auto-tls"):
        for partner in ("cert-file", "key-file"):
            yield from needs(inspection, flag, side + partner, f"an https URL in --{name}")


def _data_directory(inspection: Inspection) -> Iterator[Finding]:
    """A container that neither serves clients by a flag nor mounts anything is taken for an excerpt."""
    line = inspection.line
    if given(inspection, "data-dir") or not (line.flag("listen-client-urls") or "volumeMounts" in line.container):
        return
    mounts, default = Mounts(inspection.subject.pod, line.container), f"{line.value('name') or 'default'}.etcd"
    if not mounts.covering(mounts.absolute(default)):
        yield Finding(
            "etcd-no-data-dir",
            "error",
            f"without --data-dir, etcd keeps its data in {quoted(default)} inside the container",
            (*line.field, "command"),
            "add --data-dir, with a hostPath volume mounted there",
            "etcd starts empty, and all that it stores is lost with the container",
            flags=("data-dir",),
        )


def _http2_ciphers(inspection: Inspection) -> Iterator[Finding]:
    line, ciphers = inspection.line, inspection.component.items("cipher-suites")
    serves_tls = any(one.scheme == "https" and one.flag.startswith("listen-client") for one in inspection.listeners)
    if not ciphers or not serves_tls or line.value("tls-min-version") == "TLS1.3":
        return
    if (flag := line.flag("cipher-suites")) and not any(cipher.strip() in HTTP2_CIPHERS for cipher in ciphers):
        message = "HTTP/2 needs one of two cipher suites, and --cipher-suites has neither"
        yield inspection.refused("flag-value", message, flag.value_field, "add " + " or ".join(HTTP2_CIPHERS))


def _overlaps(inspection: Inspection) -> Iterator[Finding]:
    listeners = [] if inspection.line.flag("socket-reuse-port") else inspection.listeners
    for wide in (listener for listener in listeners if listener.host == "0.0.0.0" and listener.port):
        narrow = next(
            (
                one
                for one in listeners
                if one.port == wide.port and forms.ip_version(one.host) == 4 and one.host != wide.host
            ),
            None,
        )
        if narrow and (flag := inspection.line.flag(wide.flag)):
            message = f"0.0.0.0:{wide.port} takes in {narrow.host}:{wide.port}, and etcd cannot listen on both"
            yield conflict(inspection, flag, message, "keep one of the two URLs")


def _timing(inspection: Inspection) -> Iterator[Finding]:
    beat, timeout = inspection.line.flag("heartbeat-interval"), inspection.line.flag("election-timeout")
    if flag := timeout or beat:
        interval = forms.integer(beat.value or "") if beat else 100
        election = forms.integer(timeout.value or "") if timeout else 1000
        if interval is not None and election is not None and not 0 < 5 * interval <= election <= LONGEST_ELECTION:
            message = f"an election timeout of {election} ms does not fit a heartbeat of {interval} ms"
            fix = f"make --election-timeout at least 5 times --heartbeat-interval, and at most {LONGEST_ELECTION}"
            yield conflict(inspection, flag, message, fix)


def _renamed(inspection: Inspection) -> Iterator[Finding]:
    for flag in inspection.line.flags:
        name = flag.name.removeprefix("experimental-")
        if name != flag.name and inspection.line.flag(name):
            message = f"--{flag.name} is the old name of --{name}, which is set too"
            yield conflict(inspection, flag, message, "remove it")._replace(flags=(name,))
