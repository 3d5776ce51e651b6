"""All that a `Cluster` can be asked, as coroutines on the cluster's own loop.

Each operation is written once, and `kubeling.embedded` makes its blocking and its awaitable form
from it. So the docstrings are written for the user of a `Cluster`. Those here work on any cluster,
through a `ClusterApi`. Those in `simulating` work only on one in this process.

Stored objects are shared and must never change, so whatever goes in or comes out is copied.

Upstream: the commands of kubectl, in staging/src/k8s.io/kubectl/pkg/cmd.
Differs: in this process they skip HTTP, and a wait can move time.
"""

import builtins
import math
import os
from collections.abc import Callable, Mapping
from functools import partial
from types import EllipsisType

from kubeling.apiserver.connections import container_named
from kubeling.assembly.assembly import Assembly
from kubeling.assembly.manifests import Manifest, in_wire_form, read_manifest
from kubeling.control.api import ClusterApi, find
from kubeling.control.applying import apply_all, check_namespace
from kubeling.control.local_api import LocalApi
from kubeling.control.simulating import SimulationOperations
from kubeling.control.waiting import Seen, Wait, check_for, goal_of
from kubeling.machinery.errors import BadRequest, NotFound, not_found
from kubeling.machinery.names import path_segment
from kubeling.machinery.objects import Key, Object, deep_copy, filled, name_of
from kubeling.machinery.resources import PODS, SERVICE_ACCOUNTS, Resource
from kubeling.rules.pods import node_of

Selector = str | Mapping[str, str]
Namespace = str | EllipsisType
"""Left out, it is `...`, which stands for the cluster's own `namespace`."""


class ObjectOperations:
    def __init__(self, api: ClusterApi) -> None:
        self._api = api

    async def apply(
        self, manifest: Manifest, *, namespace: Namespace = ...
    ) -> builtins.list[Object]:
        """Creates or updates objects, as `kubectl apply --server-side --force-conflicts` does.

        `manifest` is a dict, YAML or JSON text, the path of a file or a folder, or a list of those.
        A folder with a kustomization is built by kubectl. `namespace` is for objects that name
        none. Returns the objects as stored, in the order given, without waiting for them to become
        ready. Raises an `ApiError` for the first that is refused.
        """
        documents = read_manifest(manifest)
        if not documents and isinstance(manifest, str | bytes | os.PathLike):
            source = manifest if isinstance(manifest, os.PathLike) else repr(manifest[:200])
            raise BadRequest(f"there are no objects to apply in {source}")
        async with self._api.unless_spinning():
            return deep_copy(await apply_all(self._api, documents, self._chosen(namespace)))

    async def get(self, resource: str, name: str, *, namespace: Namespace = ...) -> Object:
        """Returns one object as a dict, or raises `NotFound`.

        `resource` is any name that kubectl takes, such as `"pod"`, `"deploy"` or `"jobs.batch"`.
        """
        found = (await self._api.named(resource)).resource
        return deep_copy(await self._api.client.get(found, self._key(found, name, namespace)))

    async def list(
        self,
        resource: str,
        *,
        namespace: Namespace | None = ...,
        labels: Selector = "",
        fields: Selector = "",
    ) -> builtins.list[Object]:
        """Returns the objects of a resource, such as `"pods"`, as dicts.

        `namespace=None` lists all namespaces. `labels` and `fields` are selectors: a dict, or text
        as for kubectl, such as `"app=web,tier!=db"`.
        """
        found = (await self._api.named(resource)).resource
        scope = self._scope(found, namespace or "")
        return deep_copy(await self._api.client.list(found, scope, **_selectors(labels, fields)))

    async def patch(
        self, resource: str, name: str, patch: Object, *, namespace: Namespace = ...
    ) -> Object:
        """Merges fields into an object, as `kubectl patch --type merge` does, and returns it.

        A value of None removes its field. To patch a subresource, name it: `"widgets/status"`.
        """
        resource, _, subresource = resource.partition("/")
        served = await self._api.named(resource)
        found = served.resource
        if subresource and subresource not in served.subresources:
            raise NotFound(f'{found.qualified} have no subresource "{subresource}"')
        key, sent = self._key(found, name, namespace), in_wire_form(patch, "the patch")
        return deep_copy(await self._api.client.patch(found, key, sent, subresource=subresource))

    async def delete(
        self,
        resource: str,
        name: str,
        *,
        namespace: Namespace = ...,
        grace_period: int | None = None,
    ) -> None:
        """Deletes an object as kubectl does, but does not wait until it is gone.

        To wait, call `wait_for(resource, name, "deleted")`. Raises `NotFound` if there is none.
        `grace_period` is the seconds that a pod gets to stop, in place of its own. With 0 it is
        removed at once, as by `kubectl delete --force`.
        """
        if grace_period is not None and (type(grace_period) is not int or grace_period < 0):
            raise ValueError(f"a grace period is whole seconds, from 0 up, not {grace_period!r}")
        found = (await self._api.named(resource)).resource
        # Left to itself, the API would keep the pods of a Job or a ReplicationController.
        options = filled({"propagationPolicy": "Background"}, gracePeriodSeconds=grace_period)
        await self._api.delete(found, self._key(found, name, namespace), options)

    async def logs(
        self, pod: str, *, namespace: Namespace = ..., container: str = "", previous: bool = False
    ) -> str:
        """Returns what a container has written so far, as `kubectl logs` does.

        `previous=True` gives the log of its run before the last restart.
        """
        found = await self._api.client.get(PODS, self._key(PODS, pod, namespace))
        container = container_named(found, container)
        if not node_of(found):
            raise BadRequest(f'pod "{name_of(found)}" is on no node that runs pods')
        return (await self._api.logs(found, container, previous)).decode(errors="replace")

    async def wait_for(
        self,
        resource: str,
        name: str,
        until: str | Callable[[Object], object] | None = None,
        *,
        namespace: Namespace = ...,
        timeout: float = 30,
        advance: bool = True,
    ) -> Object:
        """Returns the object once it is as wanted, or raises TimeoutError with what it last saw.

        `until` is a condition, such as `"Available"` or `"Ready=False"`, or `"deleted"`, or a
        function of the object. Left out, the object need only exist. A virtual clock moves on
        meanwhile; with `advance=False` it stands still, and the `timeout` is in real seconds.
        """
        found = (await self._api.named(resource)).resource
        key = self._key(found, name, namespace)
        look = partial(find, self._api.client, found, key)
        goal = f'{found.qualified} "{name}" to {goal_of(until)}'
        return await self._wait(Wait(goal, look, check_for(until), found, *key), timeout, advance)

    async def wait_for_list(
        self,
        resource: str,
        until: Callable[[builtins.list[Object]], object],
        *,
        namespace: Namespace | None = ...,
        labels: Selector = "",
        fields: Selector = "",
        timeout: float = 30,
        advance: bool = True,
    ) -> builtins.list[Object]:
        """Returns a list of objects once `until` is true of it, or raises TimeoutError.

        For example, `wait_for_list("pods", lambda pods: len(pods) == 3, labels="app=web")`. The
        other arguments are those of `list` and of `wait_for`.
        """
        found = (await self._api.named(resource)).resource
        scope = self._scope(found, namespace or "")
        look = partial(self._api.client.list, found, scope, **_selectors(labels, fields))
        wait = Wait(f"{found.qualified} to pass the check", look, until, found, scope)
        return await self._wait(wait, timeout, advance)

    async def create_token(self, service_account: str, namespace: str) -> str:
        """For `kubeconfig_for`, as `kubectl create token`. It is void once the account is gone."""
        self._key(SERVICE_ACCOUNTS, service_account, namespace)
        request = {
            "apiVersion": "authentication.k8s.io/v1",
            "kind": "TokenRequest",
            "metadata": {"namespace": namespace, "name": service_account},
            "spec": {"expirationSeconds": self._api.token_seconds},
        }
        issued = await self._api.client.create(SERVICE_ACCOUNTS, request, "token")
        return str(issued["status"]["token"])

    def _chosen(self, namespace: Namespace) -> str:
        return self._api.namespace if isinstance(namespace, EllipsisType) else namespace

    def _scope(self, resource: Resource, namespace: Namespace) -> str:
        scope = self._chosen(namespace) if resource.namespaced else ""
        check_namespace(scope)
        return scope

    def _key(self, resource: Resource, name: str, namespace: Namespace) -> Key:
        """Without a name, the URL would be that of the whole list, which can be deleted too."""
        scope = self._scope(resource, namespace)
        if not name:
            raise BadRequest("resource name may not be empty")
        if path_segment(name) or (resource.namespaced and not scope):
            raise not_found(resource, name)
        return scope, name

    async def _wait(self, wait: Wait[Seen], timeout: float, advance: bool) -> Seen:
        if not 0 <= timeout < math.inf:
            raise ValueError(f"cannot wait for {timeout} seconds")
        return await self._api.wait(wait, timeout, advance)


class Operations(ObjectOperations, SimulationOperations):
    """Those of a cluster in this process, which can do everything."""

    def __init__(self, assembly: Assembly) -> None:
        ObjectOperations.__init__(self, LocalApi(assembly))
        SimulationOperations.__init__(self, assembly)


def _selectors(labels: Selector, fields: Selector) -> dict[str, str]:
    return {"labels": _as_text(labels), "fields": _as_text(fields)}


def _as_text(selector: Selector) -> str:
    if not isinstance(selector, Mapping):
        return selector
    terms = [f"{key}={value}" for key, value in selector.items()]
    if wrong := [term for term in terms if "," in term or term.count("=") > 1 or "!=" in term]:
        raise BadRequest(f"{wrong[0]!r} is not one key and one value; write the selector as text")
    return ",".join(terms)
