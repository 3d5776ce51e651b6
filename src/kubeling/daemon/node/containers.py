"""This machine as a node with real containers, for as long as a cluster runs."""

import contextlib
from collections.abc import AsyncIterator
from typing import NamedTuple, Protocol

from kubeling.assembly.configuration import Configuration
from kubeling.assembly.machines import this_machine
from kubeling.clock import Clock
from kubeling.daemon.node.kubelet_api import Certifier, KubeletApi
from kubeling.daemon.node.networking import NodePlace, kubelet_settings, network_options
from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.moved_directory import check_not_moved
from kubeling.kubelet.kubelet import Kubelet
from kubeling.network.node import node_network
from kubeling.reconcile.manager import Manager
from kubeling.runtime.containerd.engine import leave_engine, start_engine
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.containerd.runtime import ContainerdRuntime
from kubeling.runtime.containerd.settings import ContainerdConfiguration


class Attach(Protocol):
    def __call__(self, manager: Manager, for_network: Manager | None = None, /) -> Kubelet:
        """A joined node gives `for_network`, whose client may read what the network needs."""


class RealNode(NamedTuple):
    """A node that lacks only its kubelet, which `attach` makes once there is a `Manager`."""

    address: str
    attach: Attach


@contextlib.asynccontextmanager
async def real_node(
    state: StateDir,
    certifier: Certifier,
    clock: Clock,
    configuration: Configuration,
    place: NodePlace,
) -> AsyncIterator[RealNode]:
    """Builds the node's network, starts or adopts containerd, and takes the kubelet's port.

    The containers are left running afterwards. `remove_containers` is what ends them.
    """
    check_not_moved(state)
    with state.changing_inventory() as inventory:
        for folder in ("containerd", "kubelet"):
            inventory.claim(state.path, folder)
    layout, name, settings = Layout(state.path), certifier.name, kubelet_settings(configuration)
    release = configuration.release
    containerd = configuration.containerd or ContainerdConfiguration()
    async with node_network(layout, name, network_options(configuration, place)) as network:
        engine = await start_engine(layout, containerd)
        runtime = ContainerdRuntime(
            layout, engine.cri, clock, containerd, settings.pod_pids_limit, release
        )
        subnet = str(network.site.subnet)
        machine = this_machine(name, network.address, subnet, engine.version, state.path, release)

        def attach(manager: Manager, for_network: Manager | None = None) -> Kubelet:
            network.attach(for_network or manager)
            kubelet = Kubelet(manager, runtime, [api.machine], settings, proxied=network.site.proxy)
            api.attach(manager, kubelet, certifier)
            return kubelet

        try:
            async with contextlib.aclosing(KubeletApi(machine)) as api:
                yield RealNode(machine.address, attach)
        finally:
            await runtime.close()
            await leave_engine(engine)
