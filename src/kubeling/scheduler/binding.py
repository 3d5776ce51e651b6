"""Turns an assumption into a fact: first the pod's claims, and then the pod itself."""

import contextlib
from collections.abc import Callable, Mapping, Sequence

from kubeling.client.identity import SCHEDULER
from kubeling.machinery.errors import ApiError, Conflict, NotFound
from kubeling.machinery.objects import Key, Object, key_of, uid_of
from kubeling.machinery.resources import BINDING, PODS
from kubeling.reconcile.events import Event, EventSource
from kubeling.reconcile.manager import Manager
from kubeling.rules.pods import node_of
from kubeling.scheduler.extenders import Extender
from kubeling.scheduler.memory import Assumption
from kubeling.scheduler.plugin import PluginError
from kubeling.scheduler.profile import Profile


class Binder:
    def __init__(
        self,
        manager: Manager,
        assumptions: Mapping[Key, Assumption],
        profiles: Mapping[str, Profile],
        extenders: Sequence[Extender],
        give_up: Callable[[Object, str], None],
    ) -> None:
        self._manager, self._assumptions, self._profiles = manager, assumptions, profiles
        self._client = manager.client.acting_as(SCHEDULER)
        self._binders = [each for each in extenders if each.settings.bind_verb]
        self._give_up = give_up

    async def work(self, key: Key) -> float | None:
        """A pod that waits for its claims holds no task. This returns when to give it up."""
        assumption, pod = self._assumptions.get(key), self._manager.informers[PODS].get(key)
        if assumption is None or assumption.sent or pod is None:
            return None
        try:
            if (deadline := await self._prepare(pod, assumption)) is not None:
                return deadline
            await self._ensure_bound(pod, assumption.node)
        except PluginError as fault:
            if self._assumptions.get(key) is assumption:
                self._give_up(pod, str(fault))
            return None
        assumption.sent = True
        message = f"Successfully assigned {'/'.join(key)} to {assumption.node}"
        source = EventSource(pod["spec"]["schedulerName"])
        self._manager.recorder.record(source, Event(pod, "Scheduled", message))
        return None

    async def _prepare(self, pod: Object, assumption: Assumption) -> float | None:
        for name, reservation in assumption.reservations.items():
            plugin = self._profiles[pod["spec"]["schedulerName"]].plugins[name]
            deadline = assumption.since + plugin.patience
            try:
                if (updates := plugin.pre_bind(pod, assumption.node, reservation)) is None:
                    continue
                for update in updates:
                    # After a conflict, the informer brings the newer object, which wakes us.
                    with contextlib.suppress(Conflict):
                        await self._client.update(update.resource, update.obj, update.subresource)
                if self._manager.clock.now() >= deadline:
                    raise PluginError(plugin.impatience)
            except (PluginError, ApiError) as error:
                raise PluginError(f'running PreBind plugin "{name}": {error}') from None
            return deadline
        return None

    async def _ensure_bound(self, pod: Object, node: str) -> None:
        try:
            await self._bind(pod, node)
        except PluginError:
            # The reply to this try or an earlier one may have been lost. The room is taken then.
            if not await self._is_bound(pod, node):
                raise

    async def _bind(self, pod: Object, node: str) -> None:
        for extender in self._binders:
            if extender.cares_for(pod) and await extender.bind(pod, node):
                return
        namespace, name = key_of(pod)
        meta = {"namespace": namespace, "name": name, "uid": uid_of(pod)}
        binding = BINDING.type_meta | {"metadata": meta, "target": {"kind": "Node", "name": node}}
        try:
            await self._client.create(PODS, binding, "binding")
        except ApiError as error:
            raise PluginError(f'running Bind plugin "DefaultBinder": {error}') from None

    async def _is_bound(self, pod: Object, node: str) -> bool:
        """Asks the server. If that fails too, the queue tries again, and the assumption stays."""
        try:
            found = await self._client.get(PODS, key_of(pod))
        except NotFound:
            return False
        return uid_of(found) == uid_of(pod) and node_of(found) == node
