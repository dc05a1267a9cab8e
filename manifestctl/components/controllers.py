"""The settings of the controller-manager and the scheduler, which both elect a leader through the API server."""

from functools import cached_property

from manifestctl.components.api_server import ApiServer
from manifestctl.components.component import SERVING_FLAGS, Component, mapping_in
from manifestctl.components.kubeconfig import current_context
from manifestctl.findings import Json
from manifestctl.pod.command_line import FALSE

# Where the scheduler's config file has each flag's setting. Only the flags of the election overrule the file.
IN_CONFIG = {
    "kubeconfig": ("clientConnection", "kubeconfig"),
    "leader-elect": ("leaderElection", "leaderElect"),
    "leader-elect-resource-name": ("leaderElection", "resourceName"),
    "leader-elect-resource-namespace": ("leaderElection", "resourceNamespace"),
}
ELECTION = {"leader-elect": "true", "leader-elect-resource-namespace": "kube-system"}
KUBECONFIG_FLAGS = ("kubeconfig", "authentication-kubeconfig", "authorization-kubeconfig")
DEFAULT_SCHEDULER = "default-scheduler"
TOKEN_KEYS = ("token", "tokenFile", "exec", "auth-provider")


class Elected(Component):
    needs = ApiServer

    @property
    def holds_election(self) -> bool | None:
        setting = self.setting("leader-elect")
        return None if setting is None else setting not in FALSE

    @property
    def may_send_token(self) -> bool:
        """Without a kubeconfig it takes a service account's token from its usual place."""
        configs = [mapping_in(self.file(flag)) for flag in KUBECONFIG_FLAGS]
        users = [current_context(config).user for config in configs if config]
        return not configs[0] or any(user.settings.get(key) for user in users if user for key in TOKEN_KEYS)

    @property
    def lease_path(self) -> str | None:
        """The path of its Lease in the API. None where it has none, or that is unknown."""
        name, namespace = (self.setting(f"leader-elect-resource-{part}") for part in ("name", "namespace"))
        if not (self.holds_election and name and namespace):
            return None
        return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}"


class ControllerManager(Elected):
    program = "kube-controller-manager"
    defaults = ELECTION | {"secure-port": "10257", "controllers": "*", "leader-elect-resource-name": program}
    reread_flags = (*SERVING_FLAGS, "cluster-signing-")


class Scheduler(Elected):
    program = "kube-scheduler"
    defaults = ELECTION | {"secure-port": "10259", "leader-elect-resource-name": program}
    reread_flags = SERVING_FLAGS

    @cached_property
    def _config(self) -> Json | None:
        return mapping_in(self.file("config"))

    @property
    def profiles(self) -> tuple[str, ...] | None:
        """The names by which pods ask for it. None where its config cannot be read."""
        if self.line.flag("config") and self._config is None:
            return None
        listed = (self._config or {}).get("profiles") or [{}]
        return tuple(one.get("schedulerName") or DEFAULT_SCHEDULER for one in listed)

    @property
    def has_extenders(self) -> bool:
        return bool((self._config or {}).get("extenders"))

    def setting(self, name: str) -> str | None:
        is_overruled = self.line.flag(name) is not None and name.startswith("leader-elect")
        if name not in IN_CONFIG or is_overruled or not self.line.flag("config"):
            return super().setting(name)
        if self._config is None:
            return None
        section, key = IN_CONFIG[name]
        value = self._config[section].get(key) if isinstance(self._config.get(section), dict) else None
        return self.defaults.get(name, "") if value in (None, "") else str(value)
