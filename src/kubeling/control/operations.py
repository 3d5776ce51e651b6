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
from functools import partial

from kubeling.apiserver.connections import container_named
from kubeling.assembly.manifests import Manifest, in_wire_form, read_manifest
from kubeling.client.node_agent import LogOptions
from kubeling.control.applying import apply_all
from kubeling.control.simulating import SimulationOperations
from kubeling.control.waiting import Seen, Wait, check_for, goal_of
from kubeling.machinery.errors import BadRequest, NotFound
from kubeling.machinery.objects import Key, Object, deep_copy, name_of
from kubeling.machinery.resources import PODS, Resource
from kubeling.rules.pods import node_of

Selector = str | Mapping[str, str]


class Operations(SimulationOperations):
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


def _as_text(selector: Selector) -> str:
    if not isinstance(selector, Mapping):
        return selector
    terms = [f"{key}={value}" for key, value in selector.items()]
    if wrong := [term for term in terms if "," in term or term.count("=") > 1 or "!=" in term]:
        raise BadRequest(f"{wrong[0]!r} is not one key and one value; write the selector as text")
    return ",".join(terms)
