"""A cluster as a process of its own, with its data in a state directory."""

import asyncio
import contextlib
import gc
import os
import shlex
import signal
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from kubeling.client.runner import Runner
from kubeling.clock import RealClock
from kubeling.cluster.assembly import Assembly, Foundation
from kubeling.cluster.configuration import Configuration, read_configuration
from kubeling.cluster.endpoint import Endpoint
from kubeling.cluster.kubeconfig import write_kubeconfig, write_private
from kubeling.cluster.machines import check_node_count, host_node_name, simulated_kubelet
from kubeling.cluster.management import remove_containers
from kubeling.cluster.parts import Parts
from kubeling.cluster.state_dir import Facts, Holder, StateDir
from kubeling.kubelet.kubelet import Kubelet
from kubeling.model.conditions import condition_holds
from kubeling.model.objects import Object
from kubeling.model.resources import NODES, SERVICE_ACCOUNTS
from kubeling.model.setup_error import SetupError
from kubeling.pki.keys import Keys
from kubeling.runtime.containerd.host import obstacle
from kubeling.store import StoreError
from kubeling.store.sqlite import SqliteStore

_NOT_READY = "node.kubernetes.io/not-ready"
_ASKED_FOR_NODES = "--nodes asks for that, and `kubeling up --runtime containerd` for real ones"


@dataclass(frozen=True)
class Options:
    state: StateDir
    kubeconfig: Path | None
    address: str
    port: int
    runtime: str
    nodes: int | None
    disable: tuple[str, ...]
    config: Path | None


async def serve(options: Options, ready: Callable[[str], None]) -> None:
    """Returns after SIGINT, which stops the pods, or SIGTERM, which leaves them running."""
    state, parts = options.state, Parts.without(options.disable)
    configuration = read_configuration(options.config)
    stop = _next_signal()
    with state.locked():
        facts, remark = _decide(options, state.facts())
        endpoint = Endpoint(options.address, options.port)
        adopting = state.facts() is not None
        try:
            async with contextlib.AsyncExitStack() as stack:
                assembly = await _assemble(stack, state, facts, parts, configuration)
                kubeconfig = (options.kubeconfig or state.kubeconfig).expanduser().absolute()
                write_kubeconfig(kubeconfig, endpoint.url, assembly.foundation.keys.authority)
                if facts.runtime == "containerd":
                    endpoint.open_to_pods(assembly.kubelet.machines[facts.node_name].address)
                await assembly.start(endpoint)
                either: list[asyncio.Future[Any]] = [_readiness(assembly, parts), stop]
                await asyncio.wait(either, return_when="FIRST_COMPLETED")
                if not stop.done():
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


def _decide(options: Options, known: Facts | None) -> tuple[Facts, str]:
    """Also returns why `auto` gave no real containers, if it did not."""
    runtime, remark = options.runtime, ""
    if known and runtime not in ("auto", known.runtime):
        raise SetupError(
            f"{options.state.path} holds a cluster with the {known.runtime} runtime; use another "
            "--state-dir, or remove it with `kubeling down --delete`"
        )
    if known:
        runtime = known.runtime
    elif runtime == "auto":
        remark = _ASKED_FOR_NODES if options.nodes is not None else obstacle() or ""
        runtime = "simulated" if remark else "containerd"
    name = known.node_name if known else host_node_name()
    if runtime == "simulated":
        nodes = options.nodes if options.nodes is not None else known.nodes if known else 1
        check_node_count(nodes)
        return Facts("simulated", nodes, name), remark
    if why := obstacle():
        raise SetupError(why)
    if options.nodes:
        raise SetupError("--nodes counts simulated nodes; leave it out, or use --runtime simulated")
    return Facts("containerd", 0, name), ""


async def _assemble(
    stack: contextlib.AsyncExitStack,
    state: StateDir,
    facts: Facts,
    parts: Parts,
    configuration: Configuration,
) -> Assembly:
    try:
        store = SqliteStore(state.database)
    except StoreError as error:
        raise SetupError(str(error)) from None
    stack.push_async_callback(store.close)
    foundation = Foundation(store, RealClock(), _keys(state), configuration)
    make_kubelet: Callable[[Runner], Kubelet] = partial(simulated_kubelet, count=facts.nodes)
    if facts.runtime == "containerd":
        from kubeling.cluster.containers import real_node

        node = real_node(state, facts.node_name, foundation.clock)
        make_kubelet = await stack.enter_async_context(node)
    if facts != state.facts():
        write_private(state.facts_file, msgspec.json.encode(facts))
    assembly = Assembly(foundation, parts, make_kubelet)
    stack.push_async_callback(assembly.stop)
    return assembly


def _keys(state: StateDir) -> Keys:
    if not state.keys.exists():
        write_private(state.keys, Keys.create().pem)
    try:
        return Keys.from_pem(state.keys.read_bytes())
    except ValueError:
        fix = (
            "restore a copy of it, or remove it to get a new one that old kubeconfigs do not match"
        )
        raise SetupError(f"{state.keys} is damaged; {fix}") from None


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
    """Objects form no cycles, and with many of them a full collection takes seconds."""
    gc.freeze()
    gc.enable()
    gc.set_threshold(50_000, 20, 100)


def _ready_message(url: str, kubeconfig: Path, facts: Facts, remark: str) -> str:
    nodes = f"{facts.nodes} simulated node{'' if facts.nodes == 1 else 's'}"
    lines = [f"ready at {url} with {'real containers' if facts.runtime == 'containerd' else nodes}"]
    if remark:
        lines.append(f"Pods are simulated, and no container will run: {remark}.")
    return "\n".join([*lines, f"export KUBECONFIG={shlex.quote(str(kubeconfig))}"])
