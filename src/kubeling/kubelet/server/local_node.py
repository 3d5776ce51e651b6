"""What can be asked of one node of this process: its pods, their logs, usage and streams.

The kubelet does not run `kubectl exec` itself. It asks the runtime for a URL that works once, and
the client's connection is passed on to that.

Upstream: `HostInterface`, in pkg/kubelet/server/server.go.
"""

from collections.abc import AsyncGenerator, Sequence

from kubeling.client.node_agent import LogOptions, Pipes
from kubeling.kubelet.kubelet import Kubelet
from kubeling.kubelet.server.logs import open_log
from kubeling.kubelet.shared.clients import client_of
from kubeling.machinery.errors import BadRequest, InternalError, NotFound, ServiceUnavailable
from kubeling.machinery.objects import Key, Object, name_of
from kubeling.machinery.resources import NODES, PODS
from kubeling.reconcile.manager import Manager
from kubeling.rules.pods import by_node, node_of
from kubeling.rules.usage import Statistics
from kubeling.runtime.protocol import RuntimeFailure
from kubeling.transport.client import Target


class LocalNode:
    def __init__(self, manager: Manager, kubelet: Kubelet, name: str) -> None:
        self.name = name
        self.kubelet = kubelet
        self.client = client_of(manager, name)
        self.manager, self.clock = manager, manager.clock
        self._pods, self._nodes = manager.informer(PODS), manager.informer(NODES)

    def node_object(self) -> Object:
        if (node := self._nodes.get(("", self.name))) is None:
            raise ServiceUnavailable(f'node "{self.name}" is not registered')
        return node

    def pods(self) -> list[Object]:
        return self._pods.find(by_node, self.name)

    def pod(self, key: Key) -> Object:
        if (pod := self._pods.get(key)) is None or node_of(pod) != self.name:
            raise NotFound(f'pod "{key[1]}" does not exist')
        return pod

    async def logs(self, pod: Object, options: LogOptions) -> AsyncGenerator[bytes, None]:
        self._check_reachable()
        return await open_log(self.kubelet, pod, options)

    async def statistics(self) -> Statistics:
        self._check_reachable()
        try:
            return await self.kubelet.runtime.measure(self.pods())
        except RuntimeFailure as failure:
            raise ServiceUnavailable(f'cannot measure node "{self.name}": {failure}') from None

    async def execute(
        self, pod: Object, container: str, command: Sequence[str], pipes: Pipes
    ) -> Target:
        """Where to connect in order to run the command in the container."""
        if not command:
            raise BadRequest("you must specify at least one command for the container")
        running = await self._running(pod, container)
        return await self._stream("Exec", container_id=running, cmd=command, **pipes._asdict())

    async def attach(self, pod: Object, container: str, pipes: Pipes) -> Target:
        running = await self._running(pod, container)
        return await self._stream("Attach", container_id=running, **pipes._asdict())

    async def forward(self, pod: Object, ports: Sequence[int]) -> Target:
        """Where to connect in order to reach the pod's ports."""
        sandbox = (await self.kubelet.observe(pod)).sandbox
        if sandbox is None or not sandbox.ready:
            raise InternalError(f'pod not found ("{name_of(pod)}")')
        return await self._stream("PortForward", pod_sandbox_id=sandbox.id, port=ports)

    def _check_reachable(self) -> None:
        if self.kubelet.is_cut_off(self.name):
            raise ServiceUnavailable(f'node "{self.name}" is cut off from the cluster')

    async def _running(self, pod: Object, container: str) -> str:
        """The ID of the container's current run."""
        run = (await self.kubelet.observe(pod)).latest(container)
        if run is None or run.state != "running":
            raise InternalError(f'container not found ("{container}")')
        return run.id

    async def _stream(self, method: str, **fields: object) -> Target:
        try:
            return Target(await self.kubelet.runtime.stream_url(method, **fields), None)
        except RuntimeFailure as failure:
            error = BadRequest if failure.reason == "Simulated" else InternalError
            raise error(str(failure)) from None
