"""ResourceClaim, a request for devices, and ResourceClaimTemplate, from which each pod gets one.

The spec of neither can change. `adminAccess` reaches devices that others are using, so it needs a
label on the namespace.

Upstream: pkg/registry/resource/resourceclaim/strategy.go; pkg/registry/resource/utils.go.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

from kubeling.machinery import errors
from kubeling.machinery.objects import Object, dig, is_terminating
from kubeling.machinery.resources import NAMESPACES, RESOURCE_CLAIM_TEMPLATES, RESOURCE_CLAIMS
from kubeling.registry.kinds.gates import drop_disabled_fields
from kubeling.registry.kinds.resource.claim_spec import SPEC_DEFAULTS, check_spec
from kubeling.registry.kinds.resource.claim_status import STATUS_VIEW
from kubeling.registry.rest.columns import AGE, NAME, Column
from kubeling.registry.rest.kind import Deletion, Request
from kubeling.registry.rest.registry import Registry
from kubeling.registry.rest.special_kinds import ClaimingKind
from kubeling.registry.validation.checks import Field
from kubeling.registry.validation.metadata import check_annotations, check_labels

_ADMIN_LABEL = "resource.kubernetes.io/admin-access"


def _new_admin_access(new: Object, old: Object | None) -> Iterator[Field]:
    """The fields by which this write asks for admin access, or grants it."""
    root = Field(new)
    if old is None:
        spec = root["spec"]["spec"] or root["spec"]
        # Kubernetes reports a template's requests under the path of a claim's.
        for request in root["spec"].holding(spec.value)["devices"]["requests"]:
            if request["exactly"]["adminAccess"].value:
                yield request["adminAccess"]
    elif dig(old, "status", "allocation") is None:
        for result in root["status"]["allocation"]["devices"]["results"]:
            if result["adminAccess"].value:
                yield result["adminAccess"]


@asynccontextmanager
async def _admin_access(
    registry: Registry, request: Request, new: Object | None, old: Object | None
) -> AsyncIterator[Object | None]:
    """Access to devices that others are using is something that only a namespace can grant."""
    if new and (asked := next(_new_admin_access(new, old), None)) is not None:
        namespace = registry.table(NAMESPACES).get(("", request.namespace))
        if dig(namespace, "metadata", "labels", _ADMIN_LABEL) != "true":
            asked.forbidden(
                f"admin access to devices requires the `{_ADMIN_LABEL}: true` label on the "
                "containing namespace"
            )
            raise errors.invalid(request.resource, request.name, asked.found)
    yield new


def _validate_template(template: Field) -> None:
    spec = template["spec"].immutable()
    check_labels(spec["metadata"]["labels"])
    check_annotations(spec["metadata"]["annotations"])
    for name, value in spec["metadata"].value.items():
        if name not in ("labels", "annotations") and value is not None:
            spec["metadata"][name].forbidden("cannot be set")
    check_spec(spec["spec"])


def _state(claim: Object, _: float) -> str:
    allocated = "allocation" in claim["status"]
    states = {
        "deleted": is_terminating(claim),
        "allocated": allocated,
        "reserved": "reservedFor" in claim["status"],
        "pending": not allocated and not is_terminating(claim),
    }
    return ",".join(state for state, holds in states.items() if holds)


RESOURCE_CLAIM = ClaimingKind(
    RESOURCE_CLAIMS,
    defaults=SPEC_DEFAULTS,
    prepare=drop_disabled_fields,
    validate=lambda claim: check_spec(claim["spec"].immutable()),
    claims=_admin_access,
    subresources=[STATUS_VIEW],
    columns=[NAME, Column("State", _state), AGE],
    deletion=Deletion(returns_object=True),
)
RESOURCE_CLAIM_TEMPLATE = ClaimingKind(
    RESOURCE_CLAIM_TEMPLATES,
    defaults=SPEC_DEFAULTS,
    prepare=drop_disabled_fields,
    validate=_validate_template,
    claims=_admin_access,
    deletion=Deletion(returns_object=True),
)
