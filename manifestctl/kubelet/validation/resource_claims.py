"""Checks claims on devices, in the releases that let a static pod name them."""

from manifestctl.findings import FieldPath, Json, quoted
from manifestctl.kubelet.validation.checks import anything, by_release, choice, each, every, struct
from manifestctl.kubelet.validation.formats import LABEL, SUBDOMAIN
from manifestctl.kubelet.validation.review import Review

TARGET = struct(
    choice(["resourceClaimName", "resourceClaimTemplateName"]),
    resourceClaimName=SUBDOMAIN,
    resourceClaimTemplateName=SUBDOMAIN,
)


def _refused(claim: Json, field: FieldPath, review: Review) -> None:
    review.reject("api-reference", field, "a static pod cannot use a ResourceClaim", "remove resourceClaims")


POD_CLAIM = every(
    struct(required="name", name=LABEL),
    by_release("nested-claim-source", struct(required="source", source=TARGET), TARGET),
    by_release("rejects-resource-claims", _refused),
)
POD_CLAIMS = by_release("rejects-api-references", anything, each(POD_CLAIM, unique="name"))
CONTAINER_CLAIMS = each(struct(required="name", request=LABEL))


def container_claims(claims: list[Json], field: FieldPath, review: Review) -> None:
    """A container uses either a whole claim or distinct requests in it."""
    CONTAINER_CLAIMS(claims, field, review)
    taken: dict[str, dict[str, FieldPath]] = {}
    for index, claim in enumerate(claims):
        if not (name := claim.get("name")):
            continue
        requests, request = taken.setdefault(name, {}), claim.get("request", "")
        if first := (requests.get(request) or requests.get("")) if request else next(iter(requests.values()), None):
            review.duplicate((*field, index), f"the claim {quoted(name)}", first)
        requests[request] = (*field, index)
        if name not in review.claims:
            review.invalid((*field, index, "name"), f"is {quoted(name)}, which is not in spec.resourceClaims")
