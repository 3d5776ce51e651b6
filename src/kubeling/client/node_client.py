"""The client of a kubelet on a machine of its own, which may read only what its pods need.

The node authorizer lets a kubelet read a Secret only if one of its pods names it, so a watch on all
Secrets would be refused. This client hides that. The kubelet asks for informers as it would in the
API server's process, and they are filled from one watch for each object that is named.

Upstream: `NewSourceApiserver`, in pkg/kubelet/config, and `NewWatchBasedManager`, in
pkg/kubelet/util/manager.
"""

import asyncio
import ssl
from collections.abc import Callable, Sequence

from kubeling.client.https import HttpsClient, WatchScope
from kubeling.client.informer import Informer
from kubeling.client.protocol import Sink
from kubeling.machinery import names, resources
from kubeling.machinery.objects import Key, Object, namespace_of
from kubeling.machinery.resources import CONFIG_MAPS, NODES, PODS, SECRETS, Resource
from kubeling.rules.pod_references import config_map_names, secret_names
from kubeling.rules.pods import is_finished
from kubeling.transport.client import HttpClient

_NAMED_BY_PODS = {CONFIG_MAPS: config_map_names, SECRETS: secret_names}


class NodeClient(HttpsClient):
    """Follows the node itself, its pods, and each ConfigMap and Secret that one of those names."""

    def __init__(self, http: HttpClient, url: str, tls: ssl.SSLContext | None, node: str) -> None:
        super().__init__(http, url, tls)
        self._own = {PODS: f"spec.nodeName={node}", NODES: f"metadata.name={node}"}
        self._pods = Informer(PODS)

    async def follow(self, resource: Resource, sink: Sink) -> Callable[[], None]:
        if resource in (resources.PERSISTENT_VOLUME_CLAIMS, resources.PERSISTENT_VOLUMES):
            return lambda: None  # a node may not watch them, so it asks for each that it needs
        if resource in _NAMED_BY_PODS:
            return _References(self, resource, sink, self._pods).stop
        sink = _Both(self._pods, sink) if resource == PODS else sink
        scope = WatchScope(resource, fields=self._own.get(resource, ""))
        return await self.follow_some(scope, sink)


def named(resource: Resource, key: Key) -> WatchScope:
    """The scope of a watch on one object."""
    return WatchScope(resource, key[0], f"metadata.name={key[1]}")


class _Both:
    """A sink that feeds several."""

    def __init__(self, *sinks: Sink) -> None:
        self._sinks = sinks

    def replace(self, objects: Sequence[Object], revision: int) -> None:
        for sink in self._sinks:
            sink.replace(objects, revision)

    def apply(self, obj: Object, deleted: bool) -> None:
        for sink in self._sinks:
            sink.apply(obj, deleted)


class _References:
    """One watch for each object, for as long as a pod that is not over names it."""

    def __init__(self, client: HttpsClient, resource: Resource, sink: Sink, pods: Informer) -> None:
        self._client, self._resource, self._sink, self._pods = client, resource, sink, pods
        self._watches: dict[Key, tuple[Informer, asyncio.Task[None]]] = {}
        pods.on_change(self._on_pod_change)

    def stop(self) -> None:
        for _, task in self._watches.values():
            task.cancel()

    def _named_by(self, pod: Object | None) -> list[Key]:
        if pod is None or is_finished(pod):
            return []
        # A volume may name what could never exist, and what would not fit into a selector.
        wanted = _NAMED_BY_PODS[self._resource](pod["spec"])
        return [(namespace_of(pod), name) for name in wanted if not names.dns_subdomain(name)]

    def _on_pod_change(self, old: Object | None, new: Object | None) -> None:
        for key in self._named_by(new):
            if key not in self._watches:
                self._watch(key)
        for key in self._named_by(old):
            if key in self._watches and not self._pods.find(self._named_by, key):
                copy, task = self._watches.pop(key)
                task.cancel()
                copy.replace([], 0)

    def _watch(self, key: Key) -> None:
        copy = Informer(self._resource)
        copy.on_change(lambda old, new: self._sink.apply(new or old or {}, new is None))
        work = self._client.keep_filled(named(self._resource, key), copy)
        self._watches[key] = copy, asyncio.create_task(work)
