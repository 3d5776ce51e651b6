"""A cluster as a process of its own, with its data in a state directory."""

import asyncio
import contextlib
import os
import shlex
import time
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from kubeling.assembly.assembly import Assembly, ClusterState
from kubeling.assembly.components import DisabledComponents
from kubeling.assembly.endpoint import ApiEndpoint
from kubeling.assembly.machines import simulated_kubelet
from kubeling.assembly.node_groups import simulated_nodes
from kubeling.assembly.service_range import with_ranges
from kubeling.clock import RealClock
from kubeling.daemon.lifetime import Lifetime
from kubeling.daemon.node.stopping import Tell
from kubeling.daemon.opening import open_state
from kubeling.daemon.options import Options, StartDecision, decide
from kubeling.daemon.python_gc import calm_collector
from kubeling.daemon.renewal import keep_api_renewed
from kubeling.daemon.state.directory import Facts, LockHolder, StateDir
from kubeling.daemon.state.kubeconfig_files import add_to_kubeconfig
from kubeling.daemon.state.lost_files import check_nothing_is_lost
from kubeling.daemon.state.remembered import note_start, read_config
from kubeling.daemon.state.restore_commit import finish_restore
from kubeling.daemon.wall_clock import until_corrected
from kubeling.kubelet.kubelet import Kubelet
from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import NODES, SERVICE_ACCOUNTS
from kubeling.reconcile.manager import Manager
from kubeling.rules.node_health import takes_pods


async def serve(options: Options, ready: Callable[[str], None], tell: Tell) -> None:
    """Returns after SIGINT, which stops the pods, or SIGTERM, which leaves them running."""
    parts, given = DisabledComponents.without(options.disable), read_config(options.config)
    lifetime = Lifetime(options.state, tell)
    with options.state.locked():
        await finish_restore(options.state)
        while not lifetime.signal.done():
            check_nothing_is_lost(options.state, new_keys=options.new_keys, token=options.join)
            decision = decide(options, given, options.state.facts())
            port = await _serve_once(options, parts, decision, lifetime, ready)
            options = replace(options, port=port)


async def _serve_once(
    options: Options,
    parts: DisabledComponents,
    decision: StartDecision,
    lifetime: Lifetime,
    ready: Callable[[str], None],
) -> int:
    """Returns the port, after a signal, or when the machine has moved or its clock has been set."""
    state, began = options.state, time.time()
    facts, configuration, remarks, resizes_nodes = decision
    endpoint = ApiEndpoint(options.address, options.port)
    await endpoint.find_public_host()
    async with lifetime.of_one_start() as stack:
        opening = asyncio.ensure_future(open_state(stack, options, facts))
        if not await lifetime.allows(opening):
            return endpoint.port
        store, keys, facts = opening.result()
        real = facts.runtime == "containerd"
        configuration = await with_ranges(configuration, store, real=real)
        cluster_state = ClusterState(store, RealClock(), keys, configuration)
        assembly = await _assemble(stack, state, facts, parts, cluster_state, endpoint)
        remarks = [*remarks, *note_start(state, options.unremembered_flags)]
        kubeconfig = (options.kubeconfig or state.kubeconfig).expanduser().absolute()
        add_to_kubeconfig(state, kubeconfig, endpoint.url, keys.authority)
        keep_api_renewed(assembly.manager, endpoint, state, kubeconfig)
        await assembly.start(endpoint)
        stack.push_async_callback(lifetime.stop_pods, assembly.kubelet)
        if resizes_nodes:
            await assembly.kubelet.reset_capacities()
        if await lifetime.allows(_readiness(assembly, parts)):
            stack.enter_context(calm_collector(lambda: store.cache.revision))
            state.announce(LockHolder(os.getpid(), endpoint.url, str(kubeconfig)))
            authority_ends = options.issuer.validity(keys.authority.credential.certificate).end
            ready(_ready_message(endpoint.url, kubeconfig, facts, remarks))
            corrected = until_corrected(began, authority_ends)
            await lifetime.allows(_first_of(endpoint.until_moved(), corrected))
    return endpoint.port


def _first_of(*waits: Coroutine[Any, Any, None]) -> asyncio.Future[Any]:
    """The others are cancelled when one ends, and all when the future is."""
    tasks = [asyncio.create_task(each) for each in waits]
    first = asyncio.create_task(asyncio.wait(tasks, return_when="FIRST_COMPLETED"))
    first.add_done_callback(lambda _: [task.cancel() for task in tasks])
    return first


async def _assemble(
    stack: contextlib.AsyncExitStack,
    state: StateDir,
    facts: Facts,
    parts: DisabledComponents,
    cluster_state: ClusterState,
    endpoint: ApiEndpoint,
) -> Assembly:
    member = facts.etcd.member or 0 if facts.etcd else 0
    configuration = cluster_state.configuration
    nodes = configuration.nodes or simulated_nodes(facts.nodes)
    make_kubelet: Callable[[Manager], Kubelet]
    make_kubelet = partial(
        simulated_kubelet,
        nodes=nodes,
        configuration=configuration,
        member=member,
        api_url=endpoint.url,
    )
    if facts.runtime == "containerd":
        from kubeling.daemon.node.containers import real_node
        from kubeling.daemon.node.kubelet_api import OwnAuthority
        from kubeling.daemon.node.networking import control_plane_place

        place = control_plane_place(
            cluster_state.store, facts, endpoint.socket.getsockname()[0], parts, configuration
        )
        certifier = OwnAuthority(facts.node_name, cluster_state.keys.authority)
        node = real_node(state, certifier, cluster_state.clock, configuration, place)
        address, make_kubelet = await stack.enter_async_context(node)
        endpoint.open_to_pods(address)
    state.write_facts(facts)
    addresses = endpoint.addresses(configuration.ranges.services)
    own_parts = parts.as_follower if facts.etcd else parts
    assembly = Assembly(cluster_state, own_parts, make_kubelet, addresses)
    stack.push_async_callback(assembly.stop)
    if facts.etcd:
        from kubeling.daemon.membership import membership

        shared = membership(assembly, parts, member, facts.node_name, endpoint.public_url)
        await stack.enter_async_context(shared)
    return assembly


def _readiness(assembly: Assembly, parts: DisabledComponents) -> asyncio.Future[None]:
    nodes, accounts = (assembly.registry.table(each) for each in (NODES, SERVICE_ACCOUNTS))
    waiting = list(assembly.kubelet.machines)
    needs_account = parts.runs_controller("serviceaccount")
    ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def is_ready(node: Object) -> bool:
        loses_its_taint = parts.runs_controller("node-lifecycle")
        return takes_pods(node) if loses_its_taint else condition_holds(node, "Ready")

    def check(*_: object) -> None:
        while waiting and (node := nodes.get(("", waiting[-1]))) and is_ready(node):
            waiting.pop()
        has_account = not needs_account or accounts.get(("default", "default"))
        if has_account and not waiting and not ready.done():
            ready.set_result(None)

    for table in (nodes, accounts):
        stop_listening = table.listen(check)
        ready.add_done_callback(lambda _, stop=stop_listening: stop())  # type: ignore[misc]
    check()
    return ready


def _ready_message(url: str, kubeconfig: Path, facts: Facts, remarks: list[str]) -> str:
    nodes = f"{facts.nodes} simulated node{'' if facts.nodes == 1 else 's'}"
    first = f"ready at {url} with {'real containers' if facts.runtime == 'containerd' else nodes}"
    return "\n".join([first, *remarks, f"export KUBECONFIG={shlex.quote(str(kubeconfig))}"])
