"""The client of a person or a test, who comes with a kubeconfig and does what kubectl does.

Beyond a component's verbs it can apply, read logs and ask what is served. A component's queue tries
a failed request again, but nothing would do that for a test. So this client itself repeats the two
refusals after which the server has certainly done nothing: 429, and 401 for a plugin's credential.

Upstream: the dynamic client, in staging/src/k8s.io/client-go/dynamic, with the retries of
staging/src/k8s.io/client-go/rest.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import Any

import aiohttp

from kubeling.client.https import HttpsClient
from kubeling.client.kubeconfig import Kubeconfig
from kubeling.client.wire import path_of
from kubeling.machinery.objects import Key, Object, key_in
from kubeling.machinery.patch import PatchType
from kubeling.machinery.resources import PODS, Resource
from kubeling.transport.client import HttpClient, Reply, Target

_MOST_ATTEMPTS = 10
_HANDSHAKE_SECONDS = 5


class _Connector(aiohttp.TCPConnector):
    """Leaves no socket open, although the event loop may end right after it.

    aiohttp closes the connection of a cancelled watch politely, and forgets it. The socket then
    stays open until the server has answered TLS's farewell, for which nobody would wait. The loop
    does the same to one that is cancelled in its handshake, so a handshake is left to finish.
    """

    def __init__(self) -> None:
        super().__init__(limit=0)
        self._transports: set[asyncio.Transport] = set()
        self._connecting: set[asyncio.Task[aiohttp.connector.Connection]] = set()

    async def connect(self, *arguments: Any, **options: Any) -> aiohttp.connector.Connection:
        self._abort_closing()
        connecting = asyncio.create_task(self._connect_and_note(*arguments, **options))
        self._connecting.add(connecting)
        connecting.add_done_callback(self._connecting.discard)
        try:
            return await asyncio.shield(connecting)
        except asyncio.CancelledError:
            connecting.add_done_callback(_close_unwanted)
            raise

    async def wind_down(self) -> None:
        if self._connecting:
            await asyncio.wait(self._connecting, timeout=_HANDSHAKE_SECONDS)
        await asyncio.sleep(0)  # for `_close_unwanted`
        for transport in self._transports:
            transport.abort()

    async def _connect_and_note(
        self, *arguments: Any, **options: Any
    ) -> aiohttp.connector.Connection:
        connection = await super().connect(*arguments, **options)
        if connection.transport:
            self._transports.add(connection.transport)
        return connection

    def _abort_closing(self) -> None:
        for transport in [each for each in self._transports if each.is_closing()]:
            self._transports.remove(transport)
            transport.abort()


def _close_unwanted(connecting: asyncio.Task[aiohttp.connector.Connection]) -> None:
    if not connecting.cancelled() and connecting.exception() is None:
        connecting.result().close()


class _AuthenticatedTransport(HttpClient):
    def __init__(self, kubeconfig: Kubeconfig) -> None:
        super().__init__()
        self._kubeconfig = kubeconfig
        self._session: aiohttp.ClientSession | None = None

    def open(self, is_users: bool = False) -> aiohttp.ClientSession:
        if self._session is None:
            self._connector = _Connector()
            self._session = aiohttp.ClientSession(
                connector=self._connector, timeout=aiohttp.ClientTimeout()
            )
        return self._session

    async def close(self) -> None:
        if self._session:
            await self._connector.wind_down()
            await self._session.close()

    @contextlib.asynccontextmanager
    async def stream(
        self, method: str, target: Target, headers: Sequence[tuple[str, str]], body: bytes = b""
    ) -> AsyncIterator[Reply]:
        kubeconfig = self._kubeconfig
        if kubeconfig.is_encrypted:
            target = target._replace(server_name=kubeconfig.server_name)
        for attempt in range(1, _MOST_ATTEMPTS + 1):
            # While a plugin runs, this holds up the loop. No request could be made anyway.
            credentials = kubeconfig.headers()
            async with super().stream(method, target, [*headers, *credentials], body) as reply:
                if reply.status == 401 and attempt == 1 and kubeconfig.forget_credential():
                    continue
                pause = _retry_after(reply)
                if pause is None or attempt == _MOST_ATTEMPTS:
                    yield reply
                    return
            await asyncio.sleep(pause)


def _retry_after(reply: Reply) -> int | None:
    """The seconds that a server asks for while it is too busy, or is still filling a cache."""
    seconds = next((value for name, value in reply.headers if name.lower() == "retry-after"), "")
    return int(seconds) if reply.status == 429 and seconds.isdecimal() else None


class UserClient(HttpsClient):
    """Its writes refuse unknown fields, as kubectl's do."""

    def __init__(self, kubeconfig: Kubeconfig) -> None:
        super().__init__(_AuthenticatedTransport(kubeconfig), kubeconfig.url, kubeconfig.tls)
        self._write_options |= {"fieldValidation": "Strict"}

    async def read(self, path: str) -> Object:
        """Gets a path that names no resource."""
        return await self._call("GET", path)

    async def apply(self, resource: Resource, obj: Object) -> Object:
        """A server-side apply, which takes its fields from whoever else has set them."""
        path = path_of(resource, key_in(obj))
        return await self._write("PATCH", path, obj, PatchType.APPLY, force="true")

    async def create_dry(self, resource: Resource, obj: Object) -> Object:
        """Answers as `create` would, but stores nothing."""
        namespace, _ = key_in(obj)
        return await self._write("POST", path_of(resource, (namespace, "")), obj, dryRun="All")

    async def logs(self, pod: Key, container: str, previous: bool, last_lines: int = 0) -> bytes:
        query = {"container": container, "previous": previous and "true", "tailLines": last_lines}
        return await self._fetch("GET", path_of(PODS, pod, "log"), **query)

    async def close(self) -> None:
        await self._http.close()
