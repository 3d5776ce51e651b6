"""Outgoing HTTPS, as for webhooks, extension servers and kubelets.

Every way to get no whole reply, from a refused connection to a bad certificate, is the one
exception `Unreachable`. Redirects are never followed: the URL may be a user's, and the request may
carry the API server's credentials. aiohttp is slow to load, so the first request imports it.
"""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from functools import partial
from ipaddress import ip_address
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from kubeling.system import user_namespace

if TYPE_CHECKING:
    import aiohttp

_Headers = Sequence[tuple[str, str]]

MAX_REPLY_BYTES = 64 * 1024 * 1024


class Unreachable(Exception):
    """No whole reply came. The text says why."""


class Target(NamedTuple):
    """Where a request goes. Without `tls`, the authorities of the machine are trusted."""

    url: str
    """Already percent-encoded."""
    tls: ssl.SSLContext | None
    server_name: str | None = None
    """The name that the certificate must have, if it is not the URL's host."""
    is_users: bool = False
    """A user who writes 127.0.0.1 means the machine, though a rootless node has its own."""


class Reply(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    chunks: AsyncIterator[bytes]


class HttpClient:
    def __init__(self) -> None:
        self._sessions: dict[bool, aiohttp.ClientSession] = {}
        """By whether loopback is to be reached outside this thread's network."""
        self._streams: dict[Callable[[], None], str] = {}
        """For each reply that is still coming: the function that ends it, and its URL."""

    @contextlib.asynccontextmanager
    async def stream(
        self, method: str, target: Target, headers: _Headers, body: bytes = b""
    ) -> AsyncIterator[Reply]:
        """The reply, as it comes. There is no time-out, since a watch never ends."""
        import aiohttp
        import yarl

        try:
            async with self.open(target.is_users).request(
                method,
                yarl.URL(target.url, encoded=True),
                headers=headers,
                data=body or None,
                ssl=target.tls or True,
                server_hostname=target.server_name,
                allow_redirects=False,
            ) as reply:
                with self.streaming_from(target, reply.close):
                    yield Reply(reply.status, list(reply.headers.items()), reply.content.iter_any())
        except aiohttp.ClientError as error:
            raise Unreachable(str(error) or type(error).__name__) from None

    async def fetch(
        self, method: str, target: Target, headers: _Headers, body: bytes = b"", *, seconds: float
    ) -> tuple[int, bytes]:
        """The status and the whole body, within `seconds`. Raises Unreachable."""
        content = bytearray()
        self.open()
        try:
            async with (
                asyncio.timeout(seconds),
                self.stream(method, target, headers, body) as reply,
            ):
                async for chunk in reply.chunks:
                    content += chunk
                    if len(content) > MAX_REPLY_BYTES:
                        raise Unreachable(f"the reply is larger than {MAX_REPLY_BYTES} bytes")
        except TimeoutError:
            raise Unreachable("context deadline exceeded") from None
        return reply.status, bytes(content)

    @contextlib.contextmanager
    def streaming_from(self, target: Target, close: Callable[[], None]) -> Iterator[None]:
        """Within the block, `drop_streams` may call `close`."""
        self._streams[close] = target.url
        try:
            yield
        finally:
            del self._streams[close]

    def drop_streams(self, servers: Collection[str]) -> None:
        """Breaks off the replies that are still coming from these, each a `host:port`."""
        for close, url in list(self._streams.items()):
            if urlsplit(url).netloc in servers:
                close()

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    def open(self, is_users: bool = False) -> "aiohttp.ClientSession":
        """Call it before a time-out begins, so that the import does not count against a server."""
        import aiohttp

        leaves = is_users and bool(user_namespace.entered())
        if leaves not in self._sessions:
            factory = _socket_for_machine if leaves else None
            self._sessions[leaves] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, socket_factory=factory),
                cookie_jar=aiohttp.DummyCookieJar(),
                skip_auto_headers=["Content-Type"],  # to an API server, none means JSON
                timeout=aiohttp.ClientTimeout(),
            )
        return self._sessions[leaves]


def _socket_for_machine(wanted: "aiohttp.AddrInfoType") -> socket.socket:
    """Any address but loopback may be a pod's or a Service's, and is sought from the node."""
    family, kind, protocol, _, address = wanted
    make = partial(socket.socket, family, kind, protocol)
    return user_namespace.on_machine(make) if ip_address(address[0]).is_loopback else make()
