"""This machine as a node with real containers, for as long as a cluster runs."""

import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import replace

from kubeling.client.runner import Runner
from kubeling.clock import Clock
from kubeling.cluster.configuration import Configuration
from kubeling.cluster.machines import this_machine
from kubeling.cluster.networking import Place, kubelet_settings, network_options, node_address
from kubeling.cluster.state_dir import StateDir
from kubeling.kubelet.kubelet import Kubelet
from kubeling.network.node import node_network
from kubeling.runtime.containerd.engine import leave_engine, start_engine
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.containerd.runtime import ContainerdRuntime
from kubeling.runtime.containerd.settings import ContainerdConfiguration


@contextlib.asynccontextmanager
async def real_node(
    state: StateDir, name: str, clock: Clock, configuration: Configuration, place: Place
) -> AsyncIterator[Callable[[Runner], Kubelet]]:
    """Leaves the containers running."""
    layout, kubelet = Layout(state.path), kubelet_settings(configuration)
    containerd = configuration.containerd or ContainerdConfiguration()
    async with node_network(layout, name, network_options(configuration, place)) as network:
        address = await node_address(place, network.site)
        engine = await start_engine(layout, containerd)
        runtime = ContainerdRuntime(layout, engine.cri, clock, containerd, kubelet.pod_pids_limit)
        machine = this_machine(name, network.site.subnet, engine.version, state.path)
        machine = replace(machine, address=address)

        def attach(runner: Runner) -> Kubelet:
            network.attach(runner)
            return Kubelet(runner, runtime, [machine], kubelet, proxied=network.site.proxy)

        try:
            yield attach
        finally:
            await runtime.close()
            await leave_engine(engine)
