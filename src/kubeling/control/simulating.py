"""The operations that only a simulation can do: move time, break things and script pods.

Each is written once, as a coroutine on the cluster's own loop. `Cluster` makes its methods from
them, so the docstrings are written for its user.

Upstream: none; Kubernetes can neither tell when it is at rest nor move its clock.
"""

import math
from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property, partial
from typing import Unpack

from kubeling.assembly.assembly import Assembly
from kubeling.assembly.machines import simulation_of
from kubeling.assembly.node_groups import NodeGroup
from kubeling.clock import VirtualClock
from kubeling.control.auto_advance import AutoAdvance
from kubeling.control.behaviour import Behaviour, as_annotations
from kubeling.control.faults import Fault, Faults, Requests, Watches
from kubeling.control.spinning import unless_spinning
from kubeling.machinery.errors import ServiceUnavailable, not_found
from kubeling.machinery.resources import NODES, PODS
from kubeling.machinery.setup_error import SetupError
from kubeling.registry.rest.outbound import service_origin
from kubeling.rules.pods import node_of
from kubeling.runtime.simulated import SimulatedRuntime
from kubeling.transport.client import Unreachable

_LONGEST_STEP = 86400


class SimulationOperations:
    def __init__(self, assembly: Assembly) -> None:
        self._assembly = assembly
        self._registry, self._client = assembly.registry, assembly.client
        self._clock = assembly.cluster_state.clock
        assert isinstance(assembly.kubelet.runtime, SimulatedRuntime)
        self._runtime = assembly.kubelet.runtime
        self._unless_spinning = partial(unless_spinning, self._registry.store.cache, self._clock)
        self._auto_advance = AutoAdvance(self._registry.store.cache, self._runs_local_job)
        assembly.manager.after_stop(self._auto_advance.stop)

    async def address(self, service: str, port: int, *, namespace: str = "default") -> str:
        """Returns the `host:port` on this machine at which a port of a Service can be reached.

        It is that of a ready pod that runs a local command. Raises an `ApiError` if there is none.
        """
        reference = {"namespace": namespace, "name": service, "port": port}
        try:
            return service_origin(self._registry, reference)
        except Unreachable as error:
            raise ServiceUnavailable(str(error)) from None

    async def script(self, image: str, **behaviour: Unpack[Behaviour]) -> None:
        """Says what simulated containers of an image do, in place of what was said before.

        For example, `script("shop:2.*", run_for=5, exit_code=1)` makes them crash after five
        seconds. `image` is a name, or a pattern with `*`. Times are in seconds.
        """
        if not (isinstance(image, str) and image):
            raise SetupError(f"{image!r} names no image; give a name, or a pattern with *")
        simulation_of(self._assembly.manager).scripts.set(image, as_annotations(behaviour))
        self._assembly.kubelet.probe_again()

    async def settle(self) -> None:
        """Returns once the cluster's components have nothing left to do at this instant.

        It does not move the clock, or wait for other programs. Raises `Spinning` if the components
        are in a loop that would never end.
        """
        async with self._unless_spinning():
            await self._clock.settle()

    async def advance(
        self,
        seconds: float | timedelta = 0,
        *,
        minutes: float = 0,
        hours: float = 0,
        days: float = 0,
    ) -> None:
        """Moves a virtual clock forward, and runs every timer on the way, in order.

        For example, `advance(minutes=6)`. Raises `SetupError` if the cluster is on the real clock.
        """
        clock = self._virtual_clock()
        span = _as_seconds(seconds) + _as_seconds(minutes * 60 + hours * 3600 + days * 86400)
        if span < 0:
            raise ValueError("time cannot be advanced by a negative amount")
        async with self._unless_spinning():
            await clock.advance(span)

    async def auto_advance(self, on: bool = True, *, step: float | timedelta = 60) -> None:
        """Lets a virtual clock jump by itself whenever the cluster is idle, or ends that.

        It is for programs that wait, such as `helm install --wait`. A jump ends where an object
        changes, and is at most `step` seconds long.
        """
        clock, seconds = self._virtual_clock(), _as_seconds(step)
        if not 0 < seconds <= _LONGEST_STEP:
            raise ValueError("a step must be longer than no time, and at most a day")
        if on:
            self._auto_advance.start(clock, seconds)
        else:
            await self._auto_advance.stop()

    async def add_nodes(
        self, nodes: int | NodeGroup | Sequence[NodeGroup] = 1, *more: NodeGroup
    ) -> list[str]:
        """Adds simulated nodes, and returns their names once the cluster has settled.

        For example, `add_nodes(2)`, or `add_nodes(NodeGroup(3, zone="b"))`. To remove one, delete
        its Node.
        """
        from kubeling.control.adding_nodes import add_nodes

        names = await add_nodes(self._assembly, nodes, *more)
        await self.settle()
        return names

    async def kill(self, pod: str, *, namespace: str = "default", container: str = "") -> None:
        """Kills a pod's running containers, or the one named, as SIGKILL does, and then settles.

        They exit with 137, and no hook runs. The pod's restart policy decides what follows.
        """
        from kubeling.control.killing import kill_containers

        await self.settle()
        found = await self._client.get(PODS, (namespace, pod))
        await kill_containers(self._assembly.kubelet, self._runtime, found, container)
        await self.settle()

    async def fail_node(self, name: str) -> None:
        """Cuts a simulated node off, as if its cable were pulled, until `recover_node`.

        The control plane notices only when the node's heartbeats have been missing for long enough.
        """
        if name not in self._assembly.kubelet.machines:
            await self.settle()  # its Node may have been created just now
        self._assembly.kubelet.fail_node(self._own_node(name))
        self._runtime.drop_connections(name)
        self._registry.http.drop_streams(self._runtime.servers_on(name))

    async def recover_node(self, name: str) -> None:
        """Connects a node again that `fail_node` has cut off."""
        self._assembly.kubelet.recover_node(self._own_node(name))

    async def fail_requests(self, code: int, **requests: Unpack[Requests]) -> Fault:
        """Answers matching HTTPS requests with an error, such as 409, 429 or 500.

        For example, `fail_requests(409, verbs="update", resource="deployments", times=1)`. The
        cluster's own components and these methods use no HTTPS, and are not affected. The `Fault`
        that is returned counts its `hits`, and ends with `lift()` or with its `with` block.
        """
        return self.faults.add("fail-requests", requests, code)

    async def stall_requests(self, **requests: Unpack[Requests]) -> Fault:
        """Holds matching HTTPS requests until the `Fault` that is returned is lifted.

        Requests are chosen as for `fail_requests`. One whose client has gone by then is dropped.
        """
        return self.faults.add("stall-requests", requests)

    async def lose_replies(self, code: int | None = None, **requests: Unpack[Requests]) -> Fault:
        """Serves matching HTTPS requests, and then breaks the connection in place of the reply.

        With a `code`, such as 504, the client gets that error instead. Either way it cannot know
        that its write has taken effect. Requests are chosen as for `fail_requests`.
        """
        return self.faults.add("lose-replies", requests, code)

    async def delay_watches(
        self, seconds: float | None = None, **watches: Unpack[Watches]
    ) -> Fault:
        """Holds back the events of matching watches, open ones too, so that caches go stale.

        They are sent, whole and in order, once the `Fault` that is returned is lifted. With
        `seconds`, each is sent after that much real time, or at most twice that.
        """
        return self.faults.add("delay-watches", watches, seconds=seconds)

    async def expire_watches(self, resource: str | None = None) -> None:
        """Ends watches with 410 Gone and forgets the history, so that clients must list again.

        It does so for one resource or, by default, for all.
        """
        kinds, cache = self._registry.kinds, self._registry.store.cache
        for kind in [kinds.named(resource)] if resource else kinds:
            cache.table(kind.table).compact(cache.revision)

    async def diagnose(self) -> str:
        """Returns a report of unhealthy objects, recent events and the logs of local commands."""
        from kubeling.control.diagnosis import diagnose

        return await diagnose(self._registry, self._assembly.kubelet, self._runtime)

    async def pretended(self) -> list[str]:
        """Returns a line for each thing that `pretend=True` has done for a simulated program."""
        return self._assembly.pretended()

    @property
    def advances_by_itself(self) -> bool:
        return self._auto_advance.is_on

    @cached_property
    def faults(self) -> Faults:
        faults = Faults(self._registry.kinds, self._clock.activity)
        self._assembly.server.hooks.faults = faults
        return faults

    def _runs_local_job(self) -> bool:
        """Whether a process of this machine is at work that will end, and on real time."""
        if not self._assembly.cluster_state.configuration.commands:
            return False
        local = filter(self._runtime.has_files, self._registry.table(PODS).scan())
        return any(
            "running" in status["state"]
            for pod in local
            if pod["spec"]["restartPolicy"] != "Always"
            and not self._assembly.kubelet.is_cut_off(node_of(pod))
            for status in pod["status"].get("containerStatuses", ())
            if not self._runtime.simulates(status["image"])
        )

    def _virtual_clock(self) -> VirtualClock:
        if not isinstance(self._clock, VirtualClock):
            fix = 'create the cluster with clock="virtual", or with `--clock virtual`'
            raise SetupError(f"real time cannot be advanced; {fix}")
        return self._clock

    def _own_node(self, name: str) -> str:
        if name not in self._assembly.kubelet.machines:
            raise not_found(NODES, name)
        return name


def _as_seconds(span: float | timedelta) -> float:
    seconds = span.total_seconds() if isinstance(span, timedelta) else span
    if not math.isfinite(seconds):
        raise ValueError(f"{seconds} is no number of seconds")
    return round(seconds, 6)  # the finest that a timestamp can be
