"""Carries out a plan: the one place where a controller's decisions become requests.

Besides sending each step, it tells `Expectations` of every write, so that the key is not planned
again from a cache that lacks them.

Upstream: `RealPodControl`, in pkg/controller/controller_utils.go, and `slowStartBatch`, in
pkg/controller/replicaset.
"""

import asyncio
import contextlib
from collections.abc import Sequence
from http import HTTPStatus

from kubeling.client.protocol import Client
from kubeling.machinery.errors import ApiError, Conflict, NotFound
from kubeling.machinery.objects import EMPTY, Object, filled, key_of, uid_of, with_metadata
from kubeling.machinery.patch import PatchType
from kubeling.reconcile import plan
from kubeling.reconcile.events import Event, EventSource
from kubeling.reconcile.expectations import Expectations, stale_cache
from kubeling.reconcile.manager import Manager

_LARGEST_WAVE = 64


class Execution:
    """One run of one plan."""

    def __init__(self, manager: Manager, client: Client, source: EventSource) -> None:
        # It only checks the informers, so it reads with their rights. Few roles would allow it.
        self.written = Expectations(manager.informers, manager.client)
        self._client, self._source = client, source
        self._recorder, self._turns = manager.recorder, manager.clock.turns
        self._versions: dict[str, str] = {}
        """By uid, the `resourceVersion` of each object that this plan has updated."""

    async def run(self, decided: plan.Plan) -> None:
        """Raises the error of the first step that fails, so that the queue retries the key."""
        try:
            await self._in_order(decided.steps)
        except ApiError as error:
            # A conflict only says that the cache was stale, which is not worth telling the user.
            if decided.on_error and not isinstance(error, Conflict):
                with contextlib.suppress(ApiError):
                    await self._in_order(decided.on_error(error))
            raise

    async def _in_order(self, steps: Sequence[plan.Step]) -> None:
        for step in steps:
            await self._step(step)

    async def _step(self, step: plan.Step) -> None:
        match step:
            case Event():
                self._recorder.record(self._source, step)
            case plan.Remember():
                step.memory[step.key] = step.value
            case plan.SlowStartBatch():
                await self._in_waves(step.steps)
            case plan.TryAll():
                await self._try_all(step.steps)
            case plan.Confirm():
                await self._confirm(step)
            case plan.Ask():
                answer = await self._client.create(step.resource, step.review)
                await self._in_order(step.then(answer))
            case _:
                await self._write(step)

    async def _write(self, step: plan.Write) -> None:
        try:
            if isinstance(step, plan.Update | plan.Patch | plan.Apply):
                await self._update(step)
            else:
                await self._create_or_delete(step)
        except ApiError as error:
            if error.code >= HTTPStatus.INTERNAL_SERVER_ERROR:  # it may have been stored anyway
                self.written.doubt(step.resource, step.obj)
            raise

    async def _in_waves(self, steps: Sequence[plan.Step]) -> None:
        start, size = 0, 1
        while wave := steps[start : start + size]:
            # The whole wave must end first, or a write could land after the key is retried.
            for outcome in await asyncio.gather(*map(self._in_turn, wave), return_exceptions=True):
                if outcome is not None:
                    raise outcome
            start, size = start + size, min(2 * size, _LARGEST_WAVE)

    async def _in_turn(self, step: plan.Step) -> None:
        await self._turns.next()
        await self._step(step)

    async def _try_all(self, steps: Sequence[plan.Step]) -> None:
        errors = []
        for step in steps:
            try:
                await self._step(step)
            except ApiError as error:
                errors.append(error)
        if errors:
            raise errors[0]

    async def _confirm(self, step: plan.Confirm) -> None:
        try:
            if step.name:
                found = [await self._client.get(step.resource, (step.namespace, step.name))]
            else:
                found = await self._client.list(step.resource, step.namespace)
        except NotFound:
            found = []
        if not step.holds(found):
            raise stale_cache(step.resource)

    async def _update(self, step: plan.Update | plan.Patch | plan.Apply) -> None:
        obj, uid = step.obj, uid_of(step.obj)
        if uid in self._versions:  # a plan may update one object twice, such as spec then status
            obj = with_metadata(obj, resourceVersion=self._versions[uid])
        if isinstance(step, plan.Update):
            result = await self._client.update(step.resource, obj, step.subresource)
        elif isinstance(step, plan.Apply):
            result = await self._apply(step, _preconditions(obj))
        else:
            patch = filled({"metadata": step.metadata | _preconditions(obj)}, status=step.status)
            part = "status" if step.status else ""
            result = await self._client.patch(step.resource, key_of(obj), patch, subresource=part)
        self._versions[uid] = result["metadata"]["resourceVersion"]
        self.written.note(step.resource, result)
        if isinstance(step, plan.Update) and step.then:
            await self._in_order(step.then(result))

    async def _apply(self, step: plan.Apply, preconditions: Object) -> Object:
        namespace, name = key = key_of(step.obj)
        place = filled({"name": name}, namespace=namespace or None)
        metadata = step.fields.get("metadata", {}) | place | preconditions
        configuration = step.resource.type_meta | step.fields | {"metadata": metadata}
        client = self._client.acting_as(step.applier)
        return await client.patch(
            step.resource, key, configuration, PatchType.APPLY, step.subresource
        )

    async def _create_or_delete(self, step: plan.Create | plan.Delete) -> None:
        try:
            if isinstance(step, plan.Create):
                result: Object | None = await self._client.create(step.resource, step.obj)
            else:
                result = await self._delete(step)
        except ApiError as error:
            if step.report and not error.has_cause("NamespaceTerminating"):
                self._recorder.record(self._source, step.report.failed(error))
            raise
        if result is not None:
            self.written.note(step.resource, result)
            if step.report:
                subject = result if isinstance(step, plan.Create) else step.obj
                self._recorder.record(self._source, step.report.done(subject))
            if isinstance(step, plan.Create) and step.then:
                await self._in_order(step.then(result))

    async def _delete(self, step: plan.Delete) -> Object | None:
        """Returns None if the object was gone already, which is no failure."""
        options = {"preconditions": {"uid": uid_of(step.obj)}} | (step.options or EMPTY)
        try:
            return await self._client.delete(step.resource, key_of(step.obj), options)
        except NotFound:
            return None


def _preconditions(obj: Object) -> Object:
    return {"uid": uid_of(obj), "resourceVersion": obj["metadata"]["resourceVersion"]}
