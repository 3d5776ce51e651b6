"""Loads and starts a component only once the cluster has an object that may give it work.

Most clusters never have a CronJob or a quota, and importing their controllers would slow every
start. Until it is started, a component hears of no change. Then its informers tell it of every
object that exists, so to the component a late start is the same as a restart.

There are two traps. A test of `Needs` that is too narrow fails silently, which is why
`tests/assembly/test_lazy_start.py` compares lazy clusters with eager ones. And being told of every
object at once would hold the event loop in a large cluster, so all components are started before
the cluster is large. One that fails to load is tried again (`outages.py`).

Upstream: none; kube-controller-manager starts all of its controllers at once.
"""

from collections.abc import Callable, Mapping
from functools import partial

from kubeling.machinery.objects import Object
from kubeling.machinery.resources import Resource
from kubeling.reconcile.manager import Manager, Preparation

Needs = Mapping[Resource, Callable[[Object], object]]
"""For each resource, which of its objects may give a component work."""


class LazyStart:
    def __init__(self, name: str, manager: Manager) -> None:
        self._manager, self._name = manager, name
        self._waiting: dict[str, Callable[[], object]] = {}
        self._needs: dict[Resource, dict[str, Callable[[Object], object]]] = {}
        self._wanted: dict[str, None] = manager.remember(f"{name}/started", dict)
        """The components that have been needed so far, in order. A fork starts the same."""
        self._attached: dict[str, Preparation] = {}
        # One at a time, since each hears of every object at once.
        self._to_attach = manager.queue(f"{name}/lazy-attach", self._attach_late, workers=1)
        self._to_start = manager.queue(f"{name}/lazy-start", self._start_late)
        manager.before_start(self._start)
        manager.when_large(self._want_all)

    def add(self, name: str, attach: Callable[[], object], needs: Needs) -> None:
        """Has `attach` called once an object appears, or changes, so that it passes `needs`."""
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
                    self._want(name)

    def _want_all(self) -> None:
        for name in self._waiting:
            self._want(name)

    def _want(self, name: str) -> None:
        self._wanted[name] = None
        self._to_attach.add(name)

    async def _start(self) -> None:
        """Attaches what is needed before the manager opens its queues, to start with the rest."""
        for name in self._wanted:
            if name in self._waiting:
                attach = self._stop_waiting(name)
                attach()

    async def _attach_late(self, name: str) -> float | None:
        if name in self._waiting:
            try:
                self._attached[name] = self._manager.attach_late(self._waiting[name])
            except Exception as error:
                return self._manager.outages.report(f"{self._name}/{name}", error)
            self._stop_waiting(name)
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

    def _stop_waiting(self, name: str) -> Callable[[], object]:
        """Stops testing objects for the component, and returns its `attach`."""
        for needs in self._needs.values():
            needs.pop(name, None)
        return self._waiting.pop(name)
