"""A joined node as a process of its own."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from ipaddress import IPv4Network
from random import Random

from msgspec.structs import replace

from kubeling.assembly.components import DisabledComponents
from kubeling.assembly.configuration import Configuration
from kubeling.assembly.machines import simulated_machines, simulation_of, this_machine
from kubeling.assembly.node_groups import simulated_nodes
from kubeling.assembly.relocation import until_moved
from kubeling.client.https import HttpsClient
from kubeling.client.identity import KUBELET
from kubeling.clock import RealClock
from kubeling.daemon.joining.certificates import once
from kubeling.daemon.joining.enrolment import JoinOptions, enrol
from kubeling.daemon.joining.link import CONTROL_PLANE
from kubeling.daemon.joining.standing import Standing
from kubeling.daemon.lifetime import Lifetime
from kubeling.daemon.node.kubelet_api import KubeletApi
from kubeling.daemon.node.stopping import Tell
from kubeling.daemon.python_gc import calm_collector
from kubeling.daemon.state.directory import LockHolder, RememberedConfig
from kubeling.daemon.state.lost_files import check_nothing_is_lost
from kubeling.daemon.state.remembered import (
    config_in_force,
    note_start,
    read_config,
    reminders,
    resizes_nodes,
    settings_of,
)
from kubeling.daemon.state.restore_commit import finish_restore
from kubeling.kubelet.kubelet import Kubelet
from kubeling.kubelet.node.status import Machine, MachineFindings, new_node
from kubeling.machinery.errors import AlreadyExists, ApiError
from kubeling.machinery.identities import CERTIFIED_NODE
from kubeling.machinery.objects import Object, with_status
from kubeling.machinery.resources import NODES
from kubeling.machinery.setup_error import SetupError
from kubeling.reconcile.manager import Manager
from kubeling.rules.joining import NODE_VIEW
from kubeling.rules.node_health import takes_pods
from kubeling.runtime.simulated import SimulatedRuntime

_PATIENCE_SECONDS = 60


async def serve_node(options: JoinOptions, ready: Callable[[str], None], tell: Tell) -> None:
    state, lifetime = options.state, Lifetime(options.state, tell)
    given = read_config(options.config)
    with state.locked():
        await finish_restore(state)
        check_nothing_is_lost(state)
        while not lifetime.signal.done():
            async with lifetime.of_one_start() as stack:
                starting = asyncio.ensure_future(_start(stack, options, given, lifetime))
                if not await lifetime.allows(starting):
                    return
                try:
                    standing, keeping_up = starting.result()
                except ApiError as error:
                    raise SetupError(f"cannot join the cluster: {error}") from None
                stack.enter_context(calm_collector())
                state.announce(LockHolder(os.getpid(), server := standing.link.servers[0]))
                first = f"ready as node {standing.name} of the cluster at {server}"
                dropped = note_start(state, {"--address": options.address or ""})
                ready("\n".join([first, *reminders(given, standing.facts), *dropped]))
                if await lifetime.allows(keeping_up) and not keeping_up.cancelled():
                    keeping_up.result()


async def _start(
    stack: contextlib.AsyncExitStack,
    options: JoinOptions,
    given: RememberedConfig | None,
    lifetime: Lifetime,
) -> tuple[Standing, asyncio.Task[None]]:
    """The task is cancelled when the machine has moved to another address."""
    state, known = options.state, options.state.facts()
    config = config_in_force(given, known)
    configuration, clock = settings_of(config), RealClock()
    facts = replace(await enrol(options), config=config)
    state.write_facts(facts)
    standing = Standing(state, facts)
    stack.callback(clock.close)
    stack.push_async_callback(standing.link.close)
    standing.learn(cluster := await standing.link.find_server())
    view = HttpsClient(standing.link, CONTROL_PLANE + NODE_VIEW, None)
    manager, for_network = (Manager(c, clock, Random(), None, {}) for c in (standing.client, view))
    address = options.address or standing.own_address()
    keeping_up = asyncio.create_task(standing.keep_up(manager))
    stack.callback(keeping_up.cancel)
    if facts.runtime == "simulated":
        kubelet = await _simulated(stack, standing, address, configuration, manager)
    else:
        from kubeling.daemon.node.containers import real_node
        from kubeling.daemon.node.networking import NodePlace, as_in_cluster

        machine = this_machine(standing.name, address, "", "", state.path, configuration.release)
        subnet = IPv4Network(await _register(standing, machine, clock.now()))
        place = NodePlace(
            address, DisabledComponents(cluster["disabled"]), subnet, is_control_plane=False
        )
        node = real_node(state, standing, clock, as_in_cluster(configuration, cluster), place)
        kubelet = (await stack.enter_async_context(node)).attach(manager, for_network)
    stack.push_async_callback(kubelet.close)
    for each in (for_network, manager):
        stack.push_async_callback(each.stop)
        await each.start()
    stack.push_async_callback(lifetime.stop_pods, kubelet)
    if resizes_nodes(config, known):
        await kubelet.reset_capacities()
    await _until(standing, "become ready", takes_pods)
    if options.address is None:
        moving = asyncio.create_task(until_moved(address, standing.find_address))
        moving.add_done_callback(lambda _: keeping_up.cancel())
        stack.callback(moving.cancel)
    return standing, keeping_up


async def _simulated(
    stack: contextlib.AsyncExitStack,
    standing: Standing,
    address: str,
    configuration: Configuration,
    manager: Manager,
) -> Kubelet:
    nodes = configuration.nodes or simulated_nodes(1)
    machine = next(simulated_machines(nodes, 0, configuration))
    machine = replace(machine, name=standing.name, address=address)
    machine = replace(machine, pod_cidr=await _register(standing, machine, manager.clock.now()))
    api = await stack.enter_async_context(contextlib.aclosing(KubeletApi(machine)))
    runtime = SimulatedRuntime(manager.clock, simulation_of(manager))
    kubelet = Kubelet(manager, runtime, [api.machine], configuration.kubelet)
    api.attach(manager, kubelet, standing)
    return kubelet


async def _register(standing: Standing, machine: Machine, now: float) -> str:
    """Not yet as ready. Returns the range that the control plane gives the node's pods."""
    machine = replace(machine, pod_cidr="", annotations={CERTIFIED_NODE: "true"})
    with contextlib.suppress(AlreadyExists):
        node = with_status(new_node(machine, MachineFindings(), now), conditions=None)
        await standing.client.acting_as(KUBELET).create(NODES, node)
    node = await _until(standing, "get a pod range", lambda node: "podCIDR" in node["spec"])
    return str(node["spec"]["podCIDR"])


async def _until(standing: Standing, what: str, holds: Callable[[Object], bool]) -> Object:
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            return await once(standing.client, NODES, standing.name, holds)
    except TimeoutError:
        look = f"see `kubectl describe node {standing.name}`"
        raise SetupError(f"the node did not {what} in time; {look}") from None
