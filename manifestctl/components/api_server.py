"""kube-apiserver's settings: where it serves and stores, how it ends, and what it reloads."""

import copy
from collections.abc import Iterator

from manifestctl.components.addresses import EVERYWHERE, is_loopback, split_address
from manifestctl.components.component import SERVING_FLAGS, Component, Isolated
from manifestctl.components.etcd import SCRATCH_URL, Etcd
from manifestctl.findings import Json
from manifestctl.pod.containers import grace_seconds, lasting_containers

ENCRYPTION = "encryption-provider-config"
ENCRYPTION_RELOAD = "encryption-provider-config-automatic-reload"
# The first release that reloads each config.
RELOADED_CONFIGS = {"authentication-config": (1, 30), "authorization-config": (1, 30)}
OFF = ("0", "0s", "false")


class ApiServer(Component):
    program = "kube-apiserver"
    needs = Etcd
    defaults = {  # noqa: RUF012
        "secure-port": "6443",
        "etcd-prefix": "/registry",
        "kubelet-preferred-address-types": "Hostname,InternalDNS,InternalIP,ExternalDNS,ExternalIP",
        "oidc-signing-algs": "RS256",
    }
    reread_flags = (*SERVING_FLAGS, "etcd-certfile", "etcd-keyfile", "kubelet-client-", "proxy-client-")
    memory_bytes = 384 << 20
    is_proven_when_ready = True

    def setting(self, name: str) -> str | None:
        if name == "api-audiences" and not self.line.flag(name):
            issuers = self.items("service-account-issuer")
            return None if issuers is None else ",".join(issuers)
        return super().setting(name)

    @property
    def port(self) -> int | None:
        return next((listener.port for listener in self.listeners if 0 < listener.port < 65536), None)

    @property
    def address(self) -> tuple[str, int] | None:
        host = self.setting("bind-address")
        if host is None or self.port is None or not self.pod["spec"].get("hostNetwork"):
            return None
        return "127.0.0.1" if host in EVERYWHERE else host, self.port

    @property
    def etcd_servers(self) -> list[str]:
        """The URLs of its etcd. There are none unless all of them are known."""
        return list(filter(None, self.items("etcd-servers") or ()))

    @property
    def etcd_overrides(self) -> dict[str, list[str]]:
        """The URLs of each etcd that holds one resource apart from the rest, by `group/resource`."""
        items = (item.partition("#") for item in self.items("etcd-servers-overrides") or ())
        return {resource: urls.split(";") for resource, _, urls in items}

    @property
    def etcd_addresses(self) -> list[tuple[str, int]]:
        """The host and port of each of `etcd_servers`. There are none unless all of them have both."""
        found = [split_address(url) for url in self.etcd_servers]
        return [address[1:] for address in found if address] if all(found) else []

    @property
    def etcd_prefix(self) -> str:
        """What each of its keys begins with, such as `/registry/`."""
        return f"/{(self.setting('etcd-prefix') or self.defaults['etcd-prefix']).strip('/')}/"

    def loopback_expiry(self, started: float) -> float:
        """Returns the end of the certificate that a server makes at its start, to talk to itself.

        It is dated back by an hour. A server of an unknown release gets the shorter life.
        """
        return started - 3600 + (1096 if self.is_at_least((1, 33)) else 365) * 86400

    def connects_to(self, server: Component) -> bool:
        return isinstance(server, Etcd) and not _endpoints(self.etcd_servers).isdisjoint(_endpoints(server.client_urls))

    def uses_only(self, member: Etcd) -> bool:
        """Whether it knows no other etcd than this member."""
        return bool(self.etcd_servers) and _endpoints(self.etcd_servers) <= _endpoints(member.client_urls)

    @property
    def orderly_end(self) -> str | None:
        """Names what in its manifest asks for an orderly end, if anything does."""
        if grace_seconds(self.pod) != grace_seconds({}):
            return "terminationGracePeriodSeconds"
        if any("preStop" in spec.get("lifecycle", ()) for spec in lasting_containers(self.pod)):
            return "a preStop hook"
        return next(self.orderly_flags(), None)

    def orderly_flags(self) -> Iterator[str]:
        for flag in self.line.flags:
            if flag.name.startswith("shutdown-") and self.setting(flag.name) not in OFF:
                yield f"--{flag.name}"
        # The log blocks by default, and the webhook batches.
        if self.line.flag("audit-log-mode") and not self._blocks("audit-log-mode"):
            yield "an audit log that batches"
        if self.line.flag("audit-webhook-config-file") and not self._blocks("audit-webhook-mode"):
            yield "an audit webhook that batches"
        if self.line.is_open_ended:
            yield "a variable that may stand for --shutdown flags"

    def _blocks(self, flag: str) -> bool:
        return (self.setting(flag) or "").startswith("blocking")

    def rereads(self, flag: str) -> bool:
        """Of an authentication config, `anonymous` is not reloaded."""
        if flag == ENCRYPTION:
            return self.is_on(ENCRYPTION_RELOAD)
        return self.is_at_least(RELOADED_CONFIGS[flag]) if flag in RELOADED_CONFIGS else super().rereads(flag)

    def isolated(self, is_stand_in: bool) -> Isolated:
        """A stand-in has nothing to decrypt, and would wait for a KMS plugin that it cannot reach."""
        if not is_stand_in or self.line.launch.script:
            return Isolated(self.pod)
        return Isolated(self._without(ENCRYPTION, ENCRYPTION_RELOAD))

    def on_scratch_etcd(self) -> Json:
        """Returns its pod, with all data in the etcd of `Etcd.scratch`."""
        pod = self._without("etcd-servers", "etcd-servers-overrides")
        _, group, index = self.line.field
        container = pod["spec"][group][index]
        container["args" if "args" in container else "command"].append(f"--etcd-servers={SCRATCH_URL}")
        return pod

    def _without(self, *names: str) -> Json:
        pod = copy.deepcopy(self.pod)
        fields = {field for name in names for flag in self.line.uses(name) for field in (flag.field, flag.value_field)}
        for _, group, container, key, index in sorted(fields, reverse=True):
            del pod["spec"][group][container][key][index]
        return pod


def _endpoints(urls: list[str]) -> set[object]:
    """Makes URLs comparable: the scheme and the spelling of the loopback address do not count."""
    addresses = ((url, split_address(url)) for url in urls)
    return {(is_loopback(found[1]) or found[1], found[2]) if found else url for url, found in addresses}
