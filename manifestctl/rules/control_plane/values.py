"""Finds values that a flag does not take, feature gates among them."""

from collections.abc import Callable, Iterator

from manifestctl.components import forms
from manifestctl.components.forms import list_items
from manifestctl.findings import Finding, quoted
from manifestctl.pod.command_line import FALSE, TRUE, Flag
from manifestctl.rules.control_plane.inspection import Inspection
from manifestctl.rules.control_plane.names import unknown_name

ValueCheck = Callable[[Inspection, Flag], Iterator[Finding]]

AUDIT_MODES = ("batch", "blocking", "blocking-strict")
ETCD_TLS_VERSIONS = ("", "TLS1.2", "TLS1.3")
LOG_LEVELS = ("debug", "info", "warn", "error", "dpanic", "panic", "fatal")
# A flag, then the flag without which the program does not look at it, then its values.
KUBERNETES_CHOICES = {
    "audit-log-format": ("audit-log-path", ("json", "legacy")),
    "audit-log-mode": ("audit-log-path", AUDIT_MODES),
    "audit-log-version": ("audit-log-path", ("audit.k8s.io/v1",)),
    "audit-webhook-mode": ("audit-webhook-config-file", AUDIT_MODES),
    "audit-webhook-version": ("audit-webhook-config-file", ("audit.k8s.io/v1",)),
    "authentication-token-webhook-version": ("authentication-token-webhook-config-file", ("v1", "v1beta1")),
    "authorization-mode": ("", ("Node", "RBAC", "Webhook", "ABAC", "AlwaysAllow", "AlwaysDeny")),
    "authorization-webhook-version": ("authorization-webhook-config-file", ("v1", "v1beta1")),
    "endpoint-reconciler-type": ("", ("", "lease", "master-count", "none")),
    "leader-elect-resource-lock": ("leader-elect", ("leases",)),
    "logging-format": ("", ("", "text", "json")),
    "oidc-signing-algs": ("", tuple(family + bits for family in ("RS", "ES", "PS") for bits in ("256", "384", "512"))),
    "storage-backend": ("", ("", "etcd3")),
    "tls-min-version": ("", ("", "VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13")),
}
ETCD_CHOICES = {
    "auto-compaction-mode": ("auto-compaction-retention", ("", "periodic", "revision")),
    "initial-cluster-state": ("", ("new", "existing")),
    "log-level": ("", ("", *LOG_LEVELS, *map(str.upper, LOG_LEVELS), "warning")),
    "tls-max-version": ("", ETCD_TLS_VERSIONS),
    "tls-min-version": ("", ETCD_TLS_VERSIONS),
}
COMPONENT = "kube:"


def value_faults(inspection: Inspection, flag: Flag, kind: str) -> list[Finding]:
    if flag.value is None or not flag.known:
        return []
    # Every use must parse, but only those that count are looked at any further.
    if (form := forms.FORMS.get(kind)) and (expected := form(flag.value)):
        fix = "no shell runs here, so write a variable as $(NAME)" if flag.value[:1] == "$" else ""
        return [inspection.fatal("flag-value", _needs(flag, expected, flag.value), flag.value_field, fix)]
    check = checks_of(inspection.program).get(flag.name)
    counts = flag is inspection.line.flag(flag.name) or inspection.adds_up(flag.name)
    return list(check(inspection, flag)) if check and counts and not inspection.config_flag else []


def checks_of(program: str) -> dict[str, ValueCheck]:
    return ETCD_CHECKS if program == "etcd" else KUBERNETES_CHECKS


def _needs(flag: Flag, expected: str, value: str | None) -> str:
    return f"--{flag.name} takes {expected}, not {quoted(value)}"


def _choice(inspection: Inspection, flag: Flag) -> Iterator[Finding]:
    condition, choices = (ETCD_CHOICES if inspection.program == "etcd" else KUBERNETES_CHOICES)[flag.name]
    if condition and (not inspection.line.flag(condition) or inspection.line.value(condition) in ("", *FALSE)):
        return
    for item in list_items(flag.value) if inspection.adds_up(flag.name) else [flag.value or ""]:
        if item not in choices and inspection.table.covers:
            shown = [choice for choice in choices if choice and not (choice.isupper() and choice.lower() in choices)]
            meant = next((choice for choice in shown if choice.lower() == item.strip().lower()), "")
            fix = f"write {meant}" + ("" if item == item.strip() else ", without the space") if meant else ""
            expected = " or ".join(filter(None, (", ".join(shown[:-1]), shown[-1])))
            yield inspection.refused("flag-value", _needs(flag, expected, item), flag.value_field, fix)


def _listed(section: str) -> ValueCheck:
    def check(inspection: Inspection, flag: Flag) -> Iterator[Finding]:
        for item in list_items(flag.value):
            name = item.removeprefix("-") if section == "controllers" else item
            if not item or item != item.strip():
                message = f"--{flag.name} has {'a space beside' if item else 'nothing before or after'} a comma"
                yield inspection.fatal("flag-value", message, flag.value_field, "separate the names with bare commas")
            elif item != "*" or section != "controllers":
                yield from unknown_name(inspection, section, name, flag.value_field)

    return check


def _fits(expected: str, test: Callable[[str], object]) -> ValueCheck:
    def check(inspection: Inspection, flag: Flag) -> Iterator[Finding]:
        if flag.value and not test(flag.value):
            yield inspection.refused("flag-value", _needs(flag, expected, flag.value), flag.value_field)

    return check


def _secure_port(inspection: Inspection, flag: Flag) -> Iterator[Finding]:
    lowest = 1 if inspection.program == "kube-apiserver" else 0
    if not lowest <= (forms.integer(flag.value or "") or 0) < 65536:
        message = _needs(flag, f"a port from {lowest} to 65535", flag.value)
        yield inspection.refused("flag-value", message, flag.value_field)


def _audit_limit(inspection: Inspection, flag: Flag) -> Iterator[Finding]:
    if inspection.line.value("audit-log-path") and (forms.integer(flag.value or "") or 0) < 0:
        yield inspection.refused("flag-value", _needs(flag, "0 or more", flag.value), flag.value_field)


def _cloud_provider(inspection: Inspection, flag: Flag) -> Iterator[Finding]:
    is_external_only = inspection.program == "kube-controller-manager" and inspection.table.version >= (1, 31)
    if is_external_only and flag.value not in ("", "external"):
        message, fix = (
            _needs(flag, "only external since 1.31", flag.value),
            "run the provider's cloud-controller-manager",
        )
        yield inspection.refused("flag-value", message, flag.value_field, fix)


def _goaway_chance(inspection: Inspection, flag: Flag) -> Iterator[Finding]:
    is_checked = inspection.table.version >= (1, 31)
    if is_checked and flag.value and "x" not in flag.value.lower() and not 0 <= float(flag.value) <= 0.02:
        yield inspection.refused("flag-value", _needs(flag, "a number from 0 to 0.02", flag.value), flag.value_field)


def _service_ranges(inspection: Inspection, flag: Flag) -> Iterator[Finding]:
    if flag.value and inspection.program == "kube-apiserver":
        families = [forms.cidr_version(item) for item in flag.value.split(",")]
        if None in families or len(set(families)) < len(families):
            expected = "one CIDR, or an IPv4 and an IPv6 one with a bare comma between"
            yield inspection.refused("flag-value", _needs(flag, expected, flag.value), flag.value_field)


def _runtime_config(inspection: Inspection, flag: Flag) -> Iterator[Finding]:
    for item in filter(None, (flag.value or "").split(",")):
        key, _, value = (part.strip() for part in item.partition("="))
        is_pattern = key in ("api/all", "api/ga", "api/beta", "api/alpha")
        if value not in (("true", "false") if is_pattern else ("", *TRUE, *FALSE)):
            yield inspection.refused("flag-value", _needs(flag, f"{key}=true or {key}=false", item), flag.value_field)
        elif not key.startswith(("api/", "/", "v1")):
            table, api = inspection.table, "/".join(key.split("/")[:2])
            if table.is_exact or (table.removals_apply and table.removal("apis", api)):
                yield from unknown_name(inspection, "apis", api, flag.value_field)


def _etcd_bind_urls(inspection: Inspection, flag: Flag) -> Iterator[Finding]:
    for url in (flag.value or "").split(","):
        _, host, _ = forms.split_url(url) or ("", "", "")
        if host not in ("", "localhost") and not forms.ip_version(host):
            yield inspection.refused("flag-value", _needs(flag, "IP addresses to listen on", host), flag.value_field)


def _is_retention(text: str) -> bool:
    return forms.is_digits(text) or forms.seconds(text) is not None


def gate_faults(inspection: Inspection, flag: Flag) -> Iterator[Finding]:
    takes_component = inspection.table.kind(flag.name) == "component-gates"
    for item in _settings(flag):
        name, _, value = (part.strip() for part in item.partition("="))
        name = name.removeprefix(COMPONENT).strip() if takes_component else name
        if value not in TRUE + FALSE:
            message = f"--feature-gates takes NAME=true or NAME=false, not {quoted(item)}"
            yield inspection.fatal("flag-value", message, flag.value_field)
        else:
            yield from unknown_name(inspection, "gates", name, flag.value_field)
            yield from _locked(inspection, flag, name, value in TRUE)
    if takes_component and flag is inspection.line.flag(flag.name):
        yield from _mixed_prefixes(inspection, flag)


def _settings(flag: Flag) -> list[str]:
    return [item.strip() for item in (flag.value or "").split(",") if item.strip()] if flag.known else []


def _locked(inspection: Inspection, flag: Flag, name: str, is_on: bool) -> Iterator[Finding]:
    # A program that emulates an earlier release has that release's locks.
    if not inspection.table.covers or inspection.line.flag("emulated-version"):
        return
    lock = inspection.table.fact("gates", name).partition("locked ")[2]
    if lock and (lock == "true") != is_on:
        message = f"feature gate {name} is locked to {lock} in {inspection.label}"
        is_sure = inspection.table.removals_apply
        yield inspection.fatal("locked-feature-gate", message, flag.value_field, "remove it", is_sure=is_sure)


def _mixed_prefixes(inspection: Inspection, flag: Flag) -> Iterator[Finding]:
    if len({item.startswith(COMPONENT) for use in inspection.line.uses(flag.name) for item in _settings(use)}) > 1:
        message = f"some feature gates have the prefix {COMPONENT} and some do not"
        yield inspection.refused("flag-value", message, flag.value_field, "leave the prefix out everywhere")


KUBERNETES_CHECKS: dict[str, ValueCheck] = {
    **dict.fromkeys(KUBERNETES_CHOICES, _choice),
    **dict.fromkeys(("admission-control", "enable-admission-plugins", "disable-admission-plugins"), _listed("plugins")),
    **dict.fromkeys(("audit-log-maxage", "audit-log-maxbackup", "audit-log-maxsize"), _audit_limit),
    "cloud-provider": _cloud_provider,
    "controllers": _listed("controllers"),
    "feature-gates": gate_faults,
    "goaway-chance": _goaway_chance,
    "oidc-issuer-url": _fits("an https URL", lambda text: text.lower().startswith("https://")),
    "oidc-required-claim": _fits("CLAIM=VALUE", lambda text: "=" in text),
    "runtime-config": _runtime_config,
    "secure-port": _secure_port,
    "service-account-max-token-expiration": _fits("1h or more", lambda text: (forms.seconds(text) or 3600) >= 3600),
    "service-cluster-ip-range": _service_ranges,
    "tls-cipher-suites": _listed("ciphers"),
}
ETCD_CHECKS: dict[str, ValueCheck] = {
    **dict.fromkeys(ETCD_CHOICES, _choice),
    **dict.fromkeys(("listen-client-urls", "listen-peer-urls", "listen-metrics-urls"), _etcd_bind_urls),
    "auto-compaction-retention": _fits("a number, or a duration in h, m or s", _is_retention),
    "cipher-suites": _fits("Go's names, such as TLS_AES_128_GCM_SHA256", lambda text: {*text}.isdisjoint("-\"'")),
    "feature-gates": gate_faults,
}
