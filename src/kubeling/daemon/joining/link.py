"""A node's way to the control plane: whichever of the API servers works.

Clients send their requests to the fixed URL `CONTROL_PLANE`, and the link puts the current server
in its place. After a failed request, and every ten seconds anyway, it checks that server and moves
on to the next if need be.

The trap is a machine that vanishes: a watch on it stays open, and only falls silent. So when a
check fails, the link cancels every request in flight, and the informers connect again.

Upstream: none; a kubelet knows one URL, and a load balancer there chooses the API server.
"""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import AsyncIterator, Callable, Sequence

import msgspec

from kubeling.client.https import HttpsClient
from kubeling.daemon.joining.tokens import PUBLIC_NAMESPACE, JoinToken
from kubeling.machinery.errors import ApiError, Unauthorized
from kubeling.machinery.identities import ROOT_CA_CONFIG_MAP
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import CONFIG_MAPS
from kubeling.machinery.setup_error import SetupError
from kubeling.pki.certificates import fingerprint_of
from kubeling.rules.joining import NODE_VIEW
from kubeling.transport.client import HttpClient, Reply, Target, Unreachable
from kubeling.transport.tls import client_context, unverified_context

_SERVER_NAME = "kubernetes.default.svc"
"""Every API server's certificate has it, at whatever address it is reached."""
CONTROL_PLANE = f"https://{_SERVER_NAME}"
"""The URL to give to a client that goes through a `ControlPlaneLink`."""

_END = "-----END CERTIFICATE-----"
_ANSWER_SECONDS, _CHECK_SECONDS, _RETRY_SECONDS = 5, 10, 0.5
_log = logging.getLogger(__name__)


class ControlPlaneLink(HttpClient):
    """An HTTP client that fails over between API servers."""

    def __init__(
        self,
        servers: Sequence[str],
        tls: ssl.SSLContext,
        credentials: Sequence[tuple[str, str]] = (),
    ) -> None:
        super().__init__()
        self.servers = list(servers)
        """The first is the one in use."""
        self.tls = tls
        self._credentials = credentials
        self._checker = HttpClient()
        self._calls: set[asyncio.Timeout] = set()
        self._check_due = asyncio.Event()
        self._outage = ""

    @contextlib.asynccontextmanager
    async def stream(
        self, method: str, target: Target, headers: Sequence[tuple[str, str]], body: bytes = b""
    ) -> AsyncIterator[Reply]:
        if self._outage:  # failing at once leaves the kubelet free to look after its containers
            raise Unreachable(self._outage)
        url = self.servers[0] + target.url.removeprefix(CONTROL_PLANE)
        target, headers = Target(url, self.tls, _SERVER_NAME), [*headers, *self._credentials]
        self._calls.add(call := asyncio.timeout(None))
        try:
            async with call, super().stream(method, target, headers, body) as reply:
                yield reply
        except (Unreachable, TimeoutError) as error:
            self._check_due.set()
            raise Unreachable(str(error) or "the server has stopped answering") from None
        finally:
            self._calls.discard(call)

    async def close(self) -> None:
        await self._checker.close()
        await super().close()

    async def find_server(self) -> Object:
        """Waits until one works, and returns the cluster's settings."""
        while True:
            for server in self.servers:
                try:
                    settings = await self._ask(server)
                except (Unreachable, ValueError) as error:
                    self._give_up(server, f"{server} does not work: {error}")
                    continue
                if self._outage:
                    _log.info("reached the control plane at %s", server)
                self.servers, self._outage = list(dict.fromkeys([server, *self.servers])), ""
                return settings
            await asyncio.sleep(_RETRY_SECONDS)

    async def keep_up(self, learn: Callable[[Object], None], back: Callable[[], None]) -> None:
        """Checks the server in use for ever, and changes to another when it fails.

        `learn` is given the cluster's settings after each check. `back` is called after an outage.
        """
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_SECONDS):
                    await self._check_due.wait()
            learn(await self.find_server())
            if self._check_due.is_set():
                self._check_due.clear()
                back()
            await asyncio.sleep(_RETRY_SECONDS)

    async def _ask(self, server: str) -> Object:
        target = Target(server + NODE_VIEW, self.tls, _SERVER_NAME)
        code, body = await self._checker.fetch("GET", target, [], seconds=_ANSWER_SECONDS)
        answer = msgspec.json.decode(body, type=dict)
        if code != 200:
            raise Unreachable(answer.get("message") or f"it answers {code}")
        return answer

    def _give_up(self, server: str, why: str) -> None:
        """Cancels the requests in flight, and has new ones fail until a server is found."""
        if not self._outage:
            _log.warning("%s; containers run on, and %s are tried", why, ", ".join(self.servers))
        self._outage = why
        self._check_due.set()
        while self._calls:
            if not (call := self._calls.pop()).expired():
                call.reschedule(0)


async def _pinned_authority(token: JoinToken) -> tuple[str, bytes]:
    """A server that answers, and the authority's certificate. Nothing secret is sent for it."""
    troubles = []
    for server in token.servers:
        client = HttpsClient(http := HttpClient(), server, unverified_context())
        http.open()
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                found = await client.get(CONFIG_MAPS, (PUBLIC_NAMESPACE, ROOT_CA_CONFIG_MAP))
            if pem := pinned(found["data"]["ca.crt"], token.pin):
                return server, pem
            troubles.append(f"{server} is not the cluster that made this token")
        except Unauthorized:
            path = f"/api/v1/namespaces/{PUBLIC_NAMESPACE}/configmaps/{ROOT_CA_CONFIG_MAP}"
            fix = f"its AuthenticationConfiguration must admit anonymous requests to {path}"
            troubles.append(f"{server} does not show its authority to a machine that joins; {fix}")
        except ApiError as error:
            troubles.append(str(error) if error.code == 503 else f"{server} says: {error}")
        except (TimeoutError, LookupError, TypeError, ValueError):
            troubles.append(f"{server} gives no answer that an API server would")
        finally:
            await http.close()
    raise SetupError("; ".join(troubles))


def pinned(offered: str, pin: str) -> bytes | None:
    """Of the certificates that a server offers, only the one with the pinned key is trusted."""
    blocks = (f"{text}{_END}\n".encode() for text in offered.split(_END)[:-1])
    return next((pem for pem in blocks if fingerprint_of(pem) == pin), None)


@contextlib.asynccontextmanager
async def client_through(link: ControlPlaneLink) -> AsyncIterator[HttpsClient]:
    """A client for a few requests, which closes the link afterwards."""
    try:
        yield HttpsClient(link, CONTROL_PLANE, None)
    finally:
        await link.close()


@contextlib.asynccontextmanager
async def bootstrap_client(token: JoinToken) -> AsyncIterator[tuple[HttpsClient, str, bytes]]:
    """A client that bears the token, its server, and the authority that it trusts."""
    server, authority = await _pinned_authority(token)
    bearer = ("Authorization", f"Bearer {token.bearer}")
    link = ControlPlaneLink([server], client_context(authority), [bearer])
    async with client_through(link) as client:
        yield client, server, authority
