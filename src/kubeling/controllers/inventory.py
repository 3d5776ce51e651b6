"""Informers on every resource that is served, for the controllers that look after them all."""

from collections.abc import Callable
from functools import partial

from kubeling.client.informer import Informer
from kubeling.client.runner import Runner
from kubeling.model.objects import Object
from kubeling.model.resources import Resource

Listener = Callable[[Resource, Object | None, Object | None], None]


class Inventory:
    def __init__(self, runner: Runner, listener: Listener) -> None:
        self.informers: dict[Resource, Informer] = {}
        self._runner = runner
        self._listener = listener
        self._by_kind: dict[tuple[str, str], Informer] = {}
        runner.before_start(self.refresh)

    def of_kind(self, api_version: str, kind: str) -> Informer | None:
        """Whichever version of the kind is followed."""
        return self._by_kind.get((api_version.rpartition("/")[0], kind))

    async def refresh(self) -> None:
        served = await self._runner.client.resources()
        new = {r: self._runner.informer(r) for r in served if r not in self.informers}
        await self._runner.fill_informers()
        self.informers |= new
        self._by_kind = {(r.group, r.kind): informer for r, informer in self.informers.items()}
        for resource, informer in new.items():
            informer.on_change(partial(self._listener, resource))
