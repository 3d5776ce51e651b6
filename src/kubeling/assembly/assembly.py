"""Puts one cluster together: a store, the API in front of it, and the parts behind a client."""

from collections.abc import Callable, Collection
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING

from msgspec import Struct, field

from kubeling.apiserver.server import ApiServer
from kubeling.assembly.components import DisabledComponents
from kubeling.assembly.configuration import Configuration
from kubeling.assembly.endpoint import ApiEndpoint
from kubeling.client.node_agent import NodeAgent
from kubeling.clock import Clock
from kubeling.kubelet.kubelet import Kubelet
from kubeling.kubelet.shared.settings import KubeletConfiguration
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import NODES
from kubeling.pki.keys import Keys
from kubeling.reconcile.manager import Manager, Memories
from kubeling.registry.admission.chain import default_plugins
from kubeling.registry.client import LocalClient
from kubeling.registry.controllers.bootstrap import ensure_system_objects
from kubeling.registry.controllers.catalog import attach_controllers
from kubeling.registry.controllers.kubernetes_service import own_address
from kubeling.registry.kinds.built_in import BUILT_IN
from kubeling.registry.rest.admission import AdmissionChain
from kubeling.registry.rest.catalog import Catalog
from kubeling.registry.rest.registry import Registry, ServerAddresses
from kubeling.runtime.simulated import SimulatedRuntime
from kubeling.store import Store

if TYPE_CHECKING:
    from kubeling.client.https_agent import Kubelets


class ClusterState(Struct):
    """All that makes a cluster the one that it is. A fork is a second assembly on a copy of it."""

    store: Store
    clock: Clock
    keys: Keys
    configuration: Configuration
    random: Random = field(default_factory=Random)
    memories: Memories = {}


class Assembly:
    def __init__(
        self,
        cluster_state: ClusterState,
        disabled: DisabledComponents,
        make_kubelet: Callable[[Manager], Kubelet],
        addresses: ServerAddresses,
        disabled_plugins: Collection[str] = (),
    ) -> None:
        def admission(registry: Registry) -> AdmissionChain:
            plugins = default_plugins(registry)
            return AdmissionChain([each for each in plugins if each.name not in disabled_plugins])

        self.cluster_state = cluster_state
        store, clock, random = cluster_state.store, cluster_state.clock, cluster_state.random
        self.registry = Registry(
            store,
            clock,
            random,
            cluster_state.keys,
            release=cluster_state.configuration.release,
            kinds=Catalog(BUILT_IN),
            admission=admission,
            addresses=addresses,
            nodes=self,  # the kubelet needs a client, so it cannot exist before the registry
            extension_resources=cluster_state.memories.setdefault("extension-resources", {}),
        )
        self.client = LocalClient(self.registry)
        self.manager = Manager(
            self.client, clock, random, cluster_state.keys, cluster_state.memories
        )
        self.managers = [self.manager]
        """A control plane that is elected leader adds a second, for the leader's components."""
        self._disabled = disabled
        attach_controllers(self.registry, self.manager)
        disabled.attach(self.manager, cluster_state.configuration)
        self.kubelet = make_kubelet(self.manager)
        self.server = ApiServer(self.registry, self.managers, self._node_settings())
        store.when_room_returns(self._retry_failed_work)

    async def start(self, endpoint: ApiEndpoint, *, settled: bool = False) -> None:
        if not settled:
            await ensure_system_objects(self.registry)
        await self.manager.start(settled=settled)
        endpoint.cluster_ip = own_address(self.registry)
        tls = endpoint.tls(self.cluster_state.keys.authority)
        for listener in endpoint.sockets:
            await self.server.listen(listener, tls)

    async def stop(self) -> None:
        await self.server.close()
        await self.manager.stop()
        await self.kubelet.close()
        if isinstance(self.kubelet.runtime, SimulatedRuntime):
            await self.kubelet.runtime.close()
        await self.registry.http.close()
        self.cluster_state.clock.close()

    def _retry_failed_work(self) -> None:
        """After a long shortage, its back-off would keep it waiting for many minutes more."""
        for manager in self.managers:
            for queue in manager.queues:
                queue.retry_now()

    def _node_settings(self) -> Object:
        configuration = self.cluster_state.configuration
        return {
            "servers": [self.registry.addresses.public_url],
            "podSubnet": str(configuration.ranges.pods),
            "serviceSubnet": str(configuration.ranges.services),
            "clusterDomain": (configuration.kubelet or KubeletConfiguration()).cluster_domain,
            "disabled": sorted(self._disabled & {"proxy", "dns"}),
        }

    @cached_property
    def _kubelets(self) -> "Kubelets":
        from kubeling.client.https_agent import Kubelets

        return Kubelets(self.registry.http, self.cluster_state.keys.authority)

    def reach(self, host: str, port: int) -> tuple[str, int]:
        if isinstance(self.kubelet.runtime, SimulatedRuntime):
            return self.kubelet.runtime.reach(host, port)
        return host, port

    def find_agent(self, node: str) -> NodeAgent | None:
        from kubeling.kubelet.server.agent import LocalAgent

        if node in self.kubelet.machines:
            return LocalAgent(self.manager, self.kubelet, node)
        found = self.registry.table(NODES).get(("", node))
        return self._kubelets.agent_for(found) if found else None
