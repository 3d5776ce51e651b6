"""The API servers that share a store. Each keeps a Lease, and removes those that have lapsed.

With several control planes on one etcd, pods and joined nodes must learn of each API server, and
stop using one that has died. So each puts its addresses on a Lease in `kube-system`, and renews
that every five seconds.

Machines' clocks differ, so nobody trusts `renewTime`. A Lease lapses when this server has seen no
change to it for 20 seconds, and is deleted only at the revision that was seen.

Upstream: the identity Leases, which pkg/controlplane/controller/apiserverleasegc collects, and the
endpoint leases, in pkg/controlplane/reconcilers/lease.go.
Differs: one Lease does both jobs. Kubernetes keeps the addresses in etcd keys that expire.
"""

import contextlib
from collections.abc import Callable

from kubeling.client.identity import API_SERVER
from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import Object, annotations_of, labels_of, name_of, with_metadata
from kubeling.machinery.resources import LEASES
from kubeling.machinery.times import micro_timestamp
from kubeling.reconcile.manager import Manager
from kubeling.registry.rest.registry import Registry
from kubeling.store import Change

NAMESPACE = "kube-system"
LEASE_SECONDS, RENEW_SECONDS = 20, 5

_LABELS = {"apiserver.kubernetes.io/identity": "kube-apiserver"}
_URL, _FOR_PODS = "kubeling.io/url", "kubeling.io/address-for-pods"


def is_peer(lease: Object) -> bool:
    """Whether a Lease is that of one of Kubeling's API servers."""
    return _LABELS.items() <= labels_of(lease).items() and _FOR_PODS in annotations_of(lease)


def _peers(registry: Registry) -> list[Object]:
    """The annotations of each API server's Lease."""
    if not registry.store.is_shared:  # any such Lease has come in a backup
        return []
    leases = registry.table(LEASES).scan(NAMESPACE)
    return [annotations_of(lease) for lease in leases if is_peer(lease)]


def peer_urls(registry: Registry) -> list[str]:
    """Where other machines reach each API server. Empty unless the store is shared."""
    return sorted({each[_URL] for each in _peers(registry) if _URL in each})


def addresses_for_pods(registry: Registry) -> tuple[list[str], int]:
    """The addresses at which pods reach the API servers, and their one port.

    A server on another port than the first is left out. Every server works out the same answer.
    """
    split = (each[_FOR_PODS].rpartition(":") for each in _peers(registry))
    places = [(host, int(port)) for host, _, port in split if port.isdecimal()]
    places = places or [registry.addresses.advertised]
    port = places[0][1]
    return sorted({host for host, at in places if at == port}), port


def on_peers_change(registry: Registry, wake: Callable[[], None]) -> None:
    """Calls `wake` when an API server comes, goes or moves, but not when it only renews."""

    def listener(change: Change) -> None:
        renewed = change.old and annotations_of(change.old) == annotations_of(change.obj)
        if is_peer(change.obj) and (change.deleted or not renewed):
            wake()

    registry.table(LEASES).listen(listener, ("metadata.namespace", NAMESPACE))


class IdentityLeaseController:
    """Renews this server's Lease, and deletes those of servers that have fallen silent."""

    def __init__(self, registry: Registry, manager: Manager, member: int, url: str) -> None:
        self._registry, self._url, self._name = registry, url, f"apiserver-{member}"
        self._client, self._clock = manager.client.acting_as(API_SERVER), manager.clock
        self._heard_at: dict[str, float] = {}
        self._queue = manager.queue("apiserver-identity", self._reconcile)
        leases = registry.table(LEASES)
        leases.listen(self._on_change, ("metadata.namespace", NAMESPACE))
        for name in (self._name, *leases.named(NAMESPACE)):
            self._queue.add(name)

    async def leave(self) -> None:
        """Deletes this server's Lease, so that nobody has to wait for it to lapse."""
        await self._queue.stop()
        with contextlib.suppress(ApiError):
            await self._client.delete(LEASES, (NAMESPACE, self._name))

    def _on_change(self, change: Change) -> None:
        name = name_of(change.obj)
        self._heard_at.pop(name, None)
        if is_peer(change.obj) and (name != self._name or change.deleted):
            self._queue.add(name)

    async def _reconcile(self, name: str) -> float | None:
        lease, now = self._registry.table(LEASES).get((NAMESPACE, name)), self._clock.now()
        if name == self._name:
            with contextlib.suppress(ApiError):  # a growing back-off would let the Lease lapse
                await self._renew(lease, now)
            return now + RENEW_SECONDS
        if lease is None or not is_peer(lease):
            return None
        lapses_at = self._heard_at.setdefault(name, now) + LEASE_SECONDS
        if now < lapses_at:
            return lapses_at
        unchanged = {"preconditions": {"resourceVersion": lease["metadata"]["resourceVersion"]}}
        await self._client.delete(LEASES, (NAMESPACE, name), unchanged)
        return None

    async def _renew(self, lease: Object | None, now: float) -> None:
        annotations = {
            _URL: self._url,
            _FOR_PODS: "{}:{}".format(*self._registry.addresses.advertised),
        }
        spec = {"holderIdentity": self._name, "leaseDurationSeconds": LEASE_SECONDS}
        fresh = LEASES.type_meta | {"metadata": {"namespace": NAMESPACE, "name": self._name}}
        wanted = with_metadata(lease or fresh, labels=_LABELS, annotations=annotations)
        wanted |= {"spec": spec | {"renewTime": micro_timestamp(now)}}
        await (self._client.update if lease else self._client.create)(LEASES, wanted)
