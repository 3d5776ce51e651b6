"""Writes each quota's usage, without undoing what admission has just added.

Admission adds to `status.used` just before it stores an object. A count taken in between would miss
that object, lower the usage, and let one too many in. So such a rise is taken for a *reservation*.
It stands until its object is seen, or for two seconds, after which the creation must have failed.

Upstream: `syncResourceQuota`, in pkg/controller/resourcequota/resource_quota_controller.go.
Differs: Kubernetes has no reservations. What a failed creation added stays there until the next
count.
"""

from typing import NamedTuple

from kubeling.client.informer import by_namespace
from kubeling.controllers.resource_quota.totals import Totals, full_charge
from kubeling.controllers.shared.served_resources import ServedResources
from kubeling.machinery.objects import (
    EMPTY,
    Key,
    Object,
    is_terminating,
    key_of,
    namespace_of,
    updated,
)
from kubeling.machinery.quantity import Quantity
from kubeling.machinery.resources import PODS, RESOURCE_QUOTAS, Resource
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Plan, Update
from kubeling.rules.pods import Amounts, add_amounts, amounts
from kubeling.rules.quota.usage import excess, limited_names

_RESERVED_SECONDS = 2


class _Reserved(NamedTuple):
    """What admission has added to a quota for objects that have not been seen yet."""

    amounts: Amounts
    lapse_at: float


_NONE_RESERVED = _Reserved({}, 0)


class ResourceQuotaController(Controller[Key]):
    name = "resourcequota-controller"

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._reserved: dict[Key, _Reserved] = manager.remember(f"{self.name}/reserved", dict)
        self._totals: dict[Key, Totals] = {}
        manager.informer(PODS).expect(by_namespace)
        self._quotas = manager.informer(RESOURCE_QUOTAS)
        self._quotas.on_change(self._on_quota_change)
        self._served = ServedResources(self, self._on_object_change, self._recount_all)

    async def observe(self, key: Key) -> None:
        """Makes a quota's first count, in turns, since a namespace may be large."""
        if key in self._totals or not (quota := self._quotas.get(key)):
            return
        informers = self._served.informers
        found = {r: informers[r].unordered(by_namespace, key[0]) for r in self._limited(quota)}
        totals = self._totals[key] = Totals()  # it takes in each change from this instant on
        try:
            for resource, objects in found.items():
                await totals.count(quota, resource, objects)
        except BaseException:
            self._totals.pop(key, None)
            raise

    def plan(self, key: Key, now: float) -> Plan:
        quota = self._quotas.get(key)
        if quota is None or key not in self._totals:  # whatever dropped them has woken the key
            return NOTHING_TO_DO
        hard = quota["spec"].get("hard")
        reserved = self._reserved_at(key, now)
        recorded = {n: amount for n, amount in _used(quota).items() if n in (hard or ())}
        names = (name for resource in self._limited(quota) for name in _names(quota, resource))
        counted = dict.fromkeys(names, Quantity()) | self._totals[key].amounts(now)
        used = recorded | counted
        # The usage may stay above the count by what is reserved, but is never raised for that.
        for name, most in add_amounts(counted, reserved.amounts).items():
            if name in counted and name in recorded:
                used[name] = max(counted[name], min(recorded[name], most))
        spelled = {name: str(amount) for name, amount in used.items()}
        status = updated({}, hard=hard, used=spelled or None)
        steps = [Update(RESOURCE_QUOTAS, quota | {"status": status}, "status")]
        is_right = used == _used(quota) and hard == quota["status"].get("hard")
        moments = (reserved.lapse_at, *self._totals[key].lapses())
        recheck_at = min((moment for moment in moments if moment > now), default=None)
        return Plan(() if is_right else steps, recheck_at)

    def _limited(self, quota: Object) -> list[Resource]:
        return [r for r in self._served.informers if r.namespaced and _names(quota, r)]

    def _reserved_at(self, key: Key, now: float) -> _Reserved:
        reserved = self._reserved.get(key, _NONE_RESERVED)
        return reserved if now < reserved.lapse_at else _NONE_RESERVED

    def _recount_all(self) -> None:
        self._totals.clear()
        self.queue.add_all(sorted(map(key_of, self._quotas.all())))

    def _on_quota_change(self, old: Object | None, new: Object | None) -> None:
        key, now = key_of(new or old or EMPTY), self.manager.clock.now()
        if not (old and new and old["spec"] == new["spec"]):
            self._totals.pop(key, None)
        if new is None:
            self._reserved.pop(key, None)
        elif old is None or not _only_adds_usage(old, new):
            self.queue.add(key)
        elif added := excess(_used(new), _used(old)):
            standing = add_amounts(self._reserved_at(key, now).amounts, added)
            self._reserved[key] = _Reserved(standing, now + _RESERVED_SECONDS)
            self.manager.clock.set_timer(self.name, key, now + _RESERVED_SECONDS)

    def _on_object_change(self, resource: Resource, old: Object | None, new: Object | None) -> None:
        if not self._quotas.all():
            return
        now = self.manager.clock.now()
        for quota in self._quotas.find(by_namespace, namespace_of(new or old or EMPTY)):
            if not _names(quota, resource):
                continue
            key = key_of(quota)
            before, after = (full_charge(quota, resource, obj) for obj in (old, new))
            if totals := self._totals.get(key):
                totals.add(resource, old, before, -1)
                totals.add(resource, new, after, 1)
            reserved, growth = self._reserved_at(key, now), excess(after, before)
            self._reserved[key] = reserved._replace(amounts=excess(reserved.amounts, growth))
            is_going = new is None or is_terminating(new)
            if is_going or excess(before, after) or excess(growth, reserved.amounts):
                self.queue.add(key)


def _names(quota: Object, resource: Resource) -> list[str]:
    return limited_names(quota["spec"].get("hard", ()), resource)


def _used(quota: Object) -> Amounts:
    return amounts(quota["status"].get("used", EMPTY))


def _only_adds_usage(old: Object, new: Object) -> bool:
    """Whether the change looks like a reservation."""
    before, after = _used(old), _used(new)
    return (
        old["spec"] == new["spec"]
        and old["status"].get("hard") == new["status"].get("hard")
        and before.keys() == after.keys()
        and not excess(before, after)
    )
