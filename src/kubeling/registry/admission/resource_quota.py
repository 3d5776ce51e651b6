"""Claims what a write will use from each quota that covers it, ahead of the write itself.

The claim is a compare-and-swap on the quota's status, so writes that race cannot overdraw it.
If the write then fails, the quota controller gives the claim back.
"""

import contextlib
from functools import partial

from msgspec.structs import replace

from kubeling.machinery.errors import NotFound
from kubeling.machinery.objects import EMPTY, Object, dig, name_of, with_status
from kubeling.machinery.resources import PERSISTENT_VOLUME_CLAIMS, PODS, RESOURCE_QUOTAS, SERVICES
from kubeling.registry.admission.attributes import object_of, refusal, resizes, writes
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.kind import Request
from kubeling.registry.rest.special_kinds import AnsweringKind
from kubeling.registry.rest.writing import amend
from kubeling.rules.pods import Amounts, add_amounts, all_containers, amounts
from kubeling.rules.quota.scopes import charge, covers
from kubeling.rules.quota.usage import excess, limited_names

_EVERY_CONTAINER_MUST_STATE = {
    "cpu": ("requests", "cpu"),
    "memory": ("requests", "memory"),
    "requests.cpu": ("requests", "cpu"),
    "requests.memory": ("requests", "memory"),
    "limits.cpu": ("limits", "cpu"),
    "limits.memory": ("limits", "memory"),
}


class ResourceQuota(AdmissionPlugin):
    def applies(self, request: Request) -> bool:
        return bool(self.registry.table(RESOURCE_QUOTAS).named(request.namespace))

    async def validate(self, attempt: AdmissionAttributes) -> None:
        if not _may_use_more(attempt):
            return
        namespace = attempt.request.namespace
        claim = partial(_claimed, attempt, self.registry.clock.now())
        quotas = self.registry.table(RESOURCE_QUOTAS).scan(namespace)
        # All are asked before any is charged, so that a refusal leaves no claim behind.
        charged = [name_of(quota) for quota in quotas if claim(quota) is not quota]
        for name in () if attempt.request.dry_run else charged:
            request = self.registry.request(RESOURCE_QUOTAS, namespace, name)
            with contextlib.suppress(NotFound):
                await amend(self.registry, replace(request, subresource="status"), claim)


def _may_use_more(attempt: AdmissionAttributes) -> bool:
    request, obj, old = attempt.request, attempt.obj, attempt.old
    if obj is None or isinstance(request.kind, AnsweringKind):
        return False
    if old is None:
        return not request.subresource
    if writes(attempt, PODS):  # a deadline moves a pod to another scope
        return ("activeDeadlineSeconds" in obj["spec"]) != ("activeDeadlineSeconds" in old["spec"])
    grows = request.resource == PERSISTENT_VOLUME_CLAIMS
    return grows or resizes(attempt) or writes(attempt, SERVICES)


def _claimed(attempt: AdmissionAttributes, now: float, quota: Object) -> Object:
    """The quota with the attempt's claim in it. Raises Forbidden if there is no room."""
    resource, obj, name = attempt.request.resource, object_of(attempt), name_of(quota)
    hard, used = (amounts(quota["status"].get(side, EMPTY)) for side in ("hard", "used"))
    limited = limited_names(hard, resource)
    if not limited or not covers(quota, resource, obj):
        return quota
    if resource == PODS and (unstated := _unstated(obj["spec"], limited)):
        raise refusal(attempt, f"failed quota: {name}: must specify {'; '.join(unstated)}")
    if any(each not in used for each in limited):
        raise refusal(attempt, f"status unknown for quota: {name}, resources: {','.join(limited)}")
    wanted = excess(charge(quota, resource, obj, now), charge(quota, resource, attempt.old, now))
    total = add_amounts(used, wanted)
    if over := sorted(each for each in wanted if total[each] > hard[each]):
        figures = {"requested": wanted, "used": used, "limited": hard}
        shown = ", ".join(f"{label}: {_listed(over, of)}" for label, of in figures.items())
        raise refusal(attempt, f"exceeded quota: {name}, {shown}")
    return with_status(quota, used={n: str(q) for n, q in total.items()}) if wanted else quota


def _unstated(spec: Object, limited: list[str]) -> list[str]:
    if any(dig(spec, "resources", *path) for path in _EVERY_CONTAINER_MUST_STATE.values()):
        return []
    containers = list(all_containers(spec | {"ephemeralContainers": None}))
    silent = {
        name: sorted(c["name"] for c in containers if dig(c, "resources", *path) is None)
        for name in limited
        if (path := _EVERY_CONTAINER_MUST_STATE.get(name))
    }
    return [f"{name} for: {','.join(names)}" for name, names in silent.items() if names]


def _listed(names: list[str], figures: Amounts) -> str:
    return ",".join(f"{name}={figures[name]}" for name in names)
