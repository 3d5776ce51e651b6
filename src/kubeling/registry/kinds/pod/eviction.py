"""Eviction: a deletion that respects the pod's disruption budget, as `kubectl drain` asks for.

Two evictions at once must not both take the last disruption that a budget allows. So each first
lowers `disruptionsAllowed` by compare and swap, and only then deletes the pod. With none left the
answer is 429, and the client tries again later.

Upstream: EvictionREST, in pkg/registry/core/pod/storage/eviction.go.
"""

from msgspec.structs import replace

from kubeling.machinery import errors
from kubeling.machinery.conditions import condition_holds, conditions_of, set_condition
from kubeling.machinery.objects import EMPTY, Object, is_terminating, name_of, uid_of, with_status
from kubeling.machinery.resources import DISRUPTION_BUDGETS, Resource
from kubeling.registry.rest.deleting import check_preconditions, delete
from kubeling.registry.rest.kind import Kind, Request
from kubeling.registry.rest.registry import Registry
from kubeling.registry.rest.special_kinds import Action
from kubeling.registry.rest.writing import amend
from kubeling.rules.disruption import TARGET, allowing, budgets_over
from kubeling.rules.pods import phase_of

_MOST_UNCONFIRMED = 2000
_EVICTED = {
    "type": TARGET,
    "status": "True",
    "lastProbeTime": None,
    "reason": "EvictionByEvictionAPI",
    "message": "Eviction API: evicting",
}
_SEVERAL_BUDGETS = (
    "This pod has more than one PodDisruptionBudget, which the eviction subresource does not "
    "support."
)


class _PodChanged(Exception):
    """The pod was let off its budget for a state that it may have left."""


async def _evict(registry: Registry, request: Request, eviction: Object) -> Object:
    if eviction["metadata"].get("name") != request.name:
        raise errors.BadRequest("name in URL does not match name in Eviction object")
    options = eviction.get("deleteOptions", EMPTY)
    dry_run = request.dry_run or "dryRun" in options
    request = replace(request, subresource="", dry_run=dry_run)
    # A deletion that is bound to fail must not use up the budget.
    await delete(registry, replace(request, dry_run=True), options, admitted=False)
    while True:
        try:
            await _mark_and_delete(registry, request, options)
        except _PodChanged:
            continue
        return errors.success(code=201)


async def _mark_and_delete(registry: Registry, request: Request, options: Object) -> None:
    pod = await registry.load(request)
    if pod is None:
        raise errors.not_found(request.resource, request.name)
    budget = _budget_over(registry, request, pod)
    if budget:
        write = registry.request(DISRUPTION_BUDGETS, request.namespace, name_of(budget))
        write = replace(write, subresource="status", dry_run=request.dry_run)
        now = registry.timestamp()
        await amend(registry, write, lambda latest: _charged(latest, request.name, now), owns=True)

    def marked(latest: Object) -> Object:
        check_preconditions(request, options.get("preconditions", EMPTY), latest)
        if not budget and latest is not pod:
            raise _PodChanged
        conditions = set_condition(conditions_of(latest), _EVICTED, registry.timestamp())
        return with_status(latest, conditions=conditions)

    uid = uid_of(await amend(registry, request, marked))
    await delete(registry, request, options | {"preconditions": {"uid": uid}}, admitted=False)


def _budget_over(registry: Registry, request: Request, pod: Object) -> Object | None:
    """The budget that evicting the pod would draw on, if any."""
    if is_terminating(pod) or phase_of(pod) in ("Pending", "Succeeded", "Failed"):
        return None
    budgets = budgets_over(pod, registry.table(DISRUPTION_BUDGETS).scan(request.namespace))
    if len(budgets) > 1:
        raise errors.ApiError(_SEVERAL_BUDGETS)
    if budgets and not condition_holds(pod, "Ready"):
        spec, status = budgets[0]["spec"], budgets[0]["status"]
        is_met = status["currentHealthy"] >= status["desiredHealthy"] > 0
        if is_met or spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow":
            return None
    return budgets[0] if budgets else None


def _charged(budget: Object, pod_name: str, now: str) -> Object:
    """The budget with one disruption spent.

    It lists the pod, so that its controller does not give that back.
    """
    status, disrupted = budget["status"], budget["status"].get("disruptedPods", EMPTY)
    if status.get("observedGeneration", 0) < budget["metadata"]["generation"]:
        raise _refusal(budget, "is still being processed by the server.", retryAfterSeconds=10)
    if len(disrupted) > _MOST_UNCONFIRMED:
        raise errors.forbidden(
            DISRUPTION_BUDGETS._replace(plural="poddisruptionbudget"),
            name_of(budget),
            "DisruptedPods map too big - too many evictions not confirmed by PDB controller",
        )
    if status["disruptionsAllowed"] == 0:
        desired, current = status["desiredHealthy"], status["currentHealthy"]
        raise _refusal(budget, f"needs {desired} healthy pods and has {current} currently")
    status = allowing(status, status["disruptionsAllowed"] - 1, now)
    return budget | {"status": status | {"disruptedPods": disrupted | {pod_name: now}}}


def _refusal(budget: Object, why: str, **details: int) -> errors.TooManyRequests:
    message = f"The disruption budget {name_of(budget)} {why}"
    return errors.TooManyRequests(
        "Cannot evict pod as it would violate the pod's disruption budget.",
        {"causes": [{"reason": "DisruptionBudget", "message": message}], **details},
    )


_EVICTION = Kind(
    Resource("policy/v1", "Eviction", "evictions"),
    verbs=("create",),
    older_versions=("policy/v1beta1",),
)
EVICTION_ACTION = Action("eviction", _EVICTION, _evict, body_is_named=False)
