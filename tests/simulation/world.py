"""One cluster, whose control plane and kubelets reach the registry over links of their own."""

import contextvars
from dataclasses import replace
from functools import cache, partial
from random import Random

from kubeling.assembly.components import DisabledComponents
from kubeling.assembly.configuration import Configuration
from kubeling.assembly.machines import simulated_kubelet
from kubeling.assembly.node_groups import simulated_nodes
from kubeling.clock import VirtualClock
from kubeling.control.faulty_link import FaultChances, FaultyLink
from kubeling.control.spinning import SpinDetector
from kubeling.machinery.errors import ApiError
from kubeling.machinery.resources import EVENTS, NODES
from kubeling.pki.keys import Keys
from kubeling.reconcile.manager import Manager
from kubeling.registry.admission.chain import default_plugins
from kubeling.registry.client import LocalClient
from kubeling.registry.controllers.bootstrap import ensure_system_objects
from kubeling.registry.kinds.built_in import BUILT_IN
from kubeling.registry.rest.admission import AdmissionChain
from kubeling.registry.rest.catalog import Catalog
from kubeling.registry.rest.registry import Registry, ServerAddresses
from kubeling.rules.pretence import Pretence
from kubeling.runtime.simulated import Simulation
from kubeling.store import MemoryStore

NODE_NAMES = ("node-1", "node-2", "node-3", "node-4")
START = 1_900_000_000.0
MOST_WORK_AT_ONE_INSTANT = 20_000

actor = contextvars.ContextVar("actor", default="user")
"""The name of the queue on whose behalf the running code acts."""

_keys = cache(Keys.create)
_bootstrapped = []


class _Clock(VirtualClock):
    def drop_timers(self, owners):
        for owner, key in [timer for timer in self._current if timer[0] in owners]:
            self.cancel_timer(owner, key)


class _Link(FaultyLink):
    async def send(self, verb, resource, *details, **options):
        if resource == EVENTS:  # nothing acts on them, and they would be most of the work
            return {"metadata": {"namespace": "default", "name": "dropped"}}
        return await super().send(verb, resource, *details, **options)


class _Process(Manager):
    def __init__(self, world, name):
        self._world = world
        link = _Link(world.client, world.clock, world.random, name)
        super().__init__(link, world.clock, world.random, _keys(), {})

    def queue(self, name, work, *options, **named):
        return super().queue(name, partial(self._world.supervise, name, work), *options, **named)


class _NoNodeAccess:
    def find_agent(self, node):
        return None

    def reach(self, host, port):
        return host, port


class World:
    def __init__(self, seed, cache=None):
        self.random, self.clock, self.store = Random(seed), _Clock(START), MemoryStore(cache)
        self.registry = Registry(
            self.store,
            self.clock,
            self.random,
            _keys(),
            release=Configuration().release,
            kinds=Catalog(BUILT_IN),
            admission=lambda registry: AdmissionChain(default_plugins(registry)),
            addresses=ServerAddresses(Configuration().ranges.services),
            nodes=_NoNodeAccess(),
            extension_resources={},
            pretence=Pretence(),
        )
        self.client = LocalClient(self.registry)
        self.violations, self.transcript = [], []
        self.faults, self.starts = FaultChances(), 0
        detector = SpinDetector(self.store.cache, self.clock, partial(self.require, False))
        self.store.cache.listen(detector.on_change)
        self._work_at = (START, 0)
        self._control_plane, self._nodes = None, _Process(self, "nodes")
        machines = simulated_nodes(len(NODE_NAMES))
        self.kubelet = simulated_kubelet(self._nodes, machines, Configuration())

    @classmethod
    async def create(cls, seed):
        if not _bootstrapped:
            first = cls(0)
            await ensure_system_objects(first.registry)
            await first._start()
            await first.stop()
            _bootstrapped.append(first.store.cache)
        world = cls(seed, _bootstrapped[0].copy())
        await world._start()
        return world

    @property
    def caught_up(self):
        """Whether the control plane is running, and every cache shows the truth."""
        return self._control_plane.client.caught_up and self._nodes.client.caught_up

    def table(self, resource):
        kind = self.registry.kinds.find(resource.api_version, resource.plural)
        return self.store.cache.table(kind.table)

    def objects(self, resource):
        """By name. All that the user makes is in one namespace."""
        return self.table(resource).named("default" if resource.namespaced else "")

    def is_running(self, pod):
        """On its node, whatever the API says. A node is deleted only once it is switched off."""
        state = self._nodes.remember("simulation", Simulation).pods.get(pod["metadata"]["uid"])
        runs = state and any(run.state == "running" for run in state.containers)
        return runs and pod["spec"]["nodeName"] in self.objects(NODES)

    def note(self, what):
        self.transcript.append((self.clock.now() - START, actor.get(), what))

    def require(self, holds, complaint):
        if not holds:
            self.note(f"VIOLATION {complaint}")
            self.violations.append(complaint)

    def set_faults(self, faults):
        self.faults = self._control_plane.client.chances = faults
        self._nodes.client.chances = replace(faults, crash=0)

    def crash(self):
        self._control_plane.client.dead = True

    async def revive(self):
        """Starts the control plane anew if it has crashed. It remembers nothing."""
        if old := self._control_plane:
            if not old.client.dead:
                return
            self.note("restarts the control plane")
            await old.stop()
            self.clock.drop_timers({queue.name for queue in old.queues})
        self.starts += 1
        self._control_plane = _Process(self, "control-plane")
        # The user provides volumes that any node can reach, since nodes are lost for good.
        DisabledComponents.without(["local-storage"]).attach(self._control_plane, Configuration())
        await self._control_plane.start()
        self._control_plane.client.chances = self.faults

    async def supervise(self, name, work, key):
        """The queue would hide a crash behind a retry, and a hot loop would never end."""
        actor.set(name)
        now, (then, count) = self.clock.now(), self._work_at
        self._work_at = now, count + 1 if now == then else 1
        self.require(count != MOST_WORK_AT_ONE_INSTANT, f"{name} is in a hot loop on {key}")
        try:
            return None if self.violations else await work(key)
        except ApiError as error:
            self.note(f"fails on {key}: {error}")
            raise
        except Exception as error:
            self.require(False, f"{name} raised {error!r} on {key}")
            raise

    async def stop(self):
        await self._control_plane.stop()
        await self._nodes.stop()
        await self.registry.http.close()

    async def _start(self):
        await self._nodes.start()
        await self.revive()
        await self.clock.settle()
