"""A pod's `status` subresource, through which its kubelet and the scheduler report.

A container that has ended, and that the restart policy would not start again, cannot be reported as
alive. Controllers count on that, as when a Job counts a pod's success.

Upstream: podStatusStrategy, in pkg/registry/core/pod/strategy.go; ValidatePodStatusUpdate, in
pkg/apis/core/validation/validation.go.
"""

from collections import Counter
from collections.abc import Container

from kubeling.machinery import names
from kubeling.machinery.conditions import find_condition
from kubeling.machinery.objects import Object, dig, filled
from kubeling.registry.kinds.gates import dropping
from kubeling.registry.kinds.pod.annotations import check_annotation_changes, check_pod_annotations
from kubeling.registry.kinds.pod.security import check_id
from kubeling.registry.kinds.pod.structs import check_present, matching
from kubeling.registry.rest.kind import Request, status_view
from kubeling.registry.validation.address_warnings import address_warnings
from kubeling.registry.validation.addresses import check_address
from kubeling.registry.validation.checks import Field, Seen
from kubeling.rules.pods import is_sidecar

_STANDARD_CONDITIONS = ("PodScheduled", "Ready", "Initialized", "ContainersReady")


def _check_conditions(conditions: Field) -> None:
    for index, condition in enumerate(conditions.value):
        if condition.get("observedGeneration", 0) < 0:
            conditions[index]["observedGeneration"].invalid("must be a non-negative integer")
        if condition["type"] not in _STANDARD_CONDITIONS:
            conditions[index]["Type"].holding(condition["type"]).must_match(names.qualified_name)


def _check_generation(generation: Field) -> None:
    generation.at_least(0, "must be a non-negative integer")


def _check_addresses(addresses: Field) -> None:
    if not addresses.is_new:
        return
    parsed = [check_address(each.holding(each["ip"].value)) for each in addresses]
    if len(parsed) > 1 and sorted(ip.version if ip else 0 for ip in parsed) != [4, 6]:
        addresses.invalid("may specify no more than one IP for each IP family")


def _check_users(statuses: Field) -> None:
    for status in statuses:
        if "user" in status.value:
            user = status["user"]["linux"]
            for identity in (user["uid"], user["gid"], *user["supplementalGroups"]):
                check_id(identity)


_FIELDS = {
    "conditions": _check_conditions,
    "observedGeneration": _check_generation,
    "nominatedNodeName": matching(names.dns_subdomain),
    "podIPs": _check_addresses,
    "hostIPs": _check_addresses,
    "containerStatuses": _check_users,
    "initContainerStatuses": _check_users,
    "ephemeralContainerStatuses": _check_users,
}


def _validate(pod: Field) -> None:
    spec, status = pod.value["spec"], pod["status"]
    if (annotations := pod["metadata"]["annotations"]).changed:
        check_annotation_changes(annotations)
        check_pod_annotations(annotations, spec)
    check_present(status, _FIELDS)
    status["qosClass"].immutable()
    first = status["hostIPs"][0]["ip"]
    if first.value not in (None, status.value.get("hostIP", "")):
        first.invalid("must be equal to `hostIP`")
    _check_ends_are_final(status["ephemeralContainerStatuses"], "Never")
    if (policy := spec["restartPolicy"]) != "Always":
        sidecars = {c["name"] for c in spec.get("initContainers", ()) if is_sidecar(c)}
        _check_ends_are_final(status["containerStatuses"], policy)
        _check_ends_are_final(status["initContainerStatuses"], policy, sidecars)
    _check_claims(status["resourceClaimStatuses"], spec)


def _check_ends_are_final(statuses: Field, policy: str, restarting: Container[str] = ()) -> None:
    if not statuses.old:
        return
    alive = Counter(new["name"] for new in statuses.value or () if "terminated" not in new["state"])
    for index, old in enumerate(statuses.old):
        code = dig(old, "state", "terminated", "exitCode")
        if code is None or (code and policy == "OnFailure") or old["name"] in restarting:
            continue
        for _ in range(alive[old["name"]]):
            statuses[index]["state"].forbidden("may not be transitioned to non-terminated state")


def _check_claims(statuses: Field, spec: Object) -> None:
    seen: Seen = set()
    declared = {claim["name"] for claim in spec.get("resourceClaims", ())}
    for status in statuses:
        name = status["name"].unique(seen)
        if name.value not in declared:
            name.invalid("must match the name of an entry in `spec.resourceClaims`")
        name.holding(status["resourceClaimName"].value).matches_if_given(names.dns_subdomain)


def _advise(pod: Field) -> list[str]:
    lists = (pod["status"][name] for name in ("podIPs", "hostIPs"))
    return [w for ips in lists for each in ips for w in address_warnings(each["ip"])]


def _prepare(pod: Object, old: Object | None, request: Request) -> Object:
    """A writer that does not know the newer fields leaves them as they are."""
    before = dig(old, "status")
    status = filled(
        dropping("core.v1.PodStatus", request.release)(pod["status"]),
        qosClass=before.get("qosClass"),
        observedGeneration=before.get("observedGeneration"),
    )

    def with_generation(condition: Object) -> Object:
        stored = find_condition(before.get("conditions", ()), condition["type"])
        return filled(condition, observedGeneration=dig(stored, "observedGeneration"))

    if any("observedGeneration" not in condition for condition in status.get("conditions", ())):
        status = status | {"conditions": list(map(with_generation, status["conditions"]))}
    return pod | {"status": status}


STATUS_VIEW = status_view(
    _validate, protects=("ownerReferences", "deletionTimestamp"), advise=_advise, prepare=_prepare
)
