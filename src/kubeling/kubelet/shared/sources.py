"""Reads the ConfigMaps, Secrets and claims that pods refer to, and wakes a pod when one changes.

`kubectl apply` often creates a ConfigMap and its pod in the same moment, and their watches are
independent: the pod may arrive first. So an object that the informer lacks is asked of the API
before it counts as missing.

Upstream: the managers in pkg/kubelet/configmap and pkg/kubelet/secret, which are built on
pkg/kubelet/util/manager.
Differs: a change wakes the pod at once, where Kubernetes updates its files at the next periodic
sync.
"""

import base64
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any, TypeVar

from kubeling.kubelet.shared.clients import client_of
from kubeling.machinery import resources
from kubeling.machinery.errors import NotFound, ServiceUnavailable
from kubeling.machinery.objects import EMPTY, Key, Object, key_of
from kubeling.machinery.resources import CONFIG_MAPS, SECRETS, Resource
from kubeling.reconcile.manager import Manager
from kubeling.rules.pods import node_of
from kubeling.runtime.state import PodRef

SOURCE_KINDS = {"configMap": CONFIG_MAPS, "secret": SECRETS}
"""By the word for each in a pod's spec."""

T = TypeVar("T")

_MOST_COPIES = 256
_Source = tuple[str, Key]


class Sources:
    def __init__(self, manager: Manager, wake: Callable[[PodRef], None]) -> None:
        self._manager = manager
        self._wake = wake
        self._readers: dict[_Source, dict[PodRef, None]] = manager.remember("kubelet/readers", dict)
        self._followed: dict[PodRef, list[_Source]] = manager.remember("kubelet/followed", dict)
        self._copies: dict[str, Any] = {}
        manager.informer(resources.PERSISTENT_VOLUMES)
        for resource in (*SOURCE_KINDS.values(), resources.PERSISTENT_VOLUME_CLAIMS):
            manager.informer(resource).on_change(partial(self._on_change, resource))

    async def get(self, pod: Object, resource: Resource, key: Key) -> Object | None:
        """From the informer, or else from the API on the pod's behalf. None if there is none."""
        if cached := self._manager.informer(resource).get(key):
            return cached
        try:
            client = client_of(self._manager, node_of(pod))
            return await client.get(resource, key) if key[1] else None
        except NotFound:
            return None

    async def recent(self, name: str, fetch: Callable[[], Awaitable[T]]) -> T:
        """Calls `fetch`, or while the API is down, gives its last result under this name.

        That lets a container restart during an outage.
        """
        try:
            copy = await fetch()
        except ServiceUnavailable:
            if name not in self._copies:
                raise
            copy = self._copies[name]
        self._copies.pop(name, None)
        self._copies[name] = copy
        if len(self._copies) > _MOST_COPIES:
            del self._copies[next(iter(self._copies))]
        return copy

    def follow(self, pod: PodRef, resource: Resource, name: str) -> None:
        """From now on, the object's creation and each change to it wake the pod."""
        source = resource.kind, (pod.namespace, name)
        readers = self._readers.setdefault(source, {})
        if pod not in readers:
            readers[pod] = None
            self._followed.setdefault(pod, []).append(source)

    def forget(self, pod: PodRef) -> None:
        for source in self._followed.pop(pod, ()):
            del self._readers[source][pod]
            if not self._readers[source]:
                del self._readers[source]

    def _on_change(self, resource: Resource, old: Object | None, new: Object | None) -> None:
        for pod in self._readers.get((resource.kind, key_of(new or old or EMPTY)), ()):
            self._wake(pod)


def contents(
    resource: Resource, holder: Object, keys: Iterable[str] | None = None
) -> dict[str, bytes]:
    """What a ConfigMap or Secret holds: all of it, or only those of the `keys` that it has."""
    encoded = holder.get("data" if resource == SECRETS else "binaryData", EMPTY)
    plain = EMPTY if resource == SECRETS else holder.get("data", EMPTY)
    found = {}
    for key in (*encoded, *plain) if keys is None else dict.fromkeys(keys):
        if key in plain:
            found[key] = plain[key].encode()
        elif key in encoded:
            found[key] = base64.b64decode(encoded[key] or "")
    return found
