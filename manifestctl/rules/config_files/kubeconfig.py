"""Checks that a kubeconfig's current context gives a usable connection. Faults in its other entries are harmless."""

import re
from collections.abc import Iterator

from manifestctl.components.kubeadm import CREDENTIALS, stock_kubeconfig
from manifestctl.components.kubeconfig import CurrentContext, Entry, current_context
from manifestctl.findings import FieldPath, Finding, Json, dotted
from manifestctl.rules.config_files.config import ConfigValue, select
from manifestctl.rules.config_files.kinds import FileRole
from manifestctl.rules.config_files.schemas import decoded_base64, whole_certificates

FILE_KEYS = {
    "certificate-authority": FileRole.CERTIFICATE,
    "client-certificate": FileRole.CERTIFICATE,
    "client-key": FileRole.PRIVATE_KEY,
    "tokenFile": FileRole.OTHER,
}
SERVER = r"([A-Za-z][\w+.-]*://)?([^/@\s]*@)?(\[[^\]]*\]|[^/:@\s]+)(:[0-9]*)?(?(1)([/?#].*)?|/?)"
EXEC_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")


def is_as_kubeadm_writes(value: object) -> bool:
    """Whether a kubeconfig has only the keys that kubeadm gives one, and so is known to fit the schema."""
    match value:
        case {
            "clusters": [
                {"name": str(cluster), "cluster": {"server": str(url), "certificate-authority-data": str(ca)}}
            ],
            "users": [{"name": str(user), "user": dict(credentials)}],
            "current-context": str(context),
        } if all(key in CREDENTIALS and isinstance(text, str) for key, text in credentials.items()):
            stock = stock_kubeconfig(cluster, url, ca, user, credentials, context)
            encoded = (ca, *(text for key, text in credentials.items() if key.endswith("-data")))
            return value in (stock, stock | {"preferences": {}}) and None not in map(decoded_base64, encoded)
        case _:
            return False


def named_files(config: ConfigValue) -> Iterator[tuple[FieldPath, str, FileRole]]:
    if config.is_in_use:
        _, cluster, user = _current(config)
        entries = [entry for entry in (cluster, user) if entry]
    else:
        entries = [Entry(*entry) for entry in config.select("users.*.user") if isinstance(entry[1], dict)]
    for field, entry in entries:
        for key, role in FILE_KEYS.items():
            if (path := entry.get(key)) and isinstance(path, str) and _is_opened(config, entry, key):
                yield (*field, key), path, role


def _is_opened(config: ConfigValue, entry: Json, key: str) -> bool:
    if key == "tokenFile":
        return not entry.get("token") and (not config.is_in_use or _uses_tls(_current(config)[1]))
    return key != "client-key" or _has(entry, "client-certificate")


def faults(config: ConfigValue) -> Iterator[Finding]:
    if not config.is_in_use:
        return
    context, cluster, user = _current(config)
    current = (*config.field, "current-context")
    if context is None and config.get("current-context"):
        yield config.fatal(current, "names no entry of contexts", "write the name of one")
    elif not (cluster and cluster[1].get("server")) and not config.reader.items("master"):
        if cluster:
            yield config.fatal(cluster[0], "has no server", "add the server's URL")
        elif context:
            yield config.fatal((*context[0], "cluster"), "names no entry of clusters", "write the name of one")
        else:
            yield config.fatal(current, "is not set, so no cluster is chosen", "write the name of one of contexts")
    if cluster:
        yield from _cluster(config, *cluster)
    if user:
        yield from _user(config, *user, _uses_tls(cluster))
    elif context and context[1].get("user"):
        field, effect = (*context[0], "user"), f"{config.reader.program} connects without credentials"
        message = f"{dotted(field)} names no entry of users"
        yield Finding("config-ignored", "warning", message, field, "write the name of one", effect)


def _cluster(config: ConfigValue, field: FieldPath, cluster: Json) -> Iterator[Finding]:
    if cluster.get("server") and not re.fullmatch(SERVER, cluster["server"]):
        yield config.fatal((*field, "server"), "is not a URL", "write it like https://192.0.2.10:6443")
    if cluster.get("proxy-url") and not cluster["proxy-url"].lower().startswith(("http://", "https://", "socks5://")):
        yield config.fatal((*field, "proxy-url"), "must start with http://, https:// or socks5://", "correct it")
    is_tls = _uses_tls(Entry(field, cluster))
    yield from _pem(config, field, cluster, "certificate-authority", is_tls)
    if is_tls and cluster.get("insecure-skip-tls-verify") and _has(cluster, "certificate-authority"):
        yield config.fatal((*field, "insecure-skip-tls-verify"), "cannot be true beside a CA", "remove one")


def _user(config: ConfigValue, field: FieldPath, user: Json, is_tls: bool) -> Iterator[Finding]:
    if _has(user, "client-certificate"):
        yield from _pem(config, field, user, "client-certificate", is_tls)
        yield from _pem(config, field, user, "client-key", is_tls)
        if not _has(user, "client-key"):
            yield config.fatal(field, "has a client certificate but no key", "add client-key or client-key-data")
    if user.get("token") and (user.get("username") or user.get("password")):
        yield config.fatal(field, "has both a token and a username or password", "remove one")
    if not user.get("as") and any(map(user.get, ("as-uid", "as-groups", "as-user-extra"))):
        yield config.fatal(field, "impersonates without naming a user", "add the key as")
    for provider_field, provider in select(user, "auth-provider", field) if is_tls else ():
        if provider.get("name") != "oidc":
            yield config.fatal(provider_field, "names a provider that is not built in", "use a certificate or a token")
    for plugin_field, plugin in select(user, "exec", field):
        if not plugin.get("command") or plugin.get("apiVersion") not in EXEC_VERSIONS:
            yield config.fatal(plugin_field, f"needs a command and the apiVersion {EXEC_VERSIONS[0]}", "add them")
        elif plugin["apiVersion"] == EXEC_VERSIONS[0] and not plugin.get("interactiveMode"):
            yield config.fatal(plugin_field, "has no interactiveMode", "add interactiveMode: Never")


def _pem(config: ConfigValue, field: FieldPath, entry: Json, key: str, is_tls: bool) -> Iterator[Finding]:
    data = entry.get(f"{key}-data")
    if data and entry.get(key):
        yield config.fatal((*field, key), f"cannot stand beside {key}-data", "remove one")
    pem = decoded_base64(data) if data and is_tls else None
    if pem is None:
        return
    is_key = key == "client-key"
    if not (b"PRIVATE KEY-----" in pem if is_key else any(whole_certificates(pem.decode("latin-1")))):
        fix = "encode the whole PEM file once, with base64 -w0"
        yield config.fatal(
            (*field, f"{key}-data"), f"does not decode to a whole {'key' if is_key else 'certificate'} in PEM", fix
        )


def _has(entry: Json, key: str) -> bool:
    return bool(entry.get(key) or entry.get(f"{key}-data"))


def _uses_tls(cluster: Entry | None) -> bool:
    """Credentials and the CA are loaded only for an https server."""
    return cluster is not None and str(cluster[1].get("server")).lower().startswith("https://")


def _current(config: ConfigValue) -> CurrentContext:
    return current_context(config.value if isinstance(config.value, dict) else {}, config.field)
