"""The binding cycle: tells the API server which node the scheduling cycle has chosen.

First the `preBind` plugins write what they have reserved, such as a volume for a claim. Then a
Binding is posted to the pod's `binding` subresource, and the API server sets `spec.nodeName`. That
is all that it takes to hand the pod over: the node's kubelet watches for pods with its name.

Many binding cycles run at once, beside the scheduling of later pods. If one fails, the pod's
assumption is forgotten, which frees its room. But an error may only mean that the reply was lost,
and to forget a pod that is in fact bound would overfill its node. So the server is asked first.

Upstream: `bindingCycle`, in pkg/scheduler/schedule_one.go, and `DefaultBinder`, in
pkg/scheduler/framework/plugins/defaultbinder.
Differs: a pod that waits for its volumes holds no task. Its cycle is run again from the top when
one of its claims changes. No plugin can extend `permit` or `postBind`.
"""

import contextlib
from collections.abc import Callable, Mapping, Sequence

from kubeling.client.identity import SCHEDULER
from kubeling.client.protocol import Client
from kubeling.machinery.errors import ApiError, Conflict, NotFound
from kubeling.machinery.objects import Key, Object, key_of, uid_of
from kubeling.machinery.resources import BINDING, PODS
from kubeling.reconcile.events import Event, EventSource
from kubeling.reconcile.manager import Manager
from kubeling.rules.pods import node_of
from kubeling.scheduler.extenders import Extender
from kubeling.scheduler.framework import PluginError
from kubeling.scheduler.memory import Assumption, Memory
from kubeling.scheduler.profile import Profile


class Binder:
    """Runs binding cycles. It calls `fail` with the pod and a message if one cannot succeed."""

    def __init__(
        self,
        manager: Manager,
        client: Client,
        memory: Memory,
        profiles: Mapping[str, Profile],
        extenders: Sequence[Extender],
        fail: Callable[[Object, str], None],
    ) -> None:
        self._manager, self._client, self._profiles, self._fail = manager, client, profiles, fail
        self._assumptions = memory.assumptions
        self._binding_extenders = [each for each in extenders if each.settings.bind_verb]

    async def run(self, key: Key) -> float | None:
        """Takes a pod's binding cycle as far as it can go. If it must wait, returns until when."""
        assumption = self._assumptions.get(key)
        pod = self._manager.informers[PODS].get(key)
        if assumption is None or assumption.sent or pod is None:
            return None
        try:
            if (deadline := await self._pre_bind(pod, assumption)) is not None:
                return deadline
            await self._ensure_bound(pod, assumption.node)
        except PluginError as error:
            if self._assumptions.get(key) is assumption:  # else the pod has gone meanwhile
                self._fail(pod, str(error))
            return None
        assumption.sent = True
        message = f"Successfully assigned {'/'.join(key)} to {assumption.node}"
        source = EventSource(pod["spec"]["schedulerName"], SCHEDULER)
        self._manager.recorder.record(source, Event(pod, "Scheduled", message, action="Binding"))
        return None

    async def _pre_bind(self, pod: Object, assumption: Assumption) -> float | None:
        """Writes what the plugins have reserved. Returns a deadline until all of it is done."""
        for name, reservation in assumption.reservations.items():
            plugin = self._profiles[pod["spec"]["schedulerName"]].plugins[name]
            deadline = assumption.since + plugin.pre_bind_timeout
            try:
                if (updates := plugin.pre_bind(pod, assumption.node, reservation)) is None:
                    continue
                for update in updates:
                    # After a conflict, the informer brings the newer object, and this runs again.
                    with contextlib.suppress(Conflict):
                        await self._client.update(update.resource, update.obj, update.subresource)
                if self._manager.clock.now() >= deadline:
                    raise PluginError(plugin.timeout_message)
            except (PluginError, ApiError) as error:
                raise PluginError(f'running PreBind plugin "{name}": {error}') from None
            return deadline
        return None

    async def _ensure_bound(self, pod: Object, node: str) -> None:
        try:
            await self._bind(pod, node)
        except PluginError:
            # This try or an earlier one may have succeeded, with only its reply lost.
            if not await self._is_bound(pod, node):
                raise

    async def _bind(self, pod: Object, node: str) -> None:
        """Does the job of the plugin DefaultBinder, unless an extender binds the pod."""
        for extender in self._binding_extenders:
            if extender.is_interested_in(pod) and await extender.bind(pod, node):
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
