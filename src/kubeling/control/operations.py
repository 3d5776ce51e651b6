"""All that a `Cluster` can be asked, as coroutines on its own loop. What they return is a copy."""

import builtins
import math
import os
from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import partial
from typing import Unpack

from kubeling.apiserver.connections import container_named
from kubeling.assembly.assembly import Assembly
from kubeling.assembly.machines import simulation_of
from kubeling.assembly.manifests import Manifest, in_wire_form, read_manifest
from kubeling.client.node_agent import LogOptions
from kubeling.clock import VirtualClock
from kubeling.control.applying import apply_all
from kubeling.control.behaviour import Behaviour, as_annotations
from kubeling.control.faults import Fault, Faults, Requests
from kubeling.control.spinning import unless_spinning
from kubeling.control.waiting import Wait, check_for
from kubeling.machinery.errors import BadRequest, NotFound, ServiceUnavailable, not_found
from kubeling.machinery.objects import Key, Object, deep_copy, name_of
from kubeling.machinery.resources import NODES, PODS, Resource
from kubeling.machinery.setup_error import SetupError
from kubeling.registry.rest.outbound import service_origin
from kubeling.rules.pods import node_of
from kubeling.runtime.simulated import SimulatedRuntime
from kubeling.store import Table
from kubeling.transport.client import Unreachable

Selector = str | Mapping[str, str]


class Operations:
    def __init__(self, assembly: Assembly) -> None:
        self._assembly = assembly
        self._registry, self._client = assembly.registry, assembly.client
        self._clock = assembly.cluster_state.clock
        assert isinstance(assembly.kubelet.runtime, SimulatedRuntime)
        self._runtime = assembly.kubelet.runtime
        self._unless_spinning = partial(unless_spinning, self._registry.store.cache, self._clock)
        self._faults = Faults(self._registry.kinds, self._clock.activity)

    async def apply(
        self, manifest: Manifest, *, namespace: str = "default"
    ) -> builtins.list[Object]:
        """Creates or updates the objects of a dict, a list, YAML text, a file or a folder."""
        documents = read_manifest(manifest)
        if not documents and isinstance(manifest, str | bytes | os.PathLike):
            source = manifest if isinstance(manifest, os.PathLike) else repr(manifest[:200])
            raise BadRequest(f"there are no objects to apply in {source}")
        async with self._unless_spinning():
            return deep_copy(await apply_all(self._registry, documents, namespace))

    async def get(self, resource: str, name: str, *, namespace: str = "default") -> Object:
        """`resource` is any name that kubectl takes."""
        return deep_copy(await self._client.get(*self._locate(resource, name, namespace)))

    async def list(
        self,
        resource: str,
        *,
        namespace: str | None = "default",
        labels: Selector = "",
        fields: Selector = "",
    ) -> builtins.list[Object]:
        """`namespace=None` lists all namespaces. A selector is a dict, or text as for kubectl."""
        found, (space, _) = self._locate(resource, "", namespace or "")
        selectors = {"labels": _as_text(labels), "fields": _as_text(fields)}
        return deep_copy(await self._client.list(found, space, **selectors))

    async def patch(
        self, resource: str, name: str, patch: Object, *, namespace: str = "default"
    ) -> Object:
        """Merges fields into an object; None removes one. Takes `widgets/status` too."""
        resource, _, part = resource.partition("/")
        found, key = self._locate(resource, name, namespace)
        if part and part not in self._registry.kinds.named(resource).subresource:
            raise NotFound(f'{found.qualified} have no subresource "{part}"')
        sent = in_wire_form(patch, "the patch")
        return deep_copy(await self._client.patch(found, key, sent, subresource=part))

    async def delete(self, resource: str, name: str, *, namespace: str = "default") -> None:
        """Deletes as kubectl does, but does not wait."""
        await self._client.delete(*self._locate(resource, name, namespace))

    async def logs(
        self, pod: str, *, namespace: str = "default", container: str = "", previous: bool = False
    ) -> str:
        """What a container has written so far."""
        found = await self._client.get(PODS, (namespace, pod))
        options = LogOptions(container_named(found, container), previous=previous)
        if (agent := self._assembly.find_agent(node_of(found))) is None:
            raise BadRequest(f'pod "{name_of(found)}" is on no node that runs pods')
        chunks = [chunk async for chunk in await agent.logs(found, options)]
        return b"".join(chunks).decode(errors="replace")

    async def address(self, service: str, port: int, *, namespace: str = "default") -> str:
        """The `host:port` at which a Service leads to a ready pod that runs a local command."""
        reference = {"namespace": namespace, "name": service, "port": port}
        try:
            return service_origin(self._registry, reference)
        except Unreachable as error:
            raise ServiceUnavailable(str(error)) from None

    async def script(self, image: str, **behaviour: Unpack[Behaviour]) -> None:
        """Says what simulated containers of an image do, in place of what was said before."""
        if not (isinstance(image, str) and image):
            raise SetupError(f"{image!r} names no image; give a name, or a pattern with *")
        simulation_of(self._assembly.manager).scripts.set(image, as_annotations(behaviour))
        self._assembly.kubelet.probe_again()

    async def settle(self) -> None:
        """Returns when nothing is left to do at this instant. Raises `Spinning` if it never is."""
        async with self._unless_spinning():
            await self._clock.settle()

    async def advance(
        self,
        seconds: float | timedelta = 0,
        *,
        minutes: float = 0,
        hours: float = 0,
        days: float = 0,
    ) -> None:
        """Moves a virtual clock on, and runs every timer on the way, in order."""
        if not isinstance(self._clock, VirtualClock):
            raise SetupError(
                'real time cannot be advanced; create the Cluster with clock="virtual"'
            )
        given = seconds if isinstance(seconds, timedelta) else timedelta(seconds=seconds)
        span = (given + timedelta(days=days, hours=hours, minutes=minutes)).total_seconds()
        if span < 0:
            raise ValueError("time cannot be advanced by a negative amount")
        async with self._unless_spinning():
            await self._clock.advance(span)

    async def wait_for(
        self,
        resource: str,
        name: str,
        until: str | Callable[[Object], object] | None = None,
        *,
        namespace: str = "default",
        timeout: float = 30,
        advance: bool = True,
    ) -> Object:
        """Returns the object once it is as wanted, or raises TimeoutError with what it last saw.

        `until` is a condition, such as `"Available"` or `"Ready=False"`, or `"deleted"`, or a
        function of the object. Left out, the object need only exist. A virtual clock moves on
        meanwhile; with `advance=False` it stands still, and the `timeout` is in real seconds.
        """
        found, key = self._locate(resource, name, namespace)

        async def look() -> Object:
            try:
                return await self._client.get(found, key)
            except NotFound:
                return {}

        state = "pass the check" if callable(until) else f"be {until}" if until else "exist"
        wait = Wait(
            f'{found.qualified} "{name}" to {state}', self._table(found), look, check_for(until)
        )
        async with self._unless_spinning():
            return await wait.run(self._clock, _finite(timeout), advance)

    async def wait_for_list(
        self,
        resource: str,
        until: Callable[[builtins.list[Object]], object],
        *,
        namespace: str | None = "default",
        labels: Selector = "",
        fields: Selector = "",
        timeout: float = 30,
        advance: bool = True,
    ) -> builtins.list[Object]:
        """As `wait_for`, with a function of what `list` gives."""
        found, (space, _) = self._locate(resource, "", namespace or "")
        selectors = {"labels": _as_text(labels), "fields": _as_text(fields)}
        look = partial(self._client.list, found, space, **selectors)
        wait = Wait(f"{found.qualified} to pass the check", self._table(found), look, until)
        async with self._unless_spinning():
            return await wait.run(self._clock, _finite(timeout), advance)

    async def fail_node(self, name: str) -> None:
        """Cuts a node off, as if its cable were pulled."""
        self._assembly.kubelet.fail_node(self._own_node(name))
        self._runtime.drop_connections(name)
        self._registry.http.drop_streams(self._runtime.servers_on(name))

    async def recover_node(self, name: str) -> None:
        """Connects a node again."""
        self._assembly.kubelet.recover_node(self._own_node(name))

    async def fail_requests(self, code: int, **requests: Unpack[Requests]) -> Fault:
        """Answers matching HTTPS requests with an error, such as 409, 429 or 500."""
        self._assembly.server.interceptor = self._faults.intercept
        return self._faults.add(code, requests)

    async def stall_requests(self, **requests: Unpack[Requests]) -> Fault:
        """Holds matching HTTPS requests until the fault is lifted."""
        self._assembly.server.interceptor = self._faults.intercept
        return self._faults.add(None, requests)

    async def expire_watches(self, resource: str | None = None) -> None:
        """Ends watches with 410 Gone and forgets the history, so that clients must list again."""
        kinds, cache = self._registry.kinds, self._registry.store.cache
        for kind in [kinds.named(resource)] if resource else kinds:
            cache.table(kind.table).compact(cache.revision)

    async def diagnose(self) -> str:
        """The unhealthy objects, the recent events and local commands' logs, to be read."""
        from kubeling.control.diagnosis import diagnose

        return await diagnose(self._registry, self._assembly.kubelet, self._runtime)

    def _locate(self, resource: str, name: str, namespace: str) -> tuple[Resource, Key]:
        found = self._registry.kinds.named(resource).resource
        return found, (namespace if found.namespaced else "", name)

    def _table(self, resource: Resource) -> Table:
        kind = self._registry.kinds.find(resource.api_version, resource.plural)
        return self._registry.store.cache.table(kind.table)

    def _own_node(self, name: str) -> str:
        if name not in self._assembly.kubelet.machines:
            raise not_found(NODES, name)
        return name


def _as_text(selector: Selector) -> str:
    if not isinstance(selector, Mapping):
        return selector
    terms = [f"{key}={value}" for key, value in selector.items()]
    if wrong := [term for term in terms if "," in term or term.count("=") > 1 or "!=" in term]:
        raise BadRequest(f"{wrong[0]!r} is not one key and one value; write the selector as text")
    return ",".join(terms)


def _finite(timeout: float) -> float:
    if not 0 <= timeout < math.inf:
        raise ValueError(f"cannot wait for {timeout} seconds")
    return timeout
