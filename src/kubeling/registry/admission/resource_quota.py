"""The ResourceQuota plugin: charges a write to its namespace's quotas, before it is stored.

A quota allows ten pods, nine exist, and two more are created at the same moment. If each write
counted the pods, both would find room. So the plugin does not count. It adds the new object's usage
to the quota's `status.used`, by compare and swap. One of the two writes loses the swap, reads the
quota again, finds it full and is refused.

The write may still fail after it has been charged, and a deletion is not seen here at all. So
`status.used` errs on the high side, until the quota controller counts what really exists.

Upstream: `QuotaAdmission`, in staging/src/k8s.io/apiserver/pkg/admission/plugin/resourcequota.
Differs: each request updates the quota by itself. Kubernetes queues the requests of a namespace,
and charges all that are waiting in one update.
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

    async def validate(self, attributes: AdmissionAttributes) -> None:
        if not may_use_more(attributes):
            return
        namespace = attributes.request.namespace
        add_usage = partial(_charged, attributes, self.registry.clock.now())
        quotas = self.registry.table(RESOURCE_QUOTAS).scan(namespace)
        # All are asked before any is charged, so that a refusal leaves no charge behind.
        affected = [name_of(quota) for quota in quotas if add_usage(quota) is not quota]
        if attributes.request.dry_run:
            return
        for name in affected:
            request = self.registry.request(RESOURCE_QUOTAS, namespace, name)
            request = replace(request, subresource="status")
            with contextlib.suppress(NotFound):
                await amend(self.registry, request, add_usage, owns=True)


def may_use_more(attributes: AdmissionAttributes) -> bool:
    request, obj, old = attributes.request, attributes.obj, attributes.old
    if obj is None or isinstance(request.kind, AnsweringKind):
        return False
    if old is None:
        return not request.subresource
    if writes(attributes, PODS):  # a deadline moves a pod to another scope
        return ("activeDeadlineSeconds" in obj["spec"]) != ("activeDeadlineSeconds" in old["spec"])
    grows = request.resource == PERSISTENT_VOLUME_CLAIMS
    return grows or resizes(attributes) or writes(attributes, SERVICES)


def _charged(attributes: AdmissionAttributes, now: float, quota: Object) -> Object:
    """The quota with this write added to its usage. Raises Forbidden if there is no room."""
    resource, obj, name = attributes.request.resource, object_of(attributes), name_of(quota)
    hard, used = (amounts(quota["status"].get(side, EMPTY)) for side in ("hard", "used"))
    limited = limited_names(hard, resource)
    if not limited or not covers(quota, resource, obj):
        return quota
    if resource == PODS and (unstated := _unstated(obj["spec"], limited)):
        raise refusal(attributes, f"failed quota: {name}: must specify {'; '.join(unstated)}")
    if any(each not in used for each in limited):
        raise refusal(
            attributes, f"status unknown for quota: {name}, resources: {','.join(limited)}"
        )
    wanted = excess(charge(quota, resource, obj, now), charge(quota, resource, attributes.old, now))
    total = add_amounts(used, wanted)
    if over := sorted(each for each in wanted if total[each] > hard[each]):
        figures = {"requested": wanted, "used": used, "limited": hard}
        shown = ", ".join(f"{label}: {_listed(over, of)}" for label, of in figures.items())
        raise refusal(attributes, f"exceeded quota: {name}, {shown}")
    return with_status(quota, used={n: str(q) for n, q in total.items()}) if wanted else quota


def _unstated(spec: Object, limited: list[str]) -> list[str]:
    """A quota on CPU or memory cannot count a container that states none. This names those."""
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
