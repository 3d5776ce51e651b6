"""Puts one cluster together: a store, the API in front of it, and the components behind a client.

The constructor builds everything and runs nothing, and `start` then sets it going. What a cluster
must not lose is kept apart from the components, in `ClusterState`, so that other components can be
built on the same state after a restart, or on a copy of it for a fork.

Upstream: `CreateServerChain`, in cmd/kube-apiserver/app/server.go, wires the API server alone.
"""

from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING

from msgspec import Struct, field

from kubeling.apiserver.server import ApiServer
from kubeling.assembly.auditing import open_auditor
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
from kubeling.rules.pods import node_of, servers_of
from kubeling.rules.pretence import PRETENCE, Pretence, SimulatedServer
from kubeling.runtime.simulated import SimulatedRuntime
from kubeling.store import Fence, Store
from kubeling.transport.client import Unreachable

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
    """What the components remember besides objects, such as back-offs."""


class Assembly:
    """One cluster's components, wired together.

    `make_kubelet` decides whether the nodes are simulated or real. `disabled_plugins` names
    admission plugins. `audit_log` is written only if the configuration has a Policy. The assembly
    is also the registry's `NodeAccess`.
    """

    def __init__(
        self,
        cluster_state: ClusterState,
        disabled: DisabledComponents,
        make_kubelet: Callable[[Manager], Kubelet],
        addresses: ServerAddresses,
        disabled_plugins: Collection[str] = (),
        audit_log: Path | None = None,
    ) -> None:
        def admission(registry: Registry) -> AdmissionChain:
            settings = cluster_state.configuration.admission
            plugins = default_plugins(registry, settings.constructors() if settings else {})
            return AdmissionChain([each for each in plugins if each.name not in disabled_plugins])

        self.cluster_state, self._disabled = cluster_state, disabled
        self.has_controllers = "controllers" not in disabled
        """Whether the cluster has them. On etcd they may run in another control plane."""
        store, clock, random = cluster_state.store, cluster_state.clock, cluster_state.random
        keys, memories = cluster_state.keys, cluster_state.memories
        pretence = memories.setdefault(PRETENCE, Pretence(cluster_state.configuration.pretend))

        # The API: every kind, with admission, on top of the store.
        self.registry = Registry(
            store,
            clock,
            random,
            keys,
            release=cluster_state.configuration.release,
            kinds=Catalog(BUILT_IN),
            admission=admission,
            addresses=addresses,
            nodes=self,  # the kubelet needs a client, so it cannot exist before the registry
            extension_resources=memories.setdefault("extension-resources", {}),
            pretence=pretence,
            authentication=cluster_state.configuration.authenticator,
        )

        # What the components share: a client that skips HTTP, and the informers and queues.
        self.auditor = open_auditor(cluster_state.configuration, audit_log, clock)
        self.client = self.new_client()
        self.manager = Manager(self.client, clock, random, keys, memories)
        self.managers = [self.manager]
        """A control plane that is elected leader adds a second, for the leader's components."""
        if self.auditor:
            self.manager.collectors["audit"] = self.auditor.log.metrics

        # The API server's own loops, then the controllers and the scheduler, then the kubelet.
        attach_controllers(self.registry, self.manager)
        disabled.attach(self.manager, cluster_state.configuration)
        self.kubelet = make_kubelet(self.manager)
        runtime = self.kubelet.runtime
        self._simulated = runtime if isinstance(runtime, SimulatedRuntime) else None
        if self._simulated:
            pretence.is_offered = True
            self._simulated.creator.call_api = self._create_scripted_objects

        # HTTPS, for everybody outside this process.
        self.server = ApiServer(self.registry, self.managers, self._node_settings(), self.auditor)
        store.when_room_returns(self._retry_failed_work)

    async def start(self, endpoint: ApiEndpoint, *, settled: bool = False) -> None:
        """Creates the system objects, starts the components, and then accepts connections.

        `settled` says that the state is a copy of a cluster at rest, which leaves nothing to create
        and nothing to reconcile.
        """
        if not settled:
            await self.ensure_system_objects()
        await self.manager.start(settled=settled)
        tls = endpoint.tls(self.cluster_state.keys.authority, own_address(self.registry))
        for listener in endpoint.sockets:
            await self.server.listen(listener, tls)

    async def ensure_system_objects(self) -> None:
        await ensure_system_objects(self.registry, with_controllers=self.has_controllers)

    async def stop(self) -> None:
        """Stops the components. The store is the caller's to close."""
        await self.server.close()
        await self.manager.stop()
        await self.kubelet.close()
        if self._simulated:
            await self._simulated.close()
        await self.registry.http.close()
        self.cluster_state.clock.close()
        if self.auditor:
            self.auditor.log.close()

    def new_client(self, fence: Fence | None = None) -> LocalClient:
        if self.auditor is None:
            return LocalClient(self.registry, fence=fence)
        from kubeling.registry.audited_client import AuditedClient

        return AuditedClient(self.auditor, self.registry, fence=fence)

    def pretended(self) -> list[str]:
        """One line for each thing that was done in place of a simulated program."""
        return list(self.registry.pretence.lines)

    async def _create_scripted_objects(self, pod: Object, container: str, manifest: str) -> None:
        from kubeling.assembly.scripted_objects import create_objects

        await create_objects(self.registry, pod, container, manifest)

    def _retry_failed_work(self) -> None:
        """Runs when a full store has room again, so that no work sits out a long back-off."""
        for manager in self.managers:
            for queue in manager.queues:
                queue.retry_now()

    def _node_settings(self) -> Object:
        """What a node that joins must know of this cluster."""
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
        """Where to connect for a pod's port. A simulated pod's address leads nowhere by itself."""
        if self._simulated is None:
            return host, port
        reached = self._simulated.reach(host, port)
        machines = self.kubelet.machines.values()
        if reached == (host, port) and any(each.address == host for each in machines):
            raise Unreachable(f"nothing listens on {host}:{port}: the node is simulated")
        return reached

    def is_simulated(self, pod: Object, port: int) -> bool:
        """Whether the port belongs to a container that is simulated in this process."""
        if self._simulated is None or node_of(pod) not in self.kubelet.machines:
            return False
        return all(self._simulated.simulates(each["image"]) for each in servers_of(pod, port))

    def simulated_server(self, pod: Object, port: int) -> SimulatedServer | None:
        """The simulated container behind the port, if a real one would be able to answer now."""
        if not self.is_simulated(pod, port) or self.kubelet.is_cut_off(node_of(pod)):
            return None
        return self._simulated.server(pod, port) if self._simulated else None

    def find_agent(self, node: str) -> NodeAgent | None:
        """The kubelet of a node: the one in this process, or a client of one elsewhere."""
        from kubeling.kubelet.server.agent import LocalAgent

        if node in self.kubelet.machines:
            return LocalAgent(self.manager, self.kubelet, node)
        found = self.registry.table(NODES).get(("", node))
        return self._kubelets.agent_for(found) if found else None
