"""What `kubeling join` does, from top to bottom.

The process is a kubelet and a node's network, with no store and no API server. `JoinedNode.run`
goes through four steps:

1. Connect: trade the token for a certificate, unless the node has one, and find an API server.
2. Assemble: register the Node, wait for its pod range, and build a kubelet on that.
3. Start the kubelet, and wait until the Node takes pods.
4. Say so, and wait for a signal. If the machine gets a new address first, begin again.

Upstream: `kubeadm join`, in cmd/kubeadm/app/cmd/join.go, and `Run`, in cmd/kubelet/app/server.go.
Differs: kubeadm hands over to a kubelet that runs as a service. This process is the kubelet.
"""

import asyncio
import os
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing
from ipaddress import IPv4Network
from random import Random

from msgspec import Struct
from msgspec.structs import replace

from kubeling.assembly.components import DisabledComponents
from kubeling.assembly.configuration import Configuration
from kubeling.assembly.machines import simulated_machines, simulation_of, this_machine
from kubeling.assembly.node_groups import simulated_nodes
from kubeling.assembly.relocation import until_moved
from kubeling.client.https import HttpsClient
from kubeling.clock import RealClock
from kubeling.daemon.joining.connection import ClusterConnection
from kubeling.daemon.joining.enrolment import JoinOptions, enrol
from kubeling.daemon.joining.link import CONTROL_PLANE
from kubeling.daemon.lifetime import Lifetime
from kubeling.daemon.node.kubelet_api import KubeletApi
from kubeling.daemon.node.stopping import Notify
from kubeling.daemon.python_gc import short_gc_pauses
from kubeling.daemon.state import remembered
from kubeling.daemon.state.directory import LockHolder
from kubeling.daemon.state.facts import RememberedConfig
from kubeling.daemon.state.lost_files import check_nothing_is_lost
from kubeling.daemon.state.restore_commit import finish_restore
from kubeling.kubelet.kubelet import Kubelet
from kubeling.machinery.errors import ApiError
from kubeling.machinery.setup_error import SetupError
from kubeling.reconcile.manager import Manager
from kubeling.rules.joining import NODE_VIEW
from kubeling.rules.node_health import takes_pods
from kubeling.runtime.simulated import SimulatedRuntime


async def serve_node(options: JoinOptions, on_ready: Callable[[str], None], notify: Notify) -> None:
    """Returns after SIGINT, which stops the pods, or SIGTERM, which leaves containers running."""
    lifetime = Lifetime(options.state, notify)
    given_config = remembered.read_config(options.config)
    if given_config:  # a node stores no objects, and must not hold their keys
        given_config = remembered.without_encryption(given_config)
    with options.state.locked():
        await finish_restore(options.state)
        check_nothing_is_lost(options.state)
        while not lifetime.signal.done():
            async with lifetime.one_start() as stack:
                await JoinedNode(options, given_config, lifetime, stack).run(on_ready)


class JoinedNode(Struct):
    """One start of the node, and what its steps share."""

    options: JoinOptions
    given_config: RememberedConfig | None
    lifetime: Lifetime
    stack: AsyncExitStack

    async def run(self, on_ready: Callable[[str], None]) -> None:
        """Returns when there is a reason to stop. The exit stack then stops everything."""
        # Steps 1 to 3 all wait for the control plane, so a signal must be able to cut them short.
        starting = asyncio.create_task(self._start())
        if not await self.lifetime.finishes_before_signal(starting):
            return
        try:
            connection, staying_connected = starting.result()
        except ApiError as error:
            raise SetupError(f"cannot join the cluster: {error}") from None

        # 4. Say that the node is ready, and wait.
        state, server = self.options.state, connection.link.servers[0]
        self.stack.enter_context(short_gc_pauses())
        state.write_holder(LockHolder(os.getpid(), server))
        remarks = remembered.reminders(self.given_config, connection.facts)
        flags = {"--address": self.options.address} if self.options.address else {}
        remarks += remembered.record_start(state, flags)
        first = f"ready as node {connection.name} of the cluster at {server}"
        on_ready("\n".join([first, *remarks]))
        has_ended = await self.lifetime.finishes_before_signal(staying_connected)
        if has_ended and not staying_connected.cancelled():
            staying_connected.result()  # it never returns, so this raises what ended it

    async def _start(self) -> tuple[ClusterConnection, asyncio.Task[None]]:
        """Also returns the task that keeps the connection, which a new address cancels."""
        state, stack = self.options.state, self.stack
        known = state.facts()
        in_force = remembered.config_in_force(self.given_config, known)
        config, clock = remembered.settings_of(in_force), RealClock()

        # 1. Connect.
        facts = replace(await enrol(self.options), config=in_force)
        state.write_facts(facts)
        connection = ClusterConnection(state, facts)
        stack.callback(clock.close)
        stack.push_async_callback(connection.link.close)
        cluster = await connection.link.find_server()
        connection.learn(cluster)
        # A kubelet may read only what its own pods need, so the network has a view of its own.
        view = HttpsClient(connection.link, CONTROL_PLANE + NODE_VIEW, None)
        manager = Manager(connection.client, clock, Random(), None, {})
        for_network = Manager(view, clock, Random(), None, {})
        address = self.options.address or connection.own_address()
        staying_connected = asyncio.create_task(connection.stay_connected(manager))
        stack.callback(staying_connected.cancel)

        # 2. Assemble.
        if facts.runtime == "simulated":
            kubelet = await self._simulated_kubelet(connection, address, config, manager)
        else:
            from kubeling.daemon.node.containers import real_node
            from kubeling.daemon.node.networking import NodePlace, as_in_cluster

            machine = this_machine(connection.name, address, "", "", state.path, config.release)
            subnet = IPv4Network(await connection.register(machine, clock.now()))
            disabled = DisabledComponents(cluster["disabled"])
            place = NodePlace(address, disabled, subnet, is_control_plane=False)
            node = real_node(state, connection, clock, as_in_cluster(config, cluster), place)
            kubelet = (await stack.enter_async_context(node)).attach(manager, for_network)
        stack.push_async_callback(kubelet.close)

        # 3. Start.
        for each in (for_network, manager):
            stack.push_async_callback(each.stop)
            await each.start()
        stack.push_async_callback(self.lifetime.stop_pods, kubelet)
        if remembered.resizes_nodes(in_force, known):
            await kubelet.reset_capacities()
        await connection.wait_for_node("become ready", takes_pods)
        if self.options.address is None:
            moving = asyncio.create_task(until_moved(address, connection.find_address))
            moving.add_done_callback(lambda _: staying_connected.cancel())
            stack.callback(moving.cancel)
        return connection, staying_connected

    async def _simulated_kubelet(
        self, connection: ClusterConnection, address: str, config: Configuration, manager: Manager
    ) -> Kubelet:
        """The node takes the shape of the first of the configured `SimulatedNodes`."""
        machine = next(simulated_machines(config.nodes or simulated_nodes(1), 0, config))
        machine = replace(machine, name=connection.name, address=address)
        machine = replace(machine, pod_cidr=await connection.register(machine, manager.clock.now()))
        api = await self.stack.enter_async_context(aclosing(KubeletApi(machine)))
        runtime = SimulatedRuntime(manager.clock, simulation_of(manager))
        kubelet = Kubelet(manager, runtime, [api.machine], config.kubelet)
        api.attach(manager, kubelet, connection)
        return kubelet
