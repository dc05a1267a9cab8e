"""The list of components, and how to find those that a pod runs."""

from manifestctl.components.api_server import ApiServer
from manifestctl.components.component import Component, ReadFile, no_files
from manifestctl.components.controllers import ControllerManager, Scheduler
from manifestctl.components.etcd import Etcd
from manifestctl.findings import Json
from manifestctl.pod.command_line import CommandLine, programs_of

# Each comes after the one that it needs.
COMPONENTS: dict[str, type[Component]] = {
    kind.program: kind for kind in (Etcd, ApiServer, ControllerManager, Scheduler)
}


def component_of(pod: Json, line: CommandLine, read: ReadFile = no_files) -> Component:
    """A program without a class of its own, such as kube-proxy, gets the plain one."""
    return COMPONENTS.get(line.program, Component)(pod, line, read)


def components_of(pod: Json, read: ReadFile = no_files) -> list[Component]:
    lines = programs_of(pod)
    return [kind(pod, lines[program], read) for program, kind in COMPONENTS.items() if program in lines]


def programs_in(*pods: Json) -> frozenset[str]:
    """Names the components that these pods run."""
    return frozenset(program for pod in pods for program in programs_of(pod) if program in COMPONENTS)


def start_order(pod: Json) -> int:
    """Ranks pods so that each starts after those that it needs. One that nothing needs comes last."""
    needed = [kind.program for kind in dict.fromkeys(kind.needs for kind in COMPONENTS.values()) if kind]
    return min((needed.index(program) for program in programs_of(pod) if program in needed), default=len(needed))
