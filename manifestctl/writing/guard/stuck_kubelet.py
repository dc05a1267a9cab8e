"""Recognises a kubelet that cannot replace a pod, and restarts it with the user's consent.

A kubelet that has not heard from the API server since it started stops no pod, and so starts no successor. If the pod
is the API server itself, only another restart of the kubelet gets out of that.
"""

import shlex
import subprocess

from manifestctl.node.apiserver import server_version
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.health.judge import STEADY_SECONDS
from manifestctl.node.logs.journal import has_heard
from manifestctl.store.outcomes import Outcome
from manifestctl.writing.guard.pipe import CommandPipe
from manifestctl.writing.guard.verdict import Verdict
from manifestctl.writing.model import Workspace
from manifestctl.writing.observer import Generations, PodObserver

CERTAIN = "the kubelet has not heard from the API server since it started, and until then it replaces no pod"
LIKELY = "the kubelet does not stop the old pod, as happens when it was restarted while the API server was down"
RESTART_SECONDS = 120
RECHECK_SECONDS = 5.0


class StuckKubelet:
    def __init__(self, workspace: Workspace, observer: PodObserver, pipe: CommandPipe) -> None:
        self.workspace, self.observer, self.pipe, self.clock = workspace, observer, pipe, observer.clock
        self._has_asked = self._has_acted = False
        self._consent: bool | None = workspace.options.restart_kubelet or None
        self._checked, self._evidence = float("-inf"), ""
        self._last_idle = self.clock.monotonic()

    def judge(self, found: Generations, is_overdue: bool) -> Verdict | None:
        """Returns None if something else holds the pod up. Without the kubelet's log, only a long delay tells."""
        if not found.old_is_running:
            self._last_idle = self.clock.monotonic()
        kubelet = self.observer.running_kubelet()
        evidence = self._look_for_evidence(kubelet) if kubelet and not self._has_acted else ""
        if not (kubelet and (evidence == CERTAIN or (evidence and is_overdue))):
            return None
        self.pipe.tell(evidence)
        if found.old_is_running:
            hint = "it catches up once the API server answers; restarting it now would run both pods side by side"
            is_lasting = self.clock.monotonic() - self._last_idle > STEADY_SECONDS
            return Verdict(Outcome.UNKNOWN, evidence, evidence == CERTAIN and is_lasting, hint=hint)
        return self._rescue(self.workspace.options.kubelet_restart_command or kubelet.restart_command, evidence)

    def _rescue(self, command: tuple[str, ...], evidence: str) -> Verdict:
        way_out = f"no old container runs, so restart the kubelet: `{shlex.join(command)}`"
        name = self.observer.change.name
        hint = f"{way_out}, or have that done and verified: manifestctl restart {name} --restart-kubelet"
        verdict = Verdict(Outcome.FAILED, evidence, hint=hint, stalled=True)
        consent = self._has_consent(shlex.join(command))
        if consent is False and evidence == CERTAIN:
            return verdict._replace(final=True)
        if consent is False:
            self.pipe.tell(f"{way_out}; still watching")
        elif consent and (fault := self._restart(command)):
            return verdict._replace(detail=f"{evidence}; {fault}", final=True, hint="see --kubelet-restart-command")
        return verdict

    def _look_for_evidence(self, kubelet: Kubelet) -> str:
        if self.clock.monotonic() - self._checked > RECHECK_SECONDS:
            self._evidence = _evidence(kubelet)
            self._checked = self.clock.monotonic()
        return self._evidence

    def _has_consent(self, command: str) -> bool | None:
        if self._consent is None and not self._has_asked:
            self._has_asked = True
            self.pipe.ask(f"No old container runs. Restart the kubelet with `{command}`?")
        elif self._consent is None:
            # The answer is acted on at the next look, which shows whether an old container has started meanwhile.
            self._consent = self.pipe.answer()
            return None
        return self._consent

    def _restart(self, command: tuple[str, ...]) -> str:
        """Restarts the kubelet, and returns what went wrong, if anything."""
        self._has_acted = True
        self.pipe.tell(f"restarting the kubelet: {shlex.join(command)}")
        try:
            # No pipe is given to it, since a kubelet started by a plain script would hold that open for good.
            code = subprocess.run(command, stdin=subprocess.DEVNULL, timeout=RESTART_SECONDS).returncode
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"`{shlex.join(command)}` failed: {error}"
        return f"`{shlex.join(command)}` exited with code {code}" if code else ""


def _evidence(kubelet: Kubelet) -> str:
    heard = has_heard(kubelet)
    if heard:
        return ""
    server = server_version(kubelet)
    if server and not server.trouble:
        return ""
    return CERTAIN if heard is False else LIKELY
