"""Puts one cluster together: a store, the API in front of it, and the parts behind a client."""

from collections.abc import Callable
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING

from msgspec import Struct, field

from kubeling.apiserver.server import ApiServer
from kubeling.assembly.components import Parts
from kubeling.assembly.configuration import Configuration
from kubeling.assembly.endpoint import Endpoint
from kubeling.client.node_agent import NodeAgent
from kubeling.clock import Clock
from kubeling.kubelet.kubelet import Kubelet
from kubeling.kubelet.shared.settings import KubeletConfiguration
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import NODES
from kubeling.pki.keys import Keys
from kubeling.reconcile.manager import Memories, Runner
from kubeling.registry.admission.chain import default_plugins
from kubeling.registry.client import LocalClient
from kubeling.registry.controllers.bootstrap import ensure_system_objects
from kubeling.registry.controllers.catalog import attach_keepers
from kubeling.registry.controllers.kubernetes_service import own_address
from kubeling.registry.kinds.built_in import BUILT_IN
from kubeling.registry.rest.catalog import Catalog
from kubeling.registry.rest.registry import Registry
from kubeling.runtime.simulated import SimulatedRuntime
from kubeling.store import Store

if TYPE_CHECKING:
    from kubeling.client.https_agent import Kubelets


class Foundation(Struct):
    """All that makes a cluster the one that it is. A fork is a second assembly on a copy of it."""

    store: Store
    clock: Clock
    keys: Keys
    configuration: Configuration
    random: Random = field(default_factory=Random)
    memories: Memories = {}


class Assembly:
    def __init__(
        self, foundation: Foundation, parts: Parts, make_kubelet: Callable[[Runner], Kubelet]
    ) -> None:
        self.foundation = foundation
        store, clock, random = foundation.store, foundation.clock, foundation.random
        self.registry = Registry(store, clock, random, foundation.keys, Catalog(BUILT_IN))
        self.registry.service_range = foundation.configuration.ranges.services
        self.registry.use_admission(default_plugins(self.registry))
        self.client = LocalClient(self.registry)
        self.runner = Runner(self.client, clock, random, foundation.keys, foundation.memories)
        self._parts = parts
        attach_keepers(self.registry, self.runner)
        parts.attach(self.runner, foundation.configuration)
        self.kubelet = make_kubelet(self.runner)
        if isinstance(self.kubelet.runtime, SimulatedRuntime):
            self.registry.reach = self.kubelet.runtime.reach
        self.registry.runners = [self.runner]
        self.registry.find_agent = self.find_agent
        self.server = ApiServer(self.registry, self.find_agent)
        store.when_room_returns(self._retry_failed_work)

    async def start(self, endpoint: Endpoint, *, settled: bool = False) -> None:
        self.registry.address = endpoint.host, endpoint.port
        self.registry.advertised = endpoint.for_pods or self.registry.advertised
        self.registry.node_settings = self._node_settings(endpoint)
        if not settled:
            await ensure_system_objects(self.registry)
        await self.runner.start(settled=settled)
        endpoint.cluster_ip = own_address(self.registry)
        tls = endpoint.tls(self.foundation.keys.authority)
        for listener in endpoint.sockets:
            await self.server.listen(listener, tls)

    async def stop(self) -> None:
        await self.server.close()
        await self.runner.stop()
        await self.kubelet.close()
        if isinstance(self.kubelet.runtime, SimulatedRuntime):
            await self.kubelet.runtime.close()
        await self.registry.http.close()
        self.foundation.clock.close()

    def _retry_failed_work(self) -> None:
        """After a long shortage, its back-off would keep it waiting for many minutes more."""
        for runner in self.registry.runners:
            for queue in runner.queues:
                queue.retry_now()

    def _node_settings(self, endpoint: Endpoint) -> Object:
        configuration = self.foundation.configuration
        return {
            "servers": [endpoint.public_url],
            "podSubnet": str(configuration.ranges.pods),
            "serviceSubnet": str(configuration.ranges.services),
            "clusterDomain": (configuration.kubelet or KubeletConfiguration()).cluster_domain,
            "disabled": sorted(self._parts & {"proxy", "dns"}),
        }

    @cached_property
    def _kubelets(self) -> "Kubelets":
        from kubeling.client.https_agent import Kubelets

        return Kubelets(self.registry.http, self.foundation.keys.authority)

    def find_agent(self, node: str) -> NodeAgent | None:
        from kubeling.kubelet.server.agent import LocalAgent

        if node in self.kubelet.machines:
            return LocalAgent(self.runner, self.kubelet, node)
        found = self.registry.table(NODES).get(("", node))
        return self._kubelets.agent_for(found) if found else None
