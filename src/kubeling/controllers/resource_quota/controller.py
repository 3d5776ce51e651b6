"""Keeps each quota's status equal to what its namespace uses.

Admission adds to `status.used` just before it stores an object. A count taken in between would
miss that object and let one too many in. So a claim is left standing until its object is seen,
or until it is clear that none will come.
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

_CLAIM_SECONDS = 2


class _Claims(NamedTuple):
    """Those whose objects have not been seen yet."""

    amounts: Amounts
    lapse_at: float


_NO_CLAIMS = _Claims({}, 0)


class ResourceQuotaController(Controller[Key]):
    name = "resourcequota-controller"

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._claims: dict[Key, _Claims] = manager.remember(f"{self.name}/claims", dict)
        self._totals: dict[Key, Totals] = {}
        manager.informer(PODS).expect(by_namespace)
        self._quotas = manager.informer(RESOURCE_QUOTAS)
        self._quotas.on_change(self._on_quota_change)
        self._inventory = ServedResources(self, self._on_object_change, self._recount_all)

    async def observe(self, key: Key) -> None:
        if key in self._totals or not (quota := self._quotas.get(key)):
            return
        informers = self._inventory.informers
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
        hard, claims = quota["spec"].get("hard"), self._open_claims(key, now)
        recorded = {n: amount for n, amount in _used(quota).items() if n in (hard or ())}
        names = (name for resource in self._limited(quota) for name in _names(quota, resource))
        counted = dict.fromkeys(names, Quantity()) | self._totals[key].amounts(now)
        used = recorded | counted
        for name, most in add_amounts(counted, claims.amounts).items():
            if name in counted and name in recorded:
                used[name] = max(counted[name], min(recorded[name], most))
        status = updated({}, hard=hard, used={n: str(amount) for n, amount in used.items()} or None)
        steps = [Update(RESOURCE_QUOTAS, quota | {"status": status}, "status")]
        is_right = used == _used(quota) and hard == quota["status"].get("hard")
        moments = (claims.lapse_at, *self._totals[key].lapses())
        return Plan(() if is_right else steps, min((m for m in moments if m > now), default=None))

    def _limited(self, quota: Object) -> list[Resource]:
        return [r for r in self._inventory.informers if r.namespaced and _names(quota, r)]

    def _open_claims(self, key: Key, now: float) -> _Claims:
        claims = self._claims.get(key, _NO_CLAIMS)
        return claims if now < claims.lapse_at else _NO_CLAIMS

    def _recount_all(self) -> None:
        self._totals.clear()
        for key in sorted(map(key_of, self._quotas.all())):
            self.queue.add(key)

    def _on_quota_change(self, old: Object | None, new: Object | None) -> None:
        key, now = key_of(new or old or EMPTY), self.manager.clock.now()
        if not (old and new and old["spec"] == new["spec"]):
            self._totals.pop(key, None)
        if new is None:
            self._claims.pop(key, None)
        elif old is None or not _only_adds_usage(old, new):
            self.queue.add(key)
        elif added := excess(_used(new), _used(old)):
            standing = add_amounts(self._open_claims(key, now).amounts, added)
            self._claims[key] = _Claims(standing, now + _CLAIM_SECONDS)
            self.manager.clock.set_timer(self.name, key, now + _CLAIM_SECONDS)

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
            claims, growth = self._open_claims(key, now), excess(after, before)
            self._claims[key] = claims._replace(amounts=excess(claims.amounts, growth))
            is_going = new is None or is_terminating(new)
            if is_going or excess(before, after) or excess(growth, claims.amounts):
                self.queue.add(key)


def _names(quota: Object, resource: Resource) -> list[str]:
    return limited_names(quota["spec"].get("hard", ()), resource)


def _used(quota: Object) -> Amounts:
    return amounts(quota["status"].get("used", EMPTY))


def _only_adds_usage(old: Object, new: Object) -> bool:
    """Whether the change looks like a claim."""
    before, after = _used(old), _used(new)
    return (
        old["spec"] == new["spec"]
        and old["status"].get("hard") == new["status"].get("hard")
        and before.keys() == after.keys()
        and not excess(before, after)
    )
