"""The configs that the API server takes up without a restart, and how the guard sees from its metrics that it has."""

import re

from manifestctl.checking.pod_files import reloads
from manifestctl.components.api_server import ApiServer
from manifestctl.components.component import mapping_in
from manifestctl.node.kube_api.queries import REPORTED_RELOADS, last_reloads
from manifestctl.node.kube_api.users import api_users, try_users
from manifestctl.node.logs.fatal_line import fatal_line
from manifestctl.rules.config_files.host_files import host_files
from manifestctl.store.outcomes import Outcome
from manifestctl.writing.model import Verdict
from manifestctl.writing.observer import PodObserver, running_log
from manifestctl.writing.safeguards.base import (
    GuardContext,
    Safeguard,
)

RELOAD_POLL_SECONDS = 3.0
# The server looks at each file once a minute, and then may take another to try the new settings.
SHORTEST_RELOAD_WAIT = 150.0
RELOAD_COMPLAINT = re.compile(r"E\d{4} .*(authentication|authorization|encryption) config")


class ReloadSafeguard(Safeguard[ApiServer]):
    def reloaded_flags(self) -> tuple[str, ...] | None:
        if not (self.old and (node := self.workspace.node)):
            return None
        pod, host = self.old.pod, self.workspace.policy.host
        flags = {host.resolve(file.path): file.flag for file in host_files(pod, host) if not file.named_in}
        reloaded = []
        for file in self.change.host_files:
            if flags.get(file.name) not in REPORTED_RELOADS.values() or not reloads(pod, file.name, host):
                return None
            before, after = mapping_in(file.before), mapping_in(file.after)
            # The server refuses a reload that touches `anonymous`.
            if not (before and after) or before.get("anonymous") != after.get("anonymous"):
                return None
            # A new comment or layout changes nothing for it, and it may report no reload.
            if before != after:
                reloaded.append(flags[file.name])
        return None if reloaded and last_reloads(node, self.old.address) is None else tuple(reloaded)

    def verify_reload(self, context: GuardContext, since: float | None) -> Verdict:
        assert self.new
        if since is None:
            if fault := self._lasting_fault(context):
                return Verdict(Outcome.FAILED, fault, True)
            return Verdict(Outcome.HEALTHY, "the API server was not restarted, and still serves", True)
        node, flags = context.observer.node, self.change.reloads
        names = ", ".join(f"--{flag}" for flag in flags)
        deadline = node.clock.monotonic() + max(self.workspace.options.timeout, SHORTEST_RELOAD_WAIT)
        context.tell(f"waiting for the API server to reload {names}, which takes up to a minute")
        while node.clock.monotonic() < deadline:
            context.require_ownership()
            found = last_reloads(node, self.new.address)
            fresh = [reload for flag, reload in (found or {}).items() if flag in flags and reload.time >= since]
            if refused := sum(not reload.has_worked for reload in fresh):
                return _refused_reload(context.observer, names)._replace(is_ignored=refused == len(flags))
            # A config that locks us out hides the metrics too.
            is_reloaded = len(fresh) == len(flags)
            if (is_reloaded or found is None) and (fault := self._lasting_fault(context)):
                log = running_log(*context.observer.look().old)
                return Verdict(Outcome.FAILED, f"after the change to {names}, {fault}", True, log)
            if is_reloaded:
                return Verdict(Outcome.HEALTHY, f"the API server has reloaded {names}, and still serves", True)
            node.clock.sleep(RELOAD_POLL_SECONDS)
        hint = f"manifestctl restart {self.change.name} makes it read the file"
        return Verdict(Outcome.UNKNOWN, f"the API server has reported no reload of {names}", True, hint=hint)

    def _lasting_fault(self, context: GuardContext) -> str | None:
        """Says why it no longer serves what it did. It may be unready for a moment while it changes its keys."""
        assert self.new
        observer, fault = context.observer, None
        users = [user for user in api_users(observer.node) if user.kubeconfig in context.worked]
        for _ in range(5):
            faults = (str(access) for access in try_users(users, self.new.address) if access.fault)
            if not (fault := observer.old_trouble() or next(faults, None)):
                break
            observer.node.clock.sleep(RELOAD_POLL_SECONDS)
        return fault


def _refused_reload(observer: PodObserver, names: str) -> Verdict:
    log, detail = running_log(*observer.look().old), f"the API server could not reload {names}"
    cause = tuple(filter(RELOAD_COMPLAINT.match, log))[-1:]
    return Verdict(Outcome.FAILED, f"{detail}: {fatal_line(cause)}" if cause else detail, True, log, cause=cause)
