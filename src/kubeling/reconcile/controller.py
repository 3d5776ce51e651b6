"""The one place where plans are carried out."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from http import HTTPStatus
from typing import Any, ClassVar, Generic

from kubeling.client.identity import controller_identity
from kubeling.client.informer import Informer
from kubeling.machinery.errors import ApiError, Conflict, NotFound
from kubeling.machinery.objects import EMPTY, Object, key_of, uid_of, with_metadata
from kubeling.machinery.resources import Resource
from kubeling.reconcile.events import Event, EventSource
from kubeling.reconcile.expectations import Expectations, behind
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import (
    Ask,
    Confirm,
    Create,
    Delete,
    Patch,
    Plan,
    Remember,
    SlowStartBatch,
    Step,
    TryAll,
    Update,
)
from kubeling.reconcile.queue import K

_LARGEST_WAVE = 64


class Controller(ABC, Generic[K]):
    """A subclass says in `__init__` which changes wake which keys, and in `plan` what one needs."""

    name: ClassVar[str]
    """As `--disable` has it, such as `deployment-controller`."""
    event_source: ClassVar[str] = ""
    """The component that its events name, where that is not its name."""

    def __init__(self, manager: Manager) -> None:
        self.manager = manager
        self.client = manager.client.acting_as(controller_identity(self.name))
        self.queue = manager.queue(self.name, self._reconcile)
        self._unseen_writes: dict[K, Expectations] = {}

    @abstractmethod
    def plan(self, key: K, now: float) -> Plan:
        """Reads informers and nothing else."""

    async def observe(self, key: K) -> None:
        """Runs just ahead of `plan`, for a controller that needs what no informer can hold."""

    def watch(self, resource: Resource, keys: Callable[[Object], Iterable[K]]) -> Informer:
        """Wakes the keys that an object gives before and after each change to it."""

        def wake(old: Object | None, new: Object | None) -> None:
            for obj in (old, new):
                for key in keys(obj) if obj else ():
                    self.queue.add(key)

        informer = self.manager.informer(resource)
        informer.on_change(wake)
        return informer

    async def _reconcile(self, key: K) -> float | None:
        if unseen := self._unseen_writes.get(key):
            if not await unseen.catch_up(lambda: self.queue.add(key)):
                return None
            del self._unseen_writes[key]
        await self.observe(key)
        plan = self.plan(key, self.manager.clock.now())
        if plan.steps:
            written = Expectations(self.manager)
            try:
                await _Execution(self, written).run(plan)
            finally:
                if not written.are_shown():
                    self._unseen_writes[key] = written
        return plan.recheck_at


class _Execution:
    def __init__(self, controller: Controller[Any], written: Expectations) -> None:
        self._written = written
        self._client = controller.client
        self._recorder, self._turns = controller.manager.recorder, controller.manager.clock.turns
        self._source = EventSource(controller.event_source or controller.name)
        self._versions: dict[str, str] = {}

    async def run(self, plan: Plan) -> None:
        try:
            for step in plan.steps:
                await self._step(step)
        except ApiError as error:
            if plan.on_error and not isinstance(error, Conflict):
                with contextlib.suppress(ApiError):
                    for step in plan.on_error(error):
                        await self._step(step)
            raise

    async def _step(self, step: Step) -> None:
        match step:
            case Event():
                self._recorder.record(self._source, step)
            case Remember():
                step.memory[step.key] = step.value
            case SlowStartBatch():
                await self._in_waves(step.steps)
            case TryAll():
                await self._regardless(step.steps)
            case Confirm():
                await self._confirm(step)
            case Ask():
                for following in step.then(await self._client.create(step.resource, step.review)):
                    await self._step(following)
            case Update() | Patch() | Create() | Delete():
                await self._write(step)

    async def _write(self, step: Update | Patch | Create | Delete) -> None:
        try:
            await (self._update(step) if isinstance(step, Update | Patch) else self._reported(step))
        except ApiError as error:
            if error.code >= HTTPStatus.INTERNAL_SERVER_ERROR:
                self._written.doubt(step.resource, step.obj)
            raise

    async def _in_waves(self, steps: Sequence[Step]) -> None:
        start, size = 0, 1
        while wave := steps[start : start + size]:
            for outcome in await asyncio.gather(*map(self._in_turn, wave), return_exceptions=True):
                if outcome is not None:
                    raise outcome
            start, size = start + size, min(2 * size, _LARGEST_WAVE)

    async def _in_turn(self, step: Step) -> None:
        await self._turns.next()
        await self._step(step)

    async def _regardless(self, steps: Sequence[Step]) -> None:
        errors = []
        for step in steps:
            try:
                await self._step(step)
            except ApiError as error:
                errors.append(error)
        if errors:
            raise errors[0]

    async def _confirm(self, step: Confirm) -> None:
        try:
            if step.name:
                found = [await self._client.get(step.resource, (step.namespace, step.name))]
            else:
                found = await self._client.list(step.resource, step.namespace)
        except NotFound:
            found = []
        if not step.holds(found):
            raise behind(step.resource)

    async def _update(self, step: Update | Patch) -> None:
        obj, uid = step.obj, uid_of(step.obj)
        if uid in self._versions:  # a plan may update one object twice, such as spec then status
            obj = with_metadata(obj, resourceVersion=self._versions[uid])
        if isinstance(step, Update):
            result = await self._client.update(step.resource, obj, step.subresource)
        else:
            exactly = {"uid": uid, "resourceVersion": obj["metadata"]["resourceVersion"]}
            patch = {"metadata": step.metadata | exactly}
            result = await self._client.patch(step.resource, key_of(obj), patch)
        self._versions[uid] = result["metadata"]["resourceVersion"]
        self._written.note(step.resource, result)
        if isinstance(step, Update) and step.then:
            for following in step.then(result):
                await self._step(following)

    async def _reported(self, step: Create | Delete) -> None:
        try:
            if isinstance(step, Create):
                result: Object | None = await self._client.create(step.resource, step.obj)
            else:
                result = await self._delete(step)
        except ApiError as error:
            if step.report and not error.has_cause("NamespaceTerminating"):
                self._recorder.record(self._source, step.report.failed(error))
            raise
        if result is not None:
            self._written.note(step.resource, result)
            if step.report:
                subject = result if isinstance(step, Create) else step.obj
                self._recorder.record(self._source, step.report.done(subject))
            if isinstance(step, Create) and step.then:
                for following in step.then(result):
                    await self._step(following)

    async def _delete(self, step: Delete) -> Object | None:
        options = {"preconditions": {"uid": uid_of(step.obj)}} | (step.options or EMPTY)
        try:
            return await self._client.delete(step.resource, key_of(step.obj), options)
        except NotFound:
            return None
