"""Waits for the API server to reload its configs, and checks that it still serves the node's clients."""

import re
from collections.abc import Callable, Collection

from manifestctl.node.components import api_server_address
from manifestctl.node.config_reloads import last_reloads
from manifestctl.node.kube_api.users import api_users, try_users
from manifestctl.node.logs.container import last_lines
from manifestctl.node.logs.fatal_line import fatal_line
from manifestctl.store.outcomes import Outcome
from manifestctl.writing.guard.verdict import SAVED_LINES, Verdict
from manifestctl.writing.observer import PodObserver

POLL_SECONDS = 3.0
# The server looks at each file once a minute, and then may take another to try the new settings.
SHORTEST_WAIT = 150.0
COMPLAINT = re.compile(r"E\d{4} .*(authentication|authorization|encryption) config")


def verify_reload(
    observer: PodObserver,
    since: float,
    timeout: float,
    worked: Collection[str],
    require_turn: Callable[[], None],
    tell: Callable[[str], None],
) -> Verdict:
    """`worked` has the kubeconfigs that worked before the change."""
    change, clock = observer.change, observer.clock
    pod, names = change.effects[0].new, ", ".join(f"--{flag}" for flag in change.reloads)
    deadline = clock.monotonic() + max(timeout, SHORTEST_WAIT)
    tell(f"waiting for the API server to reload {names}, which takes up to a minute")
    while clock.monotonic() < deadline:
        require_turn()
        found = last_reloads(pod, observer.kubelet)
        fresh = [reload for flag, reload in (found or {}).items() if flag in change.reloads and reload.time >= since]
        if not all(reload.has_worked for reload in fresh):
            is_ignored = sum(not reload.has_worked for reload in fresh) == len(change.reloads)
            return _refusal(observer, names)._replace(is_ignored=is_ignored)
        # A config that locks us out hides the metrics too.
        is_reloaded = len(fresh) == len(change.reloads)
        if (is_reloaded or found is None) and (fault := _lasting_fault(observer, worked)):
            return Verdict(Outcome.FAILED, f"after the change to {names}, {fault}", True, _log(observer))
        if is_reloaded:
            return Verdict(Outcome.HEALTHY, f"the API server has reloaded {names}, and still serves", True)
        clock.sleep(POLL_SECONDS)
    hint = f"manifestctl restart {change.name} makes it read the file"
    return Verdict(Outcome.UNKNOWN, f"the API server has reported no reload of {names}", True, hint=hint)


def verify_serving(observer: PodObserver, worked: Collection[str]) -> Verdict:
    """Checks a server that has its earlier files back, and never took up others."""
    if fault := _lasting_fault(observer, worked):
        return Verdict(Outcome.FAILED, fault, True)
    return Verdict(Outcome.HEALTHY, "the API server was not restarted, and still serves", True)


def _refusal(observer: PodObserver, names: str) -> Verdict:
    log, detail = _log(observer), f"the API server could not reload {names}"
    cause = tuple(filter(COMPLAINT.match, log))[-1:]
    return Verdict(Outcome.FAILED, f"{detail}: {fatal_line(cause)}" if cause else detail, True, log, cause=cause)


def _lasting_fault(observer: PodObserver, worked: Collection[str]) -> str:
    """A server may be unready for a moment while it changes its keys."""
    users = [user for user in api_users(observer.kubelet, ()) if user.kubeconfig in worked]
    fault = ""
    for _ in range(5):
        accesses = try_users(users, api_server_address(observer.change.effects[0].new))
        if not (fault := observer.old_trouble() or next((str(one) for one in accesses if one.fault), "")):
            break
        observer.clock.sleep(POLL_SECONDS)
    return fault


def _log(observer: PodObserver) -> tuple[str, ...]:
    running = (one for generation in observer.look().old for one in generation.containers if one.state == "running")
    return tuple(line for container in running for line in last_lines(container.log_path, SAVED_LINES))
