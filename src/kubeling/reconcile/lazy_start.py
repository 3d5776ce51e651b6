"""Parts that are not loaded, and hear of no change, until the cluster has an object for them.

Most clusters never have a CronJob or a quota. To a part, being called up late is like a restart.
One that fails to load keeps waiting, and is tried again.
"""

from collections.abc import Callable, Mapping
from functools import partial

from kubeling.machinery.objects import Object
from kubeling.machinery.resources import Resource
from kubeling.reconcile.manager import Manager, Preparation

Needs = Mapping[Resource, Callable[[Object], object]]
"""For each resource, which of its objects may give a part work."""


class LazyStart:
    def __init__(self, name: str, manager: Manager) -> None:
        self._manager, self._name = manager, name
        self._waiting: dict[str, Callable[[], object]] = {}
        self._needs: dict[Resource, dict[str, Callable[[Object], object]]] = {}
        self._called: dict[str, None] = manager.remember(f"{name}/standby", dict)
        """In the order of calling, which a fork repeats."""
        self._attached: dict[str, Preparation] = {}
        # One at a time, since a newcomer hears of every object at once.
        self._to_attach = manager.queue(f"{name}/standby", self._attach_late, workers=1)
        self._to_start = manager.queue(f"{name}/newcomers", self._start_late)
        manager.before_start(self._start)
        manager.when_large(self._call_all)

    def add(self, name: str, attach: Callable[[], object], needs: Needs) -> None:
        self._waiting[name] = attach
        for resource, is_needed in needs.items():
            if resource not in self._needs:
                self._needs[resource] = {}
                self._manager.informer(resource).on_change(partial(self._observe, resource))
            self._needs[resource][name] = is_needed

    def _observe(self, resource: Resource, _: Object | None, new: Object | None) -> None:
        if new:
            for name, is_needed in self._needs[resource].items():
                if is_needed(new):
                    self._call(name)

    def _call_all(self) -> None:
        """A newcomer hears of every object at once, which would later hold the event loop."""
        for name in self._waiting:
            self._call(name)

    def _call(self, name: str) -> None:
        self._called[name] = None
        self._to_attach.add(name)

    async def _start(self) -> None:
        for name in self._called:
            if name in self._waiting:
                self._release(name)()

    async def _attach_late(self, name: str) -> float | None:
        if name in self._waiting:
            try:
                self._attached[name] = self._manager.attach_late(self._waiting[name])
            except Exception as error:
                return self._manager.outages.report(f"{self._name}/{name}", error)
            self._release(name)
            self._to_start.add(name)
        return None

    async def _start_late(self, name: str) -> float | None:
        if start := self._attached.get(name):  # a fork has its parent's timers, but has started all
            try:
                await start()
            except Exception as error:
                return self._manager.outages.report(f"{self._name}/{name}", error)
            self._manager.outages.end(f"{self._name}/{name}")
        return None

    def _release(self, name: str) -> Callable[[], object]:
        for needs in self._needs.values():
            needs.pop(name, None)
        return self._waiting.pop(name)
