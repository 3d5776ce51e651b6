"""What `kubeling up` does, from top to bottom.

`serve` takes the state directory's lock, and `ControlPlane.run` goes through four steps:

1. Open the state: the store and the keys.
2. Assemble the API server, the controllers, the scheduler and a kubelet on that state.
3. Listen, after writing the kubeconfig.
4. Wait until the nodes are ready, say so, and then wait for a reason to stop.

Each step pushes its own clean-up on one exit stack, so a start that fails half-way undoes just
what it has done. The usual reason to stop is a signal. The other two are that the machine has got
a new address, or that its clock has been corrected. Both make the certificates wrong, so `serve`
then goes through the steps again in the same process.

The imports for etcd and for real containers are inside the steps, since most of a start's time
goes on imports, and a simulated cluster needs neither.

Upstream: `kubeadm init`, in cmd/kubeadm/app/cmd/init.go, and `Run`, in
cmd/kube-apiserver/app/server.go.
Differs: kubeadm writes static pods for a kubelet to run, and exits. This process is the cluster.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from kubeling.assembly.assembly import Assembly, ClusterState
from kubeling.assembly.components import DisabledComponents
from kubeling.assembly.configuration import Configuration
from kubeling.assembly.endpoint import ApiEndpoint
from kubeling.assembly.machines import simulated_kubelet
from kubeling.assembly.node_groups import simulated_nodes
from kubeling.daemon.lifetime import Lifetime
from kubeling.daemon.node.rootless import is_rootless, running_inside
from kubeling.daemon.node.stopping import Notify
from kubeling.daemon.options import StartDecision, UpOptions, decide, with_service_range
from kubeling.daemon.python_gc import short_gc_pauses
from kubeling.daemon.renewal import api_renewal, current_keys, until_clock_is_corrected
from kubeling.daemon.simulation import clock_for, open_to_control, random_for
from kubeling.daemon.state.across_sudo import callers_kubeconfig, usual_state_of
from kubeling.daemon.state.audit_log import audit_log_for
from kubeling.daemon.state.directory import LockHolder
from kubeling.daemon.state.facts import ClusterFacts, EtcdFacts
from kubeling.daemon.state.kubeconfig_files import add_to_kubeconfig
from kubeling.daemon.state.lost_files import check_nothing_is_lost
from kubeling.daemon.state.remembered import read_config, record_start
from kubeling.daemon.state.restore_commit import finish_restore
from kubeling.daemon.virtual_time import SavedClock
from kubeling.kubelet.kubelet import Kubelet
from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import NODES, SERVICE_ACCOUNTS
from kubeling.machinery.setup_error import SetupError
from kubeling.pki.authority import Authority
from kubeling.pki.keys import Keys
from kubeling.reconcile.manager import Manager
from kubeling.rules.node_health import takes_pods
from kubeling.store import Store
from kubeling.store.sqlite import SqliteStore
from kubeling.system import shell, sudo

if TYPE_CHECKING:
    from kubeling.store.encryption.keyring import Keyring


async def serve(options: UpOptions, on_ready: Callable[[str], None], notify: Notify) -> None:
    """Returns after SIGINT, which stops the pods, or SIGTERM, which leaves containers running."""
    state, disabled = options.state, DisabledComponents.without(options.disable)
    given_config = read_config(options.config)  # only once, since it may be a pipe
    lifetime = Lifetime(state, notify)
    with state.locked():
        await finish_restore(state)  # one that was killed may have moved only some of its files
        while not lifetime.signal.done():
            check_nothing_is_lost(state, new_keys=options.new_keys, token=options.join)
            decision = decide(options, given_config, state.facts())
            endpoint = ApiEndpoint(options.address, options.port)
            await endpoint.find_public_host()
            async with lifetime.one_start() as stack:
                plane = ControlPlane(options, disabled, decision.facts, endpoint, lifetime, stack)
                await plane.run(decision, on_ready)
            options = replace(options, port=endpoint.port)  # `--port 0` chooses only once


class ControlPlane(Struct):
    """One start of the cluster, and what its steps share."""

    options: UpOptions
    disabled: DisabledComponents
    facts: ClusterFacts
    endpoint: ApiEndpoint
    lifetime: Lifetime
    stack: AsyncExitStack

    async def run(self, decision: StartDecision, on_ready: Callable[[str], None]) -> None:
        """Returns when there is a reason to stop. The exit stack then stops everything."""
        state, began = self.options.state, time.time()
        remarks = list(decision.remarks)
        if self.facts.runtime == "containerd" and is_rootless():
            remarks += self.stack.enter_context(running_inside(state))  # before any thread starts

        # 1. Open the state. This may wait for etcd, so a signal must be able to cut it short.
        opening = asyncio.create_task(self._open_state(decision.configuration))
        if not await self.lifetime.finishes_before_signal(opening):
            return
        cluster = opening.result()
        authority = cluster.keys.authority

        # 2. Assemble. From here on, the directory counts as holding a cluster.
        assembly = await self._assemble(cluster)
        remarks += record_start(state, self.options.unremembered_flags)
        if assembly.auditor:
            remarks.append(f"The audit log is {assembly.auditor.log.path}")

        # 3. Listen.
        kubeconfig = await self._listen(assembly, remarks)
        if decision.resizes_nodes:
            await assembly.kubelet.reset_capacities()

        # 4. Wait: first until the cluster is ready, and then until it must stop or start again.
        if not await self.lifetime.finishes_before_signal(self._readiness(assembly)):
            return
        self.stack.enter_context(short_gc_pauses(lambda: cluster.store.cache.revision))
        state.write_holder(LockHolder(os.getpid(), self.endpoint.url, str(kubeconfig)))
        authority_ends = self.options.issuer.validity(authority.credential.certificate).end
        on_ready(self._ready_message(kubeconfig, remarks))
        corrected = until_clock_is_corrected(began, authority_ends)
        await self.lifetime.finishes_before_signal(
            _first_of(self.endpoint.until_moved(), corrected)
        )

    async def _open_state(self, configuration: Configuration) -> ClusterState:
        """Opens the store and reads the keys. A first start makes both."""
        store: Store
        keyring = configuration.keyring()
        if self.facts.etcd:
            store, keys = await self._open_etcd(self.facts.etcd, keyring)
        else:
            is_repeatable = self.options.seed is not None and self.facts.virtual_time is not None
            store = SqliteStore(
                self.options.state.database, blocking=is_repeatable, keyring=keyring
            )
            self.stack.push_async_callback(store.close)
            keys = current_keys(self.options.state, self.options.issuer)
        configuration = await with_service_range(configuration, store, self.facts)
        clock = clock_for(self.options.state, self.facts, store)
        return ClusterState(store, clock, keys, configuration, random_for(self.options.seed, store))

    async def _open_etcd(self, etcd: EtcdFacts, keyring: "Keyring | None") -> tuple[Store, Keys]:
        """Founds a cluster in etcd, or joins the one there. `self.facts` learns the outcome."""
        from kubeling.daemon.joining.enrolment import fetch_keys
        from kubeling.daemon.state.shared_store import open_store

        state, name = self.options.state, self.facts.node_name
        is_new = state.facts() is None
        token = self.options.join if is_new or not state.keys.exists() else None
        keys = await fetch_keys(token) if token else current_keys(state, self.options.issuer)
        store, etcd = await open_store(etcd, keys, keyring, may_found=is_new and not token)
        self.stack.push_async_callback(store.close)
        if token:
            state.write_keys(keys)  # only now has etcd shown that they are this cluster's
            if is_new and store.cache.table(NODES.qualified).get(("", name)):
                name = f"{name[:58]}-{etcd.member}"  # another machine has the same host name
        self.facts = replace(self.facts, node_name=name, etcd=etcd)
        state.write_facts(self.facts)
        await store.rewrite_stale_objects()
        return store, keys

    async def _assemble(self, cluster: ClusterState) -> Assembly:
        """Builds the components, which do not run yet."""
        facts, endpoint = self.facts, self.endpoint
        make_kubelet = await self._prepare_nodes(cluster)
        self.options.state.write_facts(facts)
        # On etcd, the controllers and the scheduler are attached only when an election is won.
        disabled = self.disabled.as_follower if facts.etcd else self.disabled
        addresses = endpoint.addresses(cluster.configuration.ranges.services)
        audit_log = audit_log_for(self.options.state, cluster.configuration)
        assembly = Assembly(cluster, disabled, make_kubelet, addresses, audit_log=audit_log)
        self.stack.push_async_callback(assembly.stop)
        if facts.runtime == "simulated":
            state, seed = self.options.state, self.options.seed
            open_to_control(state, assembly, endpoint, facts, self.disabled, seed)
        if facts.etcd:
            from kubeling.daemon.election import membership

            await self.stack.enter_async_context(membership(assembly, self.disabled, facts))
        return assembly

    async def _prepare_nodes(self, cluster: ClusterState) -> Callable[[Manager], Kubelet]:
        """Starts the network and containerd if pods are real. Returns the kubelet's factory."""
        facts, configuration = self.facts, cluster.configuration
        if facts.runtime == "simulated":
            nodes = configuration.nodes or simulated_nodes(facts.nodes)
            member, url = facts.member, self.endpoint.url
            return lambda manager: simulated_kubelet(manager, nodes, configuration, member, url)
        from kubeling.daemon.node.containers import real_node
        from kubeling.daemon.node.kubelet_api import OwnAuthority
        from kubeling.daemon.node.networking import control_plane_place

        bound_to = self.endpoint.socket.getsockname()[0]
        place = control_plane_place(cluster.store, facts, bound_to, self.disabled, configuration)
        certifier = OwnAuthority(facts.node_name, cluster.keys.authority)
        starting = real_node(self.options.state, certifier, cluster.clock, configuration, place)
        node = await self.stack.enter_async_context(starting)
        self.endpoint.open_to_pods(node.address)
        return node.attach

    async def _listen(self, assembly: Assembly, remarks: list[str]) -> Path:
        """Writes the kubeconfig, whose path it returns, and starts the components and HTTPS."""
        state, authority = self.options.state, assembly.cluster_state.keys.authority
        kubeconfig = (self.options.kubeconfig or state.kubeconfig).expanduser().absolute()
        add_to_kubeconfig(state, kubeconfig, self.endpoint.url, authority)
        if sudo.caller():
            kubeconfig = self._share_with_caller(kubeconfig, authority, remarks)
        cluster_ip = assembly.cluster_state.configuration.ranges.api_address
        renewal = api_renewal(assembly, self.endpoint, cluster_ip, state, kubeconfig)
        await self.stack.enter_async_context(renewal)
        await assembly.start(self.endpoint)
        self.stack.push_async_callback(self.lifetime.stop_pods, assembly.kubelet)
        if isinstance(clock := assembly.cluster_state.clock, SavedClock):
            self.stack.callback(clock.flow)
        return kubeconfig

    def _share_with_caller(self, written: Path, authority: Authority, remarks: list[str]) -> Path:
        """Returns the kubeconfig to show to the user who ran sudo."""
        state, is_chosen = self.options.state, self.options.kubeconfig is not None
        usual = usual_state_of(0)
        # The entry is also how that user's commands find root's usual cluster.
        is_wanted = not is_chosen or (usual is not None and state.path == usual.path)
        with contextlib.suppress(SetupError):
            if is_wanted and (theirs := callers_kubeconfig()):
                add_to_kubeconfig(state, theirs, self.endpoint.url, authority)
                return written if is_chosen else theirs
        if not is_chosen:
            remarks.append("Only root can read this kubeconfig; `--kubeconfig FILE` gives you one.")
        return written

    def _readiness(self, assembly: Assembly) -> asyncio.Future[None]:
        """Is done once a pod can be created and scheduled, as far as `--disable` allows.

        That takes our own nodes to be ready, and the ServiceAccount `default`, without which
        admission refuses the pod.
        """
        nodes, accounts = (assembly.registry.table(each) for each in (NODES, SERVICE_ACCOUNTS))
        machines = assembly.kubelet.machines.values()
        waiting = [each.name for each in machines if not each.is_adopted]  # those may be deleted
        needs_account = self.disabled.runs_controller("serviceaccount")
        taint_is_removed = self.disabled.runs_controller("node-lifecycle")
        ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        def is_ready(node: Object) -> bool:
            return takes_pods(node) if taint_is_removed else condition_holds(node, "Ready")

        def check(*_: object) -> None:
            while waiting and (node := nodes.get(("", waiting[-1]))) and is_ready(node):
                waiting.pop()
            has_account = not needs_account or accounts.get(("default", "default"))
            if has_account and not waiting and not ready.done():
                ready.set_result(None)

        listeners = [nodes.listen(check), accounts.listen(check)]
        ready.add_done_callback(lambda _: [stop_listening() for stop_listening in listeners])
        check()
        return ready

    def _ready_message(self, kubeconfig: Path, remarks: list[str]) -> str:
        nodes = f"{self.facts.nodes} simulated node{'' if self.facts.nodes == 1 else 's'}"
        what = "real containers" if self.facts.runtime == "containerd" else nodes
        export = shell.export("KUBECONFIG", kubeconfig)
        return "\n".join([f"ready at {self.endpoint.url} with {what}", *remarks, export])


def _first_of(*waits: Coroutine[Any, Any, None]) -> asyncio.Future[Any]:
    """Is done when one of them ends, and cancels the others. Cancelling it cancels them all."""
    tasks = [asyncio.create_task(each) for each in waits]
    first = asyncio.create_task(asyncio.wait(tasks, return_when="FIRST_COMPLETED"))
    first.add_done_callback(lambda _: [task.cancel() for task in tasks])
    return first
