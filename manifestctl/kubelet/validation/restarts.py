"""Checks a container's own restart and resize policies."""

from manifestctl.findings import FieldPath, Json
from manifestctl.kubelet.validation.checks import by_release, each, forbidden, one_of, struct
from manifestctl.kubelet.validation.review import Review

ANY_POLICY = one_of("Always", "OnFailure", "Never")
INIT_POLICY = by_release("container-restart-rules", ANY_POLICY, one_of("Always"))
REGULAR_POLICY = by_release(
    "container-restart-rules", ANY_POLICY, forbidden("on a regular container", "move it to the pod's spec")
)
RULES = each(
    struct(
        required="action exitCodes",
        action=by_release("restart-all-containers", one_of("Restart", "RestartAllContainers"), one_of("Restart")),
        exitCodes=struct(required="operator", operator=one_of("In", "NotIn"), values=each(at_most=255)),
    ),
    at_most=20,
)
RESIZE_POLICY = each(
    struct(
        required="resourceName restartPolicy",
        resourceName=one_of("cpu", "memory"),
        restartPolicy=one_of("NotRequired", "RestartContainer"),
    ),
    unique="resourceName",
)


def _is_init(field: FieldPath) -> bool:
    return field[1] == "initContainers"


def restart_policy(policy: str, field: FieldPath, review: Review) -> None:
    (INIT_POLICY if _is_init(field) else REGULAR_POLICY)(policy, field, review)


def restart_rules(rules: list[Json], field: FieldPath, review: Review) -> None:
    if not rules or not review.release.has("container-restart-rules"):
        return
    policy = review.container.get("restartPolicy")
    if policy is None:
        review.missing((*field[:-1], "restartPolicy"), "with restartPolicyRules")
    elif policy == "Always" and _is_init(field) and not review.release.has("restart-all-containers"):
        review.forbidden(field, "in a sidecar")
    RULES(rules, field, review)


def resize_policy(policies: list[Json], field: FieldPath, review: Review) -> None:
    if policies and _is_init(field) and not review.release.has("init-resize-policy"):
        review.forbidden(field, "in an init container")
        return
    RESIZE_POLICY(policies, field, review)
    obstacle = _obstacle_to_restart(field, review)
    for index, policy in enumerate(policies):
        if obstacle and policy.get("restartPolicy") == "RestartContainer":
            review.conflict((*field, index, "restartPolicy"), f"asks for a restart, {obstacle}", "write NotRequired")


def _obstacle_to_restart(field: FieldPath, review: Review) -> str:
    if review.spec["restartPolicy"] == "Never":
        return "but the pod's restartPolicy is Never"
    runs_once = _is_init(field) and review.container.get("restartPolicy") != "Always"
    return "but an init container runs once" if runs_once and review.release.has("init-resize-never-restarts") else ""
