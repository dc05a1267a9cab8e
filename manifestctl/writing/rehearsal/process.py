"""The process in which a rehearsal runs. It gets a setup from the command, and answers with the result."""

import os
import resource
import threading
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from manifestctl.errors import ManifestctlError, describe
from manifestctl.findings import Json
from manifestctl.pod.containers import containers_of
from manifestctl.status.checks.model import CheckResult
from manifestctl.writing.helpers import CommandPipe
from manifestctl.writing.rehearsal.checks import ScratchChecks
from manifestctl.writing.rehearsal.containers import NodeParts, withheld
from manifestctl.writing.rehearsal.hidden import Hidden
from manifestctl.writing.rehearsal.images import running_containers, unpacked_image
from manifestctl.writing.rehearsal.judge import Judge
from manifestctl.writing.rehearsal.model import CannotRehearse, Rehearsal, RehearsalSetup, skipped
from manifestctl.writing.rehearsal.monitor import Monitor
from manifestctl.writing.rehearsal.namespaces import enter_namespaces, host_network, isolate
from manifestctl.writing.rehearsal.oci_runtime import find_oci_runtime
from manifestctl.writing.rehearsal.trial import Trial
from manifestctl.writing.rehearsal.volumes import HostCopy, host_paths, replaced_files


def main() -> None:
    serve(_rehearse)


def serve(work: Callable[[Any, Monitor, Callable[[str], None]], object]) -> None:
    """Does the job that `run_isolated` sends. Where that cannot be done, the answer is a skipped Rehearsal."""
    pipe, turn = CommandPipe(), threading.Lock()

    def finish(answer: object) -> NoReturn:
        turn.acquire()
        pipe.send(answer)
        os._exit(0)

    if not (received := pipe.receive()):
        return
    job, limits = received
    try:
        finish(work(job, Monitor(limits, finish), pipe.tell))
    except (CannotRehearse, ManifestctlError) as error:
        finish(skipped(str(error)))
    except OSError as error:
        finish(skipped(f"it cannot be set up: {error.filename or 'the system'}: {describe(error)}"))
    except Exception as error:
        # A fault of the rehearsal must not keep a change from being made.
        finish(skipped(f"it broke off with {error!r}"))


class Isolation:
    """Making one cuts this process off from the host, and gives it copies of the paths that the pods mount."""

    def __init__(self, setup: RehearsalSetup, monitor: Monitor) -> None:
        self._setup, self._monitor, self._network = setup, monitor, host_network()
        if not setup.pod["spec"].get("hostNetwork"):
            # In a network of its own, a runtime may let any user bind any port.
            self._network.sysctls.update({name: "0" for name in self._network.sysctls if name.endswith("port_start")})
        enter_namespaces()
        self.parts = _node_parts(setup)
        isolate(self._network, setup.address)
        threading.Thread(target=monitor.run, daemon=True).start()
        self._host = HostCopy(setup.live_data)
        self._host.add([path for pod in setup.pods for path in host_paths(pod)])
        for pod in setup.pods:
            self._host.put(replaced_files(pod, setup.live_data), {})
        self._host.put(setup.files, setup.metadata)
        # Containers inherit these from us, and from the runtime they would get more than a shell has.
        # New folders were made above with the command's umask, as they will be on the node.
        os.umask(0o022)
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

    def run(self, pod: Json, doubts: Sequence[str] = ()) -> Rehearsal:
        """Starts a pod, which goes on running, and says whether it came up."""
        judge = Judge(self._monitor, doubts, Hidden(pod, self._host.doubts, self._setup), self._network.listening)
        return Trial(pod, self.parts, self._setup, judge).run()


def _rehearse(setup: RehearsalSetup, monitor: Monitor, tell: Callable[[str], None]) -> Rehearsal:
    isolation, doubts = Isolation(setup, monitor), [*setup.doubts, *withheld(setup.pod)]

    def start(pod: Json) -> Rehearsal:
        tell(f"starting a scratch {pod['metadata']['name']}")
        return isolation.run(pod)

    checks = ScratchChecks(setup, setup.checks) if setup.checks else None
    for pod in setup.stand_ins:
        if (stand_in := start(pod)).result != CheckResult.PASSED:
            # The pod may still refuse its own flags or files.
            doubts.insert(0, f"the scratch {pod['metadata']['name']} did not come up ({stand_in.reason})")
            break
        if checks:
            checks.fill(pod)
    result = isolation.run(setup.pod, doubts)
    return result._replace(checks=checks.run(start)) if checks and result.result is CheckResult.PASSED else result


def _node_parts(setup: RehearsalSetup) -> NodeParts:
    running = running_containers(setup.kubelet)
    names = {spec["image"] for pod in setup.pods for _, spec in containers_of(pod)}
    images = {name: unpacked_image(name, setup.kubelet, running) for name in sorted(names)}
    variables = (item for container in running for item in (container.environment or {}).items())
    services = {name: value for name, value in variables if name.startswith(("KUBERNETES_SERVICE_", "KUBERNETES_PORT"))}
    return NodeParts(find_oci_runtime(setup.kubelet, running), images, services)
