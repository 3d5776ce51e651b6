"""A cluster as a process of its own, with its data in a state directory."""

import asyncio
import contextlib
import dataclasses
import gc
import os
import shlex
import signal
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from kubeling.client.runner import Runner
from kubeling.clock import RealClock
from kubeling.cluster.assembly import Assembly, Foundation
from kubeling.cluster.configuration import read_configuration
from kubeling.cluster.endpoint import Endpoint
from kubeling.cluster.kubeconfig import write_kubeconfig
from kubeling.cluster.machines import simulated_kubelet
from kubeling.cluster.management import remove_containers
from kubeling.cluster.node_groups import simulated_nodes
from kubeling.cluster.options import Options, decide
from kubeling.cluster.parts import Parts
from kubeling.cluster.state_dir import Facts, Holder, StateDir
from kubeling.kubelet.kubelet import Kubelet
from kubeling.model.conditions import condition_holds
from kubeling.model.objects import Object
from kubeling.model.resources import NODES, SERVICE_ACCOUNTS
from kubeling.model.setup_error import SetupError
from kubeling.pki.keys import Keys
from kubeling.store import Store
from kubeling.store.sqlite import SqliteStore

_MOST_SURVIVORS = 50_000
_NOT_READY = "node.kubernetes.io/not-ready"


async def serve(options: Options, ready: Callable[[str], None]) -> None:
    """Returns after SIGINT, which stops the pods, or SIGTERM, which leaves them running."""
    state, parts = options.state, Parts.without(options.disable)
    configuration = read_configuration(options.config)
    if configuration.nodes:
        nodes = simulated_nodes(options.nodes, configuration.nodes)
        options = dataclasses.replace(options, nodes=nodes.count)
    stop = _next_signal()
    with state.locked():
        facts, remark = decide(options, state.facts())
        endpoint = Endpoint(options.address, options.port)
        adopting = state.facts() is not None
        try:
            async with contextlib.AsyncExitStack() as stack:
                opening = asyncio.ensure_future(_open_store(stack, options, facts))
                if not await _unless_stopped(opening, stop):
                    return
                store, keys, facts = opening.result()
                foundation = Foundation(store, RealClock(), keys, configuration)
                assembly = await _assemble(stack, state, facts, parts, foundation, endpoint)
                kubeconfig = (options.kubeconfig or state.kubeconfig).expanduser().absolute()
                write_kubeconfig(kubeconfig, endpoint.url, keys.authority)
                if facts.runtime == "containerd":
                    endpoint.open_to_pods(assembly.kubelet.machines[facts.node_name].address)
                await assembly.start(endpoint)
                if await _unless_stopped(_readiness(assembly, parts), stop):
                    _calm_the_collector()
                    state.announce(Holder(os.getpid(), endpoint.url, str(kubeconfig)))
                    ready(_ready_message(endpoint.url, kubeconfig, facts, remark))
                await stop
        finally:
            # A start that fails must not take down the pods that it was to adopt.
            if stop.result() == signal.SIGINT if stop.done() else not adopting:
                await remove_containers(state)


def _next_signal() -> asyncio.Future[int]:
    loop = asyncio.get_running_loop()
    received: asyncio.Future[int] = loop.create_future()

    def note(number: int) -> None:
        if not received.done():
            received.set_result(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, note, number)
    return received


async def _unless_stopped(work: asyncio.Future[Any], stop: asyncio.Future[int]) -> bool:
    await asyncio.wait([work, stop], return_when="FIRST_COMPLETED")
    return not work.cancel()


async def _open_store(
    stack: contextlib.AsyncExitStack, options: Options, facts: Facts
) -> tuple[Store, Keys, Facts]:
    state, is_new = options.state, options.state.facts() is None
    store: Store
    if facts.etcd:
        from kubeling.cluster.shared_store import open_store

        if is_new and options.join:
            raise SetupError(
                "this Kubeling cannot fetch keys; copy keys.pem in, and leave out --join"
            )
        keys, may_found = _keys(state), is_new and not options.join
        store, etcd = await open_store(facts.etcd, keys, may_found=may_found)
        stack.push_async_callback(store.close)
        state.write_facts(facts := replace(facts, etcd=etcd))
        return store, keys, facts
    store = SqliteStore(state.database)
    stack.push_async_callback(store.close)
    return store, _keys(state), facts


def _keys(state: StateDir) -> Keys:
    if not state.keys.exists():
        state.write_keys(Keys.create())
    return state.read_keys()


async def _assemble(
    stack: contextlib.AsyncExitStack,
    state: StateDir,
    facts: Facts,
    parts: Parts,
    foundation: Foundation,
    endpoint: Endpoint,
) -> Assembly:
    member = facts.etcd.member or 0 if facts.etcd else 0
    configuration = foundation.configuration
    nodes = configuration.nodes or simulated_nodes(facts.nodes)
    make_kubelet: Callable[[Runner], Kubelet]
    make_kubelet = partial(
        simulated_kubelet,
        nodes=nodes,
        configuration=configuration,
        member=member,
        api_url=endpoint.url,
    )
    if facts.runtime == "containerd":
        from kubeling.cluster.containers import real_node
        from kubeling.cluster.networking import Place

        place = Place(endpoint.socket.getsockname()[0], parts)
        node = real_node(state, facts.node_name, foundation.clock, configuration, place)
        make_kubelet = await stack.enter_async_context(node)
    state.write_facts(facts)
    assembly = Assembly(foundation, parts.as_follower if facts.etcd else parts, make_kubelet)
    stack.push_async_callback(assembly.stop)
    if facts.etcd:
        from kubeling.cluster.membership import membership

        shared = membership(assembly, parts, member, facts.node_name, endpoint.url)
        await stack.enter_async_context(shared)
    return assembly


def _readiness(assembly: Assembly, parts: Parts) -> asyncio.Future[None]:
    nodes, accounts = (assembly.registry.table(each) for each in (NODES, SERVICE_ACCOUNTS))
    waiting = list(assembly.kubelet.machines)
    needs_account = parts.runs_controller("serviceaccount")
    ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def takes_pods(node: Object) -> bool:
        taints = node["spec"].get("taints", ()) if parts.runs_controller("node-lifecycle") else ()
        return condition_holds(node, "Ready") and all(t["key"] != _NOT_READY for t in taints)

    def check(*_: object) -> None:
        while waiting and (node := nodes.get(("", waiting[-1]))) and takes_pods(node):
            waiting.pop()
        has_account = not needs_account or accounts.get(("default", "default"))
        if has_account and not waiting and not ready.done():
            ready.set_result(None)

    for table in (nodes, accounts):
        stop_listening = table.listen(check)
        ready.add_done_callback(lambda _, stop=stop_listening: stop())  # type: ignore[misc]
    check()
    return ready


def _calm_the_collector() -> None:
    """Objects form no cycles, and with many of them a full collection takes seconds.

    So what survives a full collection is set aside, and no later one looks at it again.
    """

    def set_survivors_aside(phase: str, info: dict[str, int]) -> None:
        if phase == "stop" and info["generation"] == 2 and len(gc.get_objects(2)) > _MOST_SURVIVORS:
            gc.freeze()

    gc.freeze()
    gc.callbacks.append(set_survivors_aside)
    gc.set_threshold(10_000, 3, 3)
    gc.enable()


def _ready_message(url: str, kubeconfig: Path, facts: Facts, remark: str) -> str:
    nodes = f"{facts.nodes} simulated node{'' if facts.nodes == 1 else 's'}"
    lines = [f"ready at {url} with {'real containers' if facts.runtime == 'containerd' else nodes}"]
    if remark:
        lines.append(f"Pods are simulated, and no container will run: {remark}.")
    return "\n".join([*lines, f"export KUBECONFIG={shlex.quote(str(kubeconfig))}"])
