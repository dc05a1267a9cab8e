"""Starts one pod in the rehearsal, and watches it until it works, fails or runs out of time."""

import re
import time
from typing import cast

from manifestctl.components.programs import components_of
from manifestctl.findings import Json
from manifestctl.node.cri import Container, ContainerState, Runtime
from manifestctl.node.probes.run import KINDS, ProbeResult, pod_address, run_probes
from manifestctl.pod.containers import containers_of
from manifestctl.status.checks.model import CheckResult
from manifestctl.writing.rehearsal.containers import NodeParts, ScratchContainer
from manifestctl.writing.rehearsal.judge import Judge, refused_connections
from manifestctl.writing.rehearsal.model import Rehearsal, RehearsalSetup, skipped
from manifestctl.writing.rehearsal.volumes import PodVolumes

POLL_SECONDS = 0.2
PROBE_SECONDS = 5
# For a component that is proven when it is ready. Other programs may have only just begun.
READY_SECONDS = 1.0
STEADY_SECONDS = 4.0
LONGEST_STEADY_SECONDS = 15.0
QUIET_SECONDS = 1.0
LEADS = re.compile(r"successfully acquired lease", re.IGNORECASE)
CAMPAIGNS = re.compile(r"attempting to acquire leader lease", re.IGNORECASE)


class Trial:
    def __init__(self, pod: Json, parts: NodeParts, setup: RehearsalSetup, judge: Judge) -> None:
        self._pod, self._parts, self._setup, self._judge = pod, parts, setup, judge
        self._volumes, self._components = PodVolumes(pod), components_of(pod)
        self._waiting = containers_of(pod)
        self._has_probes = any(kind in spec for _, spec in self._waiting for kind in KINDS)
        self._has_http_probe = any("httpGet" in spec.get(kind, ()) for _, spec in self._waiting for kind in KINDS)
        self._running: list[ScratchContainer] = []
        # The init container that has to end before the next may start.
        self._initial: ScratchContainer | None = None
        # Why an init container could not be tried.
        self._left_out = ""
        self._started_up: set[str] = set()
        self._leads = self._campaigns = False
        self._log_sizes: dict[str, int] = {}
        self._began = self._logged = time.monotonic()
        self._working_since: float | None = None

    def run(self) -> Rehearsal:
        while (result := self._step()) is None:
            # Probes that come less often let a pod that is stuck be seen as idle.
            time.sleep(max(POLL_SECONDS, min(1.0, (time.monotonic() - self._began) / 30)))
        if self._left_out and result.result is CheckResult.PASSED and self._pod is self._setup.pod:
            return skipped(f"{self._left_out}; without that container, {result.reason}")
        return result

    def _step(self) -> Rehearsal | None:
        if ended := self._collect_exits():
            return ended
        self._read_logs()
        container, failing = self._probe()
        if not failing and not self._initial and self._waiting:
            self._start_next()
            return None
        if not self._running:
            return Rehearsal(CheckResult.PASSED, "it ran to completion")
        if failing or self._initial or not all(one.has_started for one in self._running) or self._awaits_lease():
            self._working_since = None
            return self._not_working(container, failing)
        self._working_since = self._working_since or time.monotonic()
        if not self._is_steady(time.monotonic() - self._working_since):
            return None
        return self._collect_exits() or self._passed()

    def _start_next(self) -> None:
        """Starts one init container, or all the main ones."""
        field, _ = self._waiting[0]
        count = 1 if field[1] == "initContainers" else len(self._waiting)
        for _, spec in self._waiting[:count]:
            self._running.append(ScratchContainer(self._pod, spec, self._volumes, self._parts, self._setup))
        if field[1] == "initContainers" and spec.get("restartPolicy") != "Always":
            self._initial = self._running[-1]
        del self._waiting[:count]

    def _collect_exits(self) -> Rehearsal | None:
        for container in [one for one in self._running if one.exit_code is not None]:
            may_end = container is self._initial or self._pod["spec"].get("restartPolicy", "Always") != "Always"
            if container.exit_code or not may_end:
                ended = self._judge.exited(container)
                if container is not self._initial or not self._judge.leaves_out(container, ended):
                    return ended
                self._left_out = ended.reason
            self._running.remove(container)
            self._initial = None if container is self._initial else self._initial
        return None

    def _read_logs(self) -> None:
        for container in self._running:
            start, size = self._log_sizes.get(container.name, 0), container.log_size
            if size > start:
                self._log_sizes[container.name], self._logged = size, time.monotonic()
                # The last read may have ended inside a line.
                text = "\n".join(container.log(max(0, start - 100)))
                self._leads |= bool(LEADS.search(text))
                self._campaigns |= bool(CAMPAIGNS.search(text))

    def _probe(self) -> tuple[ScratchContainer | None, ProbeResult | None]:
        """Returns the first probe that does not pass, with its container."""
        for container in self._running:
            for kind in KINDS:
                if kind not in container.spec or (kind == "startupProbe" and container.name in self._started_up):
                    continue
                if not (result := self._run_probe(container, kind, container.spec[kind])).passed:
                    return container, result
                self._started_up.add(container.name)
            if silence := self._silent_server(container):
                return container, silence
        return None, None

    def _silent_server(self, container: ScratchContainer) -> ProbeResult | None:
        """A server may open its port long before it has read all its files, so it has to answer a request too."""
        address = next((one.address for one in self._components if one.line.container is container.spec), None)
        if self._has_http_probe or not address:
            return None
        request = {"scheme": "HTTPS", "host": address[0], "port": address[1], "path": "/livez"}
        result = self._run_probe(container, "livenessProbe", {"httpGet": request, "timeoutSeconds": PROBE_SECONDS})
        return None if result.status else result._replace(kind="first request")

    def _run_probe(self, container: ScratchContainer, kind: str, probe: Json) -> ProbeResult:
        spec = {key: value for key, value in container.spec.items() if key not in KINDS}
        # Most of a program's start is before it answers, and a long wait for that would hide its exit.
        spec[kind] = {**probe, "timeoutSeconds": min(probe.get("timeoutSeconds", 1), PROBE_SECONDS)}
        kubelet, address, refused = self._setup.kubelet, self._setup.address, refused_connections()
        # The prober asks a runtime for nothing here but to run a command, which the container does itself.
        runtime = cast(Runtime, container)
        if self._pod["spec"].get("hostNetwork") and not kubelet.kubeconfig:
            address = pod_address(self._pod, "", runtime, kubelet)
        subject = Container(container.name, "", container.name, 0, ContainerState.RUNNING)
        (result,) = run_probes(spec, subject, address, runtime, kubelet.gates)
        if "exec" not in probe and not result.passed:
            self._judge.refused_probes += min(1, refused_connections() - refused)
        return result

    def _awaits_lease(self) -> bool:
        return self._campaigns and not self._leads and any(one.holds_election is not False for one in self._components)

    def _not_working(self, container: ScratchContainer | None, failing: ProbeResult | None) -> Rehearsal | None:
        if ended := self._collect_exits():
            return ended
        if container and failing:
            trouble = f"its {failing.kind} does not pass: {failing.detail}"
            stuck = self._judge.stuck(container, trouble, failing)
        elif self._awaits_lease():
            trouble = "it does not become the leader"
            stuck = self._judge.stuck(self._running[0], trouble)
        else:
            trouble, stuck = "its containers are still starting", None
        if not stuck and time.monotonic() - self._began > self._setup.limits.seconds:
            return skipped(f"it had neither come up nor failed after {self._setup.limits.seconds:g} s: {trouble}")
        return stuck

    def _is_steady(self, seconds: float) -> bool:
        if self._has_http_probe and any(component.is_proven_when_ready for component in self._components):
            # What starts after it shows whether it stays up.
            return self._pod is not self._setup.pod or bool(self._setup.followers) or seconds >= READY_SECONDS
        is_quiet = min(self._judge.idle_seconds, time.monotonic() - self._logged) >= QUIET_SECONDS
        return seconds >= (STEADY_SECONDS if is_quiet else LONGEST_STEADY_SECONDS)

    def _passed(self) -> Rehearsal:
        # Whether one with a config file holds an election is in its log alone.
        if not self._leads and any(component.holds_election for component in self._components):
            return skipped("it stayed up, but its log does not show that it leads")
        seen = "it passed its probes" if self._has_probes else "it started, has no probe"
        return Rehearsal(CheckResult.PASSED, f"{seen}{', led' if self._leads else ''} and stayed up")
