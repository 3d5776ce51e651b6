"""This machine as a node with real containers, for as long as a cluster runs."""

import contextlib
from collections.abc import AsyncIterator, Callable

from kubeling.client.runner import Runner
from kubeling.clock import Clock
from kubeling.cluster.configuration import Configuration
from kubeling.cluster.machines import this_machine
from kubeling.cluster.state_dir import StateDir
from kubeling.kubelet.kubelet import Kubelet
from kubeling.kubelet.settings import KubeletConfiguration
from kubeling.runtime.containerd.engine import leave_engine, start_engine
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.containerd.runtime import ContainerdRuntime
from kubeling.runtime.containerd.settings import ContainerdConfiguration


@contextlib.asynccontextmanager
async def real_node(
    state: StateDir, name: str, clock: Clock, configuration: Configuration | None = None
) -> AsyncIterator[Callable[[Runner], Kubelet]]:
    """Leaves the containers running."""
    configuration = configuration or Configuration()
    kubelet = configuration.kubelet or KubeletConfiguration()
    containerd = configuration.containerd or ContainerdConfiguration()
    engine = await start_engine(Layout(state.path), containerd)
    runtime = ContainerdRuntime(
        engine.layout, engine.cri, clock, containerd, kubelet.pod_pids_limit
    )
    machine = this_machine(name, engine.subnet, engine.version, state.path)
    try:
        yield lambda runner: Kubelet(runner, runtime, [machine], kubelet)
    finally:
        await runtime.close()
        await leave_engine(engine)
