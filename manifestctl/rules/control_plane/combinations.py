"""Finds flags that need or rule out each other, and settings that shut out kubelets or webhooks."""

from collections.abc import Iterator

from manifestctl.components import forms
from manifestctl.findings import AddFlag, Finding, Json
from manifestctl.pod.command_line import FALSE, Flag
from manifestctl.rules.control_plane.inspection import Inspection

SERVING_PAIR = ("tls-cert-file", "tls-private-key-file")
PAIRS = {
    "kube-apiserver": (SERVING_PAIR, ("etcd-certfile", "etcd-keyfile")),
    "kube-controller-manager": (SERVING_PAIR,),
    "kube-scheduler": (SERVING_PAIR,),
}
# A flag, and the beginnings of the names that cannot stand beside it.
RIVALS = {
    "admission-control": ("enable-admission-plugins", "disable-admission-plugins"),
    "authentication-config": ("oidc-",),
    "authorization-config": ("authorization-mode", "authorization-webhook-"),
    "cluster-signing-cert-file": ("cluster-signing-kube", "cluster-signing-legacy"),
    "service-account-signing-endpoint": ("service-account-key-file", "service-account-signing-key-file"),
}
REQUIRED = ("etcd-servers", "service-account-issuer", "service-account-key-file", "service-account-signing-key-file")
MODE_FILES = {"Webhook": "authorization-webhook-config-file", "ABAC": "authorization-policy-file"}
CONFIGURED_PLUGINS = ("EventRateLimit", "ImagePolicyWebhook")
HTTP2_CIPHERS = ("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256")
# The entries of NO_PROXY that cover every name that ends in .svc.
COVERS_SERVICES = {"*", "svc", ".svc", "*.svc"}


def combinations(inspection: Inspection) -> Iterator[Finding]:
    line = inspection.line
    for pair in PAIRS.get(inspection.program, ()):
        for name, partner in (pair, pair[::-1]):
            if flag := given(inspection, name):
                yield from needs(inspection, flag, partner)
    for name, rivals in RIVALS.items():
        if line.value(name) and (rival := next((one for one in line.flags if one.name.startswith(rivals)), None)):
            message = f"--{rival.name} cannot be used together with --{name}"
            yield conflict(inspection, rival, message, "remove one")._replace(flags=(name,))
    yield from _http2_ciphers(inspection)
    if inspection.program == "kube-apiserver":
        for rule in (_required, _oidc, _authorization, _admission, _encryption, _audit):
            yield from rule(inspection)
    else:
        yield from _lease(inspection)
        yield from _kubeconfig(inspection)
        yield from _pod_network(inspection)


def given(inspection: Inspection, name: str) -> Flag | None:
    flag = inspection.line.flag(name)
    return flag if flag and flag.value != "" else None


def needs(inspection: Inspection, flag: Flag, partner: str, what: str = "") -> Iterator[Finding]:
    if not given(inspection, partner):
        message = f"{what or '--' + flag.name} needs --{partner}"
        finding = inspection.refused("missing-flag", message, flag.field, f"add --{partner}")
        yield finding._replace(remedy=AddFlag(partner), flags=(partner,))


def conflict(inspection: Inspection, flag: Flag, message: str, fix: str) -> Finding:
    return inspection.refused("conflicting-flags", message, flag.field, fix)


def absent_required(inspection: Inspection) -> list[str]:
    required = REQUIRED[:2] if given(inspection, "service-account-signing-endpoint") else REQUIRED
    return [name for name in required if not given(inspection, name)]


def lacks(inspection: Inspection, name: str) -> Finding:
    message, field = f"{inspection.program} needs --{name}", (*inspection.line.field, "command")
    return inspection.refused("missing-flag", message, field, f"add --{name}")._replace(
        remedy=AddFlag(name), flags=(name,)
    )


def _required(inspection: Inspection) -> Iterator[Finding]:
    """Reports one absent flag. A manifest that lacks several is taken for an excerpt."""
    if len(absent := absent_required(inspection)) == 1:
        yield lacks(inspection, absent[0])


def _oidc(inspection: Inspection) -> Iterator[Finding]:
    first = next((flag for flag in inspection.line.flags if flag.name[:5] == "oidc-"), None)
    if first and not given(inspection, "authentication-config"):
        yield from needs(inspection, first, "oidc-issuer-url")
        yield from needs(inspection, first, "oidc-client-id")


def _authorization(inspection: Inspection) -> Iterator[Finding]:
    flag, modes = inspection.line.flag("authorization-mode"), inspection.component.items("authorization-mode")
    if flag is None or modes is None:
        return
    if len(set(modes)) < len(modes):
        message = f"--authorization-mode adds up to {','.join(modes)[:100]}, with a mode twice"
        yield conflict(inspection, flag, message, "list each mode once, in one flag")
    for mode, name in MODE_FILES.items():
        if mode in modes:
            yield from needs(inspection, flag, name, f"authorization mode {mode}")
        elif file := given(inspection, name):
            message = f"--{name} needs {mode} in --authorization-mode"
            yield inspection.refused("missing-flag", message, file.field, f"add {mode} to the modes")


def _admission(inspection: Inspection) -> Iterator[Finding]:
    if flag := inspection.line.flag("enable-admission-plugins"):
        disabled = inspection.component.items("disable-admission-plugins") or ()
        for plugin in inspection.component.items(flag.name) or ():
            if plugin in disabled:
                message = f"admission plugin {plugin} is both enabled and disabled"
                yield conflict(inspection, flag, message, "take it out of one list")
            elif plugin in CONFIGURED_PLUGINS:
                yield from needs(inspection, flag, "admission-control-config-file", f"admission plugin {plugin}")


def _encryption(inspection: Inspection) -> Iterator[Finding]:
    flag = inspection.line.flag("encryption-provider-config-automatic-reload")
    if flag and inspection.component.is_on(flag.name):
        yield from needs(inspection, flag, "encryption-provider-config")


def _audit(inspection: Inspection) -> Iterator[Finding]:
    policy = given(inspection, "audit-policy-file")
    backend = given(inspection, "audit-log-path") or given(inspection, "audit-webhook-config-file")
    if (flag := policy or backend) and not (policy and backend):
        partner = "audit-log-path" if policy else "audit-policy-file"
        message, effect = f"--{flag.name} does nothing without --{partner}", "no audit event is recorded"
        yield Finding("idle-audit", "note", message, flag.field, f"add --{partner}", effect, remedy=AddFlag(partner))


def _http2_ciphers(inspection: Inspection) -> Iterator[Finding]:
    flag = inspection.line.flag("tls-cipher-suites")
    ciphers = inspection.component.items(flag.name) if flag else None
    if not flag or not ciphers or any(cipher in ciphers for cipher in HTTP2_CIPHERS):
        return
    minimum = inspection.line.flag("tls-min-version")
    is_tls13 = minimum and (not minimum.known or minimum.value == "VersionTLS13")
    if not is_tls13 and not inspection.component.is_on("disable-http2-serving"):
        message = "HTTP/2 needs one of two cipher suites, and this list has neither"
        yield inspection.refused("flag-value", message, flag.value_field, "add " + " or ".join(HTTP2_CIPHERS))


def _kubeconfig(inspection: Inspection) -> Iterator[Finding]:
    """A static pod has no service account to fall back on."""
    flag = given(inspection, "authentication-kubeconfig")
    if flag and not given(inspection, "master") and not given(inspection, "config"):
        yield from needs(inspection, flag, "kubeconfig", inspection.program)


def _lease(inspection: Inspection) -> Iterator[Finding]:
    line = inspection.line
    lease, renew = line.flag("leader-elect-lease-duration"), line.flag("leader-elect-renew-deadline")
    if (flag := renew or lease) and line.value("leader-elect") not in FALSE and not line.flag("config"):
        duration = forms.seconds(lease.value or "") if lease else 15
        deadline = forms.seconds(renew.value or "") if renew else 10
        if duration and deadline and duration <= deadline:
            message = f"the lease lasts {duration:g} s, which must be more than the renew deadline of {deadline:g} s"
            yield conflict(inspection, flag, message, "raise --leader-elect-lease-duration")


def _pod_network(inspection: Inspection) -> Iterator[Finding]:
    line = inspection.line
    flag, ranges = line.flag("allocate-node-cidrs"), line.flag("cluster-cidr")
    is_off = {"-nodeipam", "-node-ipam-controller"} & {*(inspection.component.items("controllers") or ())}
    if not flag or not inspection.component.is_on(flag.name) or is_off or line.flag("cidr-allocator-type"):
        return
    yield from needs(inspection, flag, "cluster-cidr")
    if ranges and ranges.value and ranges.known:
        cidrs = ranges.value.strip().split(",")
        size = line.flag("node-cidr-mask-size-ipv4") or line.flag("node-cidr-mask-size")
        bits = forms.integer(size.value or "") if size else 24
        if not all(map(forms.cidr_version, cidrs)):
            message = "--cluster-cidr takes CIDRs with a bare comma between, such as 10.244.0.0/16"
            yield inspection.refused("flag-value", message, ranges.value_field)
        elif bits and any(forms.cidr_version(cidr) == 4 and int(cidr.partition("/")[2]) > bits for cidr in cidrs):
            message = f"--cluster-cidr is smaller than the /{bits} that each node is to get"
            yield conflict(inspection, ranges, message, "widen it, or raise --node-cidr-mask-size")


def node_authorizer(inspection: Inspection) -> Iterator[Finding]:
    """Reports an API server that forbids kubelets.

    A webhook, an ABAC policy or AlwaysAllow may let kubelets in, so only RBAC by itself is reported.
    """
    authorizers = inspection.configs.get("authorization-config", {}).get("authorizers", ())
    modes = {*(inspection.component.items("authorization-mode") or ()), *(one["type"] for one in authorizers)}
    flag = inspection.line.flag("authorization-mode") or inspection.line.flag("authorization-config")
    if flag and modes == {"RBAC"}:
        message = f"--{flag.name} has RBAC but not the Node authorizer"
        effect = "kubelets are forbidden and nodes go NotReady, unless the group system:nodes is bound by hand"
        yield Finding("no-node-authorizer", "warning", message, flag.value_field, "put Node before RBAC", effect)


def proxied_webhooks(inspection: Inspection) -> Iterator[Finding]:
    container = inspection.line.container
    if "env" not in container or "envFrom" in container or inspection.line.flag("egress-selector-config-file"):
        return
    entries = {entry.get("name"): (index, entry) for index, entry in enumerate(container["env"])}

    def variable(name: str) -> tuple[int, Json] | None:
        """Go takes the upper-case variable unless it is empty."""
        found = (entries[one] for one in (name, name.lower()) if one in entries)
        return next((one for one in found if one[1].get("value") or "valueFrom" in one[1]), None)

    proxy, exempt = variable("HTTPS_PROXY"), variable("NO_PROXY")
    listed = exempt[1].get("value", "$") if exempt else ""
    if (
        not proxy
        or "$" in listed
        or "{" in listed
        or COVERS_SERVICES & {one.strip().lower() for one in listed.split(",")}
    ):
        return
    yield Finding(
        "proxied-webhooks",
        "warning",
        "HTTPS_PROXY is set, and NO_PROXY does not cover .svc",
        (*inspection.line.field, "env", (exempt or proxy)[0]),
        "add .svc to NO_PROXY; the range of the Services is not enough",
        "calls to webhooks go to the proxy, since they use names that end in .svc",
    )
