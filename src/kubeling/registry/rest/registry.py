"""All that the verbs of one cluster work on: its store, clock, kinds and admission.

The verbs are plain functions that take a `Registry`. Its own methods are only the way to the store:
they convert between a request's version and the stored one, honour dry runs, and turn a failure
of the store into an API error.

Upstream: DryRunnableStorage, in
staging/src/k8s.io/apiserver/pkg/registry/generic/registry/dryrun.go, for `load` and `save`.
Kubernetes has a Store for each resource; one registry serves all of ours.
"""

from collections.abc import Callable
from ipaddress import IPv4Network
from random import Random
from typing import NamedTuple, Protocol

from msgspec import Struct

from kubeling.client.node_agent import NodeAgent
from kubeling.clock import Clock
from kubeling.machinery import errors
from kubeling.machinery.objects import Object, revision_of
from kubeling.machinery.release import Release
from kubeling.machinery.resources import Resource
from kubeling.machinery.times import timestamp
from kubeling.machinery.users import User
from kubeling.pki.keys import Keys
from kubeling.registry.rest.attributes import Admission
from kubeling.registry.rest.catalog import Catalog
from kubeling.registry.rest.kind import Request
from kubeling.rules.pretence import Pretence, SimulatedServer
from kubeling.store import Author, Store, StoreError, Table, Unavailable, Write
from kubeling.transport.client import HttpClient


class ServerAddresses(NamedTuple):
    """Where the API can be found. The defaults suit a cluster that listens on no port."""

    service_range: IPv4Network
    """Cluster IPs are taken from it. The first is that of the Service `kubernetes`."""
    listening: tuple[str, int] = ("", 0)
    advertised: tuple[str, int] = ("198.19.255.254", 6443)
    """Where pods connect. Simulated pods connect to nothing, so the default is made up."""
    public_url: str = ""
    """Where other machines connect."""


class NodeAccess(Protocol):
    """The API server's way to the nodes, for logs, metrics, proxies and webhooks in pods."""

    def find_agent(self, node: str) -> NodeAgent | None:
        """The kubelet of the node with this name, if it can be called."""

    def reach(self, host: str, port: int) -> tuple[str, int]:
        """Where to connect for a port of a pod or an endpoint. May raise Unreachable."""

    def is_simulated(self, pod: Object, port: int) -> bool:
        """Whether the port belongs to a simulated container, and not to a program."""

    def simulated_server(self, pod: Object, port: int) -> SimulatedServer | None:
        """That container, if it is simulated, is running and is not cut off."""


class Authentication(Protocol):
    """What an AuthenticationConfiguration adds to the ways in, and takes from them."""

    def admits_anonymous(self, path: str) -> bool:
        """Whether a request without credentials goes on to be authorized, or gets 401."""

    async def user_of(self, token: str) -> User | None:
        """None unless the token names a configured issuer. Raises InvalidToken."""


class Draft(Struct, frozen=True):
    """The body of a creation, with what reading it came to. The next may be the very same."""

    body: object
    request: Request
    time: str
    obj: Object
    entries: list[Object]


class Registry:
    """One cluster's API, without its HTTP server."""

    def __init__(
        self,
        store: Store,
        clock: Clock,
        random: Random,
        keys: Keys,
        *,
        release: Release,
        kinds: Catalog,
        admission: Callable[["Registry"], Admission],
        addresses: ServerAddresses,
        nodes: NodeAccess,
        extension_resources: dict[str, list[Object]],
        pretence: Pretence,
        authentication: Callable[[HttpClient], Authentication | None] = lambda _: None,
    ) -> None:
        self.store = store
        self.clock = clock
        self.random = random
        self.keys = keys
        self.release = release
        self.kinds = kinds
        self.addresses = addresses
        self.nodes = nodes
        self.extension_resources = extension_resources
        """What each extension server last listed in its discovery, by API version."""
        self.pretence = pretence
        self.http = HttpClient()
        """For webhooks and extension servers."""
        self.authentication = authentication(self.http)
        self.last_draft: Draft | None = None
        self._tables: dict[Resource, Table] = {}
        self.admission = admission(self)  # last, since its plugins read the registry

    def timestamp(self) -> str:
        """The cluster's time, as objects spell it."""
        return timestamp(self.clock.now())

    def table(self, resource: Resource) -> Table:
        """For reading stored objects directly, as admission and authorization do."""
        if (table := self._tables.get(resource)) is None:
            table = self._tables[resource] = self.store.cache.table(resource.qualified)
        return table

    def request(self, resource: Resource, namespace: str = "", name: str = "") -> Request:
        """A request by the server itself."""
        kind = self.kinds.find(resource.api_version, resource.plural)
        return Request(kind, self.release, namespace, name, manager="kube-apiserver")

    async def load(self, request: Request) -> Object | None:
        """The latest state of the object that the request names, in the request's version."""
        await self.catch_up()
        stored = self.store.cache.table(request.kind.table).get(request.key)
        return (await request.kind.from_storage([stored]))[0] if stored else None

    async def existing(self, request: Request) -> Object:
        """As `load`, but raises 404 if there is no such object."""
        if obj := await self.load(request):
            return obj
        raise errors.not_found(request.resource, request.name)

    async def save(
        self, request: Request, obj: Object, expected: int, *, deletes: bool = False
    ) -> Object:
        """Writes an object, unless the request is a dry run, and returns it as stored.

        Raises WriteConflict unless it is at the `expected` revision. 0 expects no object.
        """
        kind = request.kind
        obj, table = await kind.to_storage(obj), kind.table
        if not request.dry_run:
            write = Write(table, request.key, obj, expected, deletes, request.fence)
            obj = await self.commit(write)
            author = Author(request.user.name, request.manager, self.clock.now())
            self.store.cache.table(table).authors[revision_of(obj)] = author
        return (await kind.from_storage([obj]))[0]

    async def commit(self, write: Write) -> Object:
        try:
            return await self.store.commit(write)
        except StoreError as error:
            raise _as_refusal(error) from None

    async def catch_up(self) -> None:
        """Waits until the watch cache shows what other control planes have written so far."""
        try:
            await self.store.catch_up()
        except StoreError as error:
            raise _as_refusal(error) from None


def _as_refusal(error: StoreError) -> errors.ApiError:
    refusal = errors.ServiceUnavailable if isinstance(error, Unavailable) else errors.internal_error
    return refusal(str(error))
