"""Takes each CustomResourceDefinition through its life, from its names to its last instance.

A new definition is first granted its names, unless another in its group has them, and is then
Established (`crd_status`). From that moment its kinds are in the catalog. A deleted one is held by
a finalizer until all of its objects are gone, or they would come back with the next definition of
that name.

Clients wait for Established and then create their first object at once. So the kinds are put in
the catalog while the store publishes that very change, before any watcher can hear of it.

Upstream: NamingConditionController, EstablishingController and CRDFinalizer, in
staging/src/k8s.io/apiextensions-apiserver/pkg/controller.
Differs: one controller does all three jobs. It hears of the last object going, where Kubernetes
polls for that.
"""

import asyncio
from collections.abc import Callable

from kubeling.client.identity import API_SERVER
from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.objects import (
    Object,
    finalizers_of,
    is_terminating,
    key_of,
    name_of,
    revision_of,
    same,
    with_metadata,
)
from kubeling.machinery.resources import CRDS
from kubeling.reconcile.manager import Manager
from kubeling.registry.controllers.crd_status import with_cleanup_status, with_naming_status
from kubeling.registry.crd.definition.accessors import CLEANUP_FINALIZER
from kubeling.registry.rest.registry import Registry
from kubeling.store import Write, WriteConflict


def _by_group(definition: Object) -> list[str]:
    return [definition["spec"]["group"]]


def _served_form(definition: Object | None) -> object:
    """All that its kinds are made from, or None if they are not to be served."""
    if definition and condition_holds(definition, "Established"):
        return definition["spec"], definition["status"]["acceptedNames"]
    return None


def _awaits_cleanup(definition: Object) -> bool:
    return is_terminating(definition) and CLEANUP_FINALIZER in finalizers_of(definition)


class CrdController:
    def __init__(self, registry: Registry, manager: Manager) -> None:
        self._registry = registry
        self._client = manager.client.acting_as(API_SERVER)
        # One worker, so that two definitions are never granted the same name.
        self._queue = manager.queue("custom-resource-definitions", self._reconcile, workers=1)
        self._emptying: dict[str, Callable[[], None]] = {}
        """For each terminating definition, what stops listening to its objects."""
        self._outages = manager.outages
        self._unserved: dict[str, float] = {}
        """When to try again, for those whose kinds could not be loaded."""
        self._definitions = manager.informer(CRDS)
        self._definitions.on_change(self._on_change)

    def _on_change(self, old: Object | None, new: Object | None) -> None:
        name = name_of(new or old or {})
        if not same(_served_form(old), _served_form(new)):
            self._serve(name)
        if new and _awaits_cleanup(new):
            if name not in self._emptying:
                table = self._registry.store.cache.table(name)
                self._emptying[name] = table.listen(lambda _: self._queue.add(name))
        elif stop := self._emptying.pop(name, None):
            stop()
        if new is None and not self._registry.kinds.is_built_in(name):
            cache = self._registry.store.cache  # a later namesake must not replay these changes
            cache.table(name).forget_history(cache.revision)
        self._queue.add(name)
        if old:  # it may have given up a name that another waits for
            for rival in self._definitions.find(_by_group, old["spec"]["group"]):
                if not condition_holds(rival, "NamesAccepted"):
                    self._queue.add(name_of(rival))

    def _serve(self, name: str) -> None:
        """Brings the catalog's kinds of this name in line with the definition."""
        if self._registry.kinds.is_built_in(name):
            return
        definition = self._definitions.get(("", name))
        try:
            from kubeling.registry.crd.kind import served_kinds

            served = definition if _served_form(definition) else None
            kinds = served_kinds(self._registry, served) if served else ()
        except Exception as error:
            self._unserved[name] = self._outages.report(name, error)
            return
        self._unserved.pop(name, None)
        self._outages.end(name)
        self._registry.kinds.define(name, kinds)

    async def _reconcile(self, name: str) -> float | None:
        if name in self._unserved:
            self._serve(name)
        await self._update_status(name)
        return self._unserved.get(name)

    async def _update_status(self, name: str) -> None:
        definition = self._definitions.get(("", name))
        if definition is None:
            return
        now = self._registry.timestamp()
        if _awaits_cleanup(definition):
            emptied = await self._delete_instances(name)
            wanted = with_cleanup_status(definition, emptied, now)
        else:
            group = self._definitions.find(_by_group, definition["spec"]["group"])
            wanted = with_naming_status(definition, group, now, self._registry.pretence)
        if wanted != definition:
            await self._client.update(CRDS, wanted, "status")

    async def _delete_instances(self, name: str) -> bool:
        """Deletes the definition's objects, and returns whether none is left.

        It goes straight to the store, since an operator's webhooks often go before its definitions.
        """
        if self._registry.kinds.is_built_in(name):
            return True
        store, now = self._registry.store, self._registry.timestamp()
        table = store.cache.table(name)
        writes = [_deletion(name, obj, now) for obj in table.scan() if not is_terminating(obj)]
        for outcome in await asyncio.gather(*map(store.commit, writes), return_exceptions=True):
            # The write that won a conflict has woken this definition again.
            if isinstance(outcome, BaseException) and not isinstance(outcome, WriteConflict):
                raise outcome
        return not len(table)


def _deletion(table: str, obj: Object, now: str) -> Write:
    """Removes an object, or marks it as terminating if it has finalizers."""
    if not finalizers_of(obj):
        return Write(table, key_of(obj), obj, revision_of(obj), deletes=True)
    generation = obj["metadata"]["generation"] + 1
    marked = with_metadata(
        obj, deletionTimestamp=now, deletionGracePeriodSeconds=0, generation=generation
    )
    return Write(table, key_of(obj), marked, revision_of(obj))
