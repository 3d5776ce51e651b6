"""What all of the kubelet's pieces work with."""

from msgspec import Struct

from kubeling.client.protocol import Client
from kubeling.kubelet.shared.background_tasks import BackgroundTasks
from kubeling.kubelet.shared.settings import KubeletConfiguration
from kubeling.kubelet.shared.sources import Sources
from kubeling.machinery.objects import Object, name_of
from kubeling.reconcile.events import Event, EventSource
from kubeling.reconcile.manager import Manager
from kubeling.rules.pods import node_of
from kubeling.runtime.protocol import Runtime

_LISTS = ("containers", "initContainers", "ephemeralContainers")


class Dependencies(Struct, frozen=True):
    manager: Manager
    client: Client
    runtime: Runtime
    settings: KubeletConfiguration
    sources: Sources
    errands: BackgroundTasks
    proxied: bool
    """Whether pods can reach a Service at its cluster IP."""

    def now(self) -> float:
        return self.manager.clock.now()

    def tell(self, pod: Object, container: str, reason: str, message: str) -> None:
        """Records an event about the container, or with no name about the whole pod."""
        self._record(Event(pod, reason, message, False, _field_path(pod, container)), node_of(pod))

    def warn(self, pod: Object, container: str, reason: str, message: str) -> None:
        self._record(Event(pod, reason, message, True, _field_path(pod, container)), node_of(pod))

    def warn_of_node(self, node: Object, reason: str, message: str) -> None:
        self._record(Event(node, reason, message, warning=True), name_of(node))

    def _record(self, event: Event, node: str) -> None:
        self.manager.recorder.record(EventSource("kubelet", node), event)


def _field_path(pod: Object, container: str) -> str:
    for field in _LISTS:
        if any(each["name"] == container for each in pod["spec"].get(field, ())):
            return f"spec.{field}{{{container}}}"
    return ""
