"""The one record that the kubelet hands to its pieces, with the ways to record an event.

Upstream: `Dependencies`, in pkg/kubelet/kubelet.go.
"""

import contextlib

from msgspec import Struct

from kubeling.client.protocol import Client
from kubeling.kubelet.shared.background_tasks import BackgroundTasks
from kubeling.kubelet.shared.clients import client_of, event_source_of
from kubeling.kubelet.shared.settings import KubeletConfiguration
from kubeling.kubelet.shared.sources import Sources
from kubeling.machinery.errors import NotFound
from kubeling.machinery.objects import Object, key_of, uid_of
from kubeling.machinery.resources import PODS
from kubeling.reconcile.events import Event
from kubeling.reconcile.manager import Manager
from kubeling.rules.pods import node_of
from kubeling.runtime.protocol import Runtime

_LISTS = ("containers", "initContainers", "ephemeralContainers")


class Dependencies(Struct, frozen=True):
    manager: Manager
    runtime: Runtime
    settings: KubeletConfiguration
    sources: Sources
    tasks: BackgroundTasks
    proxied: bool
    """Whether pods can reach a Service at its cluster IP."""

    def now(self) -> float:
        return self.manager.clock.now()

    def client_for(self, pod: Object) -> Client:
        """That of the pod's node, for all that is asked of the API on the pod's behalf."""
        return client_of(self.manager, node_of(pod))

    def event(self, pod: Object, container: str, reason: str, message: str) -> None:
        """Records a Normal event about the container, or about the pod if the name is empty."""
        self.record(Event(pod, reason, message, False, _field_path(pod, container)), node_of(pod))

    def warn(self, pod: Object, container: str, reason: str, message: str) -> None:
        """Records a Warning event in the same way."""
        self.record(Event(pod, reason, message, True, _field_path(pod, container)), node_of(pod))

    def record(self, event: Event, node: str) -> None:
        """Records an event about any object, as coming from that node's kubelet."""
        self.manager.recorder.record(event_source_of(node), event)

    async def delete_pod(self, pod: Object, *, at_once: bool) -> None:
        """Deletes this very pod, and never a later one of the same name."""
        options: Object = {"preconditions": {"uid": uid_of(pod)}}
        if at_once:
            options["gracePeriodSeconds"] = 0
        with contextlib.suppress(NotFound):
            await self.client_for(pod).delete(PODS, key_of(pod), options)


def _field_path(pod: Object, container: str) -> str:
    for field in _LISTS:
        if any(each["name"] == container for each in pod["spec"].get(field, ())):
            return f"spec.{field}{{{container}}}"
    return ""
