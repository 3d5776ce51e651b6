"""All that a `Cluster` can be asked, as coroutines on the cluster's own loop.

Each operation is written once, here, and `kubeling.embedded` makes its blocking and its awaitable
form from it. So the docstrings are written for the user of a `Cluster`.

Stored objects are shared and must never change, so whatever goes in or comes out is copied.

Upstream: the commands of kubectl, in staging/src/k8s.io/kubectl/pkg/cmd.
Differs: these skip HTTP, and can also move time and inject faults.
"""

import builtins
import math
import os
from collections.abc import Awaitable, Callable, Mapping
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
from kubeling.control.waiting import Seen, Wait, check_for, goal_of
from kubeling.machinery.errors import BadRequest, NotFound, ServiceUnavailable, not_found
from kubeling.machinery.objects import Key, Object, deep_copy, name_of
from kubeling.machinery.resources import NODES, PODS, Resource
from kubeling.machinery.setup_error import SetupError
from kubeling.registry.rest.outbound import service_origin
from kubeling.rules.pods import node_of
from kubeling.runtime.simulated import SimulatedRuntime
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
        """Creates or updates objects, as `kubectl apply --server-side --force-conflicts` does.

        `manifest` is a dict, YAML or JSON text, the path of a file or a folder, or a list of those.
        `namespace` is for objects that name none. Returns the objects as stored, in the order
        given, without waiting for them to become ready. Raises an `ApiError` for the first that is
        refused.
        """
        documents = read_manifest(manifest)
        if not documents and isinstance(manifest, str | bytes | os.PathLike):
            source = manifest if isinstance(manifest, os.PathLike) else repr(manifest[:200])
            raise BadRequest(f"there are no objects to apply in {source}")
        async with self._unless_spinning():
            return deep_copy(await apply_all(self._registry, documents, namespace))

    async def get(self, resource: str, name: str, *, namespace: str = "default") -> Object:
        """Returns one object as a dict, or raises `NotFound`.

        `resource` is any name that kubectl takes, such as `"pod"`, `"deploy"` or `"jobs.batch"`.
        """
        return deep_copy(await self._client.get(*self._locate(resource, name, namespace)))

    async def list(
        self,
        resource: str,
        *,
        namespace: str | None = "default",
        labels: Selector = "",
        fields: Selector = "",
    ) -> builtins.list[Object]:
        """Returns the objects of a resource, such as `"pods"`, as dicts.

        `namespace=None` lists all namespaces. `labels` and `fields` are selectors: a dict, or text
        as for kubectl, such as `"app=web,tier!=db"`.
        """
        _, look = self._lister(resource, namespace, labels, fields)
        return deep_copy(await look())

    async def patch(
        self, resource: str, name: str, patch: Object, *, namespace: str = "default"
    ) -> Object:
        """Merges fields into an object, as `kubectl patch --type merge` does, and returns it.

        A value of None removes its field. To patch a subresource, name it: `"widgets/status"`.
        """
        resource, _, subresource = resource.partition("/")
        found, key = self._locate(resource, name, namespace)
        if subresource and subresource not in self._registry.kinds.named(resource).subresource:
            raise NotFound(f'{found.qualified} have no subresource "{subresource}"')
        sent = in_wire_form(patch, "the patch")
        return deep_copy(await self._client.patch(found, key, sent, subresource=subresource))

    async def delete(self, resource: str, name: str, *, namespace: str = "default") -> None:
        """Deletes an object as kubectl does, but does not wait until it is gone.

        To wait, call `wait_for(resource, name, "deleted")`. Raises `NotFound` if there is none.
        """
        await self._client.delete(*self._locate(resource, name, namespace))

    async def logs(
        self, pod: str, *, namespace: str = "default", container: str = "", previous: bool = False
    ) -> str:
        """Returns what a container has written so far, as `kubectl logs` does.

        `previous=True` gives the log of its run before the last restart.
        """
        found = await self._client.get(PODS, (namespace, pod))
        options = LogOptions(container_named(found, container), previous=previous)
        if (agent := self._assembly.find_agent(node_of(found))) is None:
            raise BadRequest(f'pod "{name_of(found)}" is on no node that runs pods')
        chunks = [chunk async for chunk in await agent.logs(found, options)]
        return b"".join(chunks).decode(errors="replace")

    async def address(self, service: str, port: int, *, namespace: str = "default") -> str:
        """Returns the `host:port` on this machine at which a port of a Service can be reached.

        It is that of a ready pod that runs a local command. Raises an `ApiError` if there is none.
        """
        reference = {"namespace": namespace, "name": service, "port": port}
        try:
            return service_origin(self._registry, reference)
        except Unreachable as error:
            raise ServiceUnavailable(str(error)) from None

    async def script(self, image: str, **behaviour: Unpack[Behaviour]) -> None:
        """Says what simulated containers of an image do, in place of what was said before.

        For example, `script("shop:2.*", run_for=5, exit_code=1)` makes them crash after five
        seconds. `image` is a name, or a pattern with `*`. Times are in seconds.
        """
        if not (isinstance(image, str) and image):
            raise SetupError(f"{image!r} names no image; give a name, or a pattern with *")
        simulation_of(self._assembly.manager).scripts.set(image, as_annotations(behaviour))
        self._assembly.kubelet.probe_again()

    async def settle(self) -> None:
        """Returns once the cluster's components have nothing left to do at this instant.

        It does not move the clock, or wait for other programs. Raises `Spinning` if the components
        are in a loop that would never end.
        """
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
        """Moves a virtual clock forward, and runs every timer on the way, in order.

        For example, `advance(minutes=6)`. Raises `SetupError` if the cluster is on the real clock.
        """
        if not isinstance(self._clock, VirtualClock):
            fix = 'create the Cluster with clock="virtual"'
            raise SetupError(f"real time cannot be advanced; {fix}")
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

        goal = f'{found.qualified} "{name}" to {goal_of(until)}'
        return await self._wait(found, Wait(goal, look, check_for(until)), timeout, advance)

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
        """Returns a list of objects once `until` is true of it, or raises TimeoutError.

        For example, `wait_for_list("pods", lambda pods: len(pods) == 3, labels="app=web")`. The
        other arguments are those of `list` and of `wait_for`.
        """
        found, look = self._lister(resource, namespace, labels, fields)
        wait = Wait(f"{found.qualified} to pass the check", look, until)
        return await self._wait(found, wait, timeout, advance)

    async def fail_node(self, name: str) -> None:
        """Cuts a simulated node off, as if its cable were pulled, until `recover_node`.

        The control plane notices only when the node's heartbeats have been missing for long enough.
        """
        self._assembly.kubelet.fail_node(self._own_node(name))
        self._runtime.drop_connections(name)
        self._registry.http.drop_streams(self._runtime.servers_on(name))

    async def recover_node(self, name: str) -> None:
        """Connects a node again that `fail_node` has cut off."""
        self._assembly.kubelet.recover_node(self._own_node(name))

    async def fail_requests(self, code: int, **requests: Unpack[Requests]) -> Fault:
        """Answers matching HTTPS requests with an error, such as 409, 429 or 500.

        For example, `fail_requests(409, verbs="update", resource="deployments", times=1)`. The
        cluster's own components and these methods use no HTTPS, and are not affected. The `Fault`
        that is returned counts its `hits`, and ends with `lift()` or with its `with` block.
        """
        self._assembly.server.interceptor = self._faults.intercept
        return self._faults.add(code, requests)

    async def stall_requests(self, **requests: Unpack[Requests]) -> Fault:
        """Holds matching HTTPS requests until the `Fault` that is returned is lifted.

        Requests are chosen as for `fail_requests`.
        """
        self._assembly.server.interceptor = self._faults.intercept
        return self._faults.add(None, requests)

    async def expire_watches(self, resource: str | None = None) -> None:
        """Ends watches with 410 Gone and forgets the history, so that clients must list again.

        It does so for one resource or, by default, for all.
        """
        kinds, cache = self._registry.kinds, self._registry.store.cache
        for kind in [kinds.named(resource)] if resource else kinds:
            cache.table(kind.table).compact(cache.revision)

    async def diagnose(self) -> str:
        """Returns a report of unhealthy objects, recent events and the logs of local commands."""
        from kubeling.control.diagnosis import diagnose

        return await diagnose(self._registry, self._assembly.kubelet, self._runtime)

    def _locate(self, resource: str, name: str, namespace: str) -> tuple[Resource, Key]:
        found = self._registry.kinds.named(resource).resource
        return found, (namespace if found.namespaced else "", name)

    def _lister(
        self, resource: str, namespace: str | None, labels: Selector, fields: Selector
    ) -> tuple[Resource, Callable[[], Awaitable[builtins.list[Object]]]]:
        found, (space, _) = self._locate(resource, "", namespace or "")
        selectors = {"labels": _as_text(labels), "fields": _as_text(fields)}
        return found, partial(self._client.list, found, space, **selectors)

    async def _wait(
        self, resource: Resource, wait: Wait[Seen], timeout: float, advance: bool
    ) -> Seen:
        if not 0 <= timeout < math.inf:
            raise ValueError(f"cannot wait for {timeout} seconds")
        kind = self._registry.kinds.find(resource.api_version, resource.plural)
        table = self._registry.store.cache.table(kind.table)
        async with self._unless_spinning():
            return await wait.run(table, self._clock, timeout, advance)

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
