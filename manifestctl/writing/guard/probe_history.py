"""Remembers each probe's results, so that a failure counts only when it would for the kubelet."""

from manifestctl.findings import Json
from manifestctl.node.health.judge import PodObservation
from manifestctl.pod.containers import lasting_containers

# However lenient a manifest is, a probe that has failed for this long has failed.
LONGEST_LAPSE_SECONDS = 120


class ProbeHistory:
    """`started_up` has the ids of the containers whose startup probe has passed."""

    def __init__(self, pod: Json) -> None:
        self.pod = pod
        self.started_up: set[str] = set()
        self.has_any_passed = False
        self.is_lapse = False
        self._passed_at: dict[tuple[str, str], float] = {}

    def add(self, seen: PodObservation) -> None:
        """Sets `is_lapse` if probes fail, but each has passed too recently to have reached its failureThreshold."""
        lapses = []
        for spec in lasting_containers(self.pod):
            if (container := seen.generation.latest(spec["name"])) is None:
                continue
            for result in seen.probes.get(container.id, ()):
                key = container.id, result.kind
                if result.passed:
                    self._passed_at[key], self.has_any_passed = seen.time, True
                    if result.kind == "startupProbe":
                        self.started_up.add(container.id)
                elif result.passed is False:
                    failing_for = seen.time - self._passed_at.get(key, float("-inf"))
                    lapses.append(failing_for <= _tolerated_seconds(spec[result.kind]))
        self.is_lapse = bool(lapses) and all(lapses)


def _tolerated_seconds(probe: Json) -> float:
    """The kubelet tries once in each period, so a shorter lapse cannot fail it often enough."""
    return float(min((probe["failureThreshold"] - 1) * probe["periodSeconds"], LONGEST_LAPSE_SECONDS))
