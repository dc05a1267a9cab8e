"""Finds settings with which the API server starts, but shuts out kubelets or cannot call webhooks."""

from collections.abc import Iterator

from manifestctl.findings import Finding, Json
from manifestctl.rules.control_plane.inspection import Inspection

# The entries of NO_PROXY that cover every name that ends in .svc.
COVERS_SERVICES = {"*", "svc", ".svc", "*.svc"}


def node_authorizer(inspection: Inspection) -> Iterator[Finding]:
    """A webhook, an ABAC policy or AlwaysAllow may let kubelets in, so only RBAC by itself is reported."""
    authorizers = inspection.configs.get("authorization-config", {}).get("authorizers", ())
    modes = {*(inspection.items("authorization-mode") or ()), *(one["type"] for one in authorizers)}
    flag = inspection.line.flag("authorization-mode") or inspection.line.flag("authorization-config")
    if flag and modes == {"RBAC"}:
        message = f"--{flag.name} has RBAC but not the Node authorizer"
        effect = "kubelets are forbidden and nodes go NotReady, unless the group system:nodes is bound by hand"
        yield Finding("no-node-authorizer", "warning", message, flag.value_field, "put Node before RBAC", effect)


def proxied_webhooks(inspection: Inspection) -> Iterator[Finding]:
    container = inspection.line.container
    if "env" not in container or "envFrom" in container or inspection.line.flag("egress-selector-config-file"):
        return
    entries = {entry.get("name"): (index, entry) for index, entry in enumerate(container["env"])}

    def variable(name: str) -> tuple[int, Json] | None:
        """Go takes the upper-case variable unless it is empty."""
        found = (entries[one] for one in (name, name.lower()) if one in entries)
        return next((one for one in found if one[1].get("value") or "valueFrom" in one[1]), None)

    proxy, exempt = variable("HTTPS_PROXY"), variable("NO_PROXY")
    listed = exempt[1].get("value", "$") if exempt else ""
    if (
        not proxy
        or "$" in listed
        or "{" in listed
        or COVERS_SERVICES & {one.strip().lower() for one in listed.split(",")}
    ):
        return
    yield Finding(
        "proxied-webhooks",
        "warning",
        "HTTPS_PROXY is set, and NO_PROXY does not cover .svc",
        (*inspection.line.field, "env", (exempt or proxy)[0]),
        "add .svc to NO_PROXY; the range of the Services is not enough",
        "calls to webhooks go to the proxy, since they use names that end in .svc",
    )
