"""Checks what the schemas cannot say about the configs for authentication, authorization, encryption and egress."""

import re
from collections.abc import Iterator

from manifestctl.findings import Finding
from manifestctl.pod.command_line import TRUE
from manifestctl.rules.config_files.config import ConfigValue, select

CLAIM = r"(?<![\w.'\"])claims\s*\.\??\s*{}\b"


def authentication_faults(config: ConfigValue) -> Iterator[Finding]:
    reader, line = config.reader, config.reader.line
    gate = "StructuredAuthenticationConfiguration"
    yield from config.needs_gate(config.field, "is an authentication config", gate, reader.minor >= 30)
    for field, _ in config.select("anonymous") if reader.minor >= 31 else ():
        yield from config.needs_gate(field, "is set", "AnonymousAuthConfigurableEndpoints", reader.minor >= 32)
        if line and line.flag("anonymous-auth"):
            fix = "remove the flag --anonymous-auth from the manifest"
            yield config.fatal(field, "cannot be set together with the flag --anonymous-auth", fix, "config-flag")
    if reader.minor >= 30:
        yield from _issuers(config)
        yield from _unverified_email(config)
    elif not config.get("jwt"):
        yield config.fatal((*config.field, "jwt"), "must have one issuer in 1.29", "add one")


def _issuers(config: ConfigValue) -> Iterator[Finding]:
    line = config.reader.line
    own = {use.value for use in line.uses("service-account-issuer")} if line else set()
    for field, issuer in config.select("jwt.*.issuer"):
        url, discovery = issuer.get("url") or "", issuer.get("discoveryURL")
        if url in own:
            problem = "is also the --service-account-issuer"
            yield config.fatal((*field, "url"), problem, "remove this issuer: its tokens work already", "config-flag")
        if issuer.get("egressSelectorType") and config.reader.items("egress-selector-config-file") == []:
            problem, fix = "needs --egress-selector-config-file", "add the flag, or remove this key"
            yield config.fatal((*field, "egressSelectorType"), problem, fix, "config-flag")
        if discovery and discovery.rstrip("/") == url.rstrip("/"):
            fix = "remove it, or give the whole address of the discovery document"
            yield config.fatal((*field, "discoveryURL"), "must differ from url", fix)


def _unverified_email(config: ConfigValue) -> Iterator[Finding]:
    places = ("claimMappings.username.expression", "claimMappings.extra.*.valueExpression")
    for field, jwt in config.select("jwt.*"):
        texts = [text for path in (*places, "claimValidationRules.*.expression") for _, text in select(jwt, path)]
        is_verified = any("email_verified" in text for text in texts)
        for name_field, name in select(jwt, places[0], field):
            if re.search(CLAIM.format("email"), name) and not is_verified:
                fix = "add the claimValidationRule with the expression claims.?email_verified.orValue(true) == true"
                yield config.fatal(name_field, "uses claims.email, and nothing checks claims.email_verified", fix)


def authorization_faults(config: ConfigValue) -> Iterator[Finding]:
    reader, seen = config.reader, set()
    gate = "StructuredAuthorizationConfiguration"
    yield from config.needs_gate(config.field, "is an authorization config", gate, reader.minor >= 30)
    for field, name in config.select("authorizers.*.type"):
        if str(name) in seen and name != "Webhook":
            yield config.fatal(field, "is there twice, and only Webhook may be", "remove one")
        if name == "ABAC" and reader.items("authorization-policy-file") == []:
            fix = "add the flag, or remove this authorizer"
            yield config.fatal(field, "is ABAC, which needs --authorization-policy-file", fix, "config-flag")
        seen.add(str(name))


def encryption_faults(config: ConfigValue) -> Iterator[Finding]:
    yield from _covered_resources(config)
    yield from _kms_providers(config)


def _covered_resources(config: ConfigValue) -> Iterator[Finding]:
    """A wildcard may follow what it covers only in a later entry, which is how a resource is left out of it."""
    earlier: set[str] = set()
    for field, entry in config.select("resources.*"):
        names = list(select(entry, "resources.*", field))
        beside = {name for _, name in names}
        for name_field, name in names:
            covering = {"*.*", f"*.{name.partition('.')[2]}"}
            if wildcards := covering & earlier or (covering - {name}) & beside:
                fix = "remove it, or give it an entry of its own above that of the wildcard"
                yield config.fatal(name_field, f'is already covered by "{min(wildcards)}"', fix)
        earlier |= beside


def _kms_providers(config: ConfigValue) -> Iterator[Finding]:
    line = config.reader.line
    reload = line.flag("encryption-provider-config-automatic-reload") if line else None
    reloads = reload is not None and (reload.value is None or reload.value in TRUE)
    names = set()
    for field, kms in config.select("resources.*.providers.*.kms"):
        is_v2 = kms.get("apiVersion") == "v2"
        if not is_v2:
            for finding in config.needs_gate(field, "is a KMS v1 provider", "KMSv1"):
                yield finding._replace(fix=f"{finding.fix}, or set apiVersion: v2 if the plugin speaks it")
        if kms.get("name") in names and (is_v2 or reloads):
            yield config.fatal((*field, "name"), "is that of an earlier KMS provider", "give each its own name")
        names.add(kms.get("name"))


def egress_faults(config: ConfigValue) -> Iterator[Finding]:
    seen = set()
    for field, written in config.select("egressSelections.*.name"):
        name = "controlplane" if written == "master" else written.lower()
        if name in seen:
            yield config.fatal(field, "selects the same traffic as an earlier entry", "remove one of them")
        seen.add(name)
