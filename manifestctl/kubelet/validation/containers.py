"""Checks regular, init and sidecar containers."""

from collections.abc import Iterable

from manifestctl.findings import FieldPath, Json
from manifestctl.kubelet.validation.checks import distinct, each, forbidden, one_of, struct
from manifestctl.kubelet.validation.environment import ENV, ENV_FROM
from manifestctl.kubelet.validation.formats import LABEL, PORT, PORT_NAME, UNPADDED
from manifestctl.kubelet.validation.mounts import MOUNTS, devices
from manifestctl.kubelet.validation.probes import HOOKS_AND_PROBES
from manifestctl.kubelet.validation.resources import RESOURCES
from manifestctl.kubelet.validation.restarts import resize_policy, restart_policy, restart_rules
from manifestctl.kubelet.validation.review import Check, Review
from manifestctl.kubelet.validation.security import CONTAINER_SECURITY

PULL_POLICY = one_of("Always", "IfNotPresent", "Never")


def _same_port_on_host(port: Json, field: FieldPath, review: Review) -> None:
    number = port.get("containerPort")
    if number and port.get("hostPort") != number and "hostNetwork" in review.spec and field[1] == "containers":
        review.conflict((*field, "hostPort"), f"must equal containerPort, {number}, under hostNetwork", "remove it")


CONTAINER_PORT = struct(
    _same_port_on_host,
    required="containerPort",
    name=PORT_NAME,
    containerPort=PORT,
    hostPort=PORT,
    protocol=one_of("TCP", "UDP", "SCTP"),
)
ANY_CONTAINER: dict[str, Check] = {
    "name": LABEL,
    "image": UNPADDED,
    "imagePullPolicy": PULL_POLICY,
    "terminationMessagePolicy": one_of("File", "FallbackToLogsOnError"),
    "ports": each(CONTAINER_PORT, unique="name"),
    "env": ENV,
    "envFrom": ENV_FROM,
    "volumeMounts": MOUNTS,
    "volumeDevices": devices,
    "resources": RESOURCES,
    "resizePolicy": resize_policy,
    "restartPolicy": restart_policy,
    "restartPolicyRules": restart_rules,
    "securityContext": CONTAINER_SECURITY,
}
ONLY_FOR_SIDECARS = forbidden("in an init container", "remove it, or make a sidecar with restartPolicy: Always")
LONG_RUNNING = struct(required="name image", **ANY_CONTAINER, **HOOKS_AND_PROBES)
RUN_ONCE = struct(required="name image", **ANY_CONTAINER, **dict.fromkeys(HOOKS_AND_PROBES, ONLY_FOR_SIDECARS))


def _container(container: Json, field: FieldPath, review: Review) -> None:
    review.container = container
    is_long_running = field[1] == "containers" or container.get("restartPolicy") == "Always"
    (LONG_RUNNING if is_long_running else RUN_ONCE)(container, field, review)


CONTAINERS = each(_container)


def across_containers(spec: Json, field: FieldPath, review: Review) -> None:
    """Init containers run one at a time, so their ports clash only with their own."""
    everyone = list(review.containers())
    if len(everyone) > 1:
        distinct((((*place, "name"), container.get("name")) for place, container in everyone), review)
    regular = len(spec.get("containers", ()))
    _distinct_host_ports(everyone[:regular], review)
    for init in everyone[regular:]:
        _distinct_host_ports([init], review)


def _distinct_host_ports(containers: Iterable[tuple[FieldPath, Json]], review: Review) -> None:
    seen: dict[tuple[int, str, str], FieldPath] = {}
    for place, container in containers:
        for index, port in enumerate(container.get("ports", ())):
            if number := port.get("hostPort"):
                field = (*place, "ports", index)
                if (first := seen.setdefault((number, port["protocol"], port.get("hostIP", "")), field)) != field:
                    review.duplicate((*field, "hostPort"), f"port {number} of the node", first)
