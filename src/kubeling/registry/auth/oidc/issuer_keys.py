"""The public keys of one issuer, which are fetched when its tokens need them.

An issuer changes its keys without telling anybody, so a token that no known key has signed is a
reason to fetch them again. But anybody can send such a token, and must not be able to make the API
server hammer the issuer. So the requests that wait share one fetch, and fetches are rationed.

A fetch that fails leaves the known keys in use. So an issuer that is down locks out nobody who has
a token, and holds up only requests with tokens in its name.

Upstream: `Provider` and `RemoteKeySet`, in the library github.com/coreos/go-oidc.
Differs: fetches are not rationed there, and a key that the issuer has withdrawn does not lapse.
"""

import asyncio
import contextlib
import logging
import time
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urljoin

import jwt
import msgspec
import yarl
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from jwt.algorithms import ECAlgorithm, RSAAlgorithm

from kubeling.machinery.objects import Object
from kubeling.registry.auth.oidc.settings import Issuer
from kubeling.transport.client import HttpClient, Target, Unreachable

T = TypeVar("T")

FETCHES_AT_ONCE, SECONDS_PER_FETCH = 10, 5.0
"""The ration: so many in a row, and then one every so often."""
FRESH_SECONDS = 600.0
"""After this, the next token has the keys fetched anew, so that a withdrawn one stops working."""

_FETCH_SECONDS = 10
_MOST_BYTES, _MOST_REDIRECTS = 2**20, 10
_DISCOVERY_PATH = "/.well-known/openid-configuration"
_log = logging.getLogger(__name__)


class PublicKey(NamedTuple):
    key_id: object
    key: rsa.RSAPublicKey | ec.EllipticCurvePublicKey


class _Discovery(msgspec.Struct):
    issuer: str
    jwks_uri: str


class _KeySet(msgspec.Struct):
    keys: list[Object]


class IssuerKeys:
    """Its times are the machine's, since the issuer knows of no virtual clock."""

    def __init__(self, issuer: Issuer, http: HttpClient) -> None:
        self.known: list[PublicKey] = []
        self.failure = ""
        """Why the last fetch failed, if it did."""
        self._issuer, self._http, self._tls = issuer, http, issuer.tls()
        self._keys_url = ""
        self._fetching = asyncio.Lock()
        self._fetches = 0
        self._ration, self._tried_at = float(FETCHES_AT_ONCE), time.monotonic()

    @property
    def are_due(self) -> bool:
        """Whether they are old, and no other request is already seeing to that."""
        return time.monotonic() > self._tried_at + FRESH_SECONDS and not self._fetching.locked()

    async def refresh(self) -> None:
        """Fetches the keys if the ration allows, or waits for the fetch that is under way."""
        before = self._fetches
        async with self._fetching:
            if self._fetches != before or not self._take_from_ration():
                return
            self._http.open(is_users=True)
            try:
                async with asyncio.timeout(_FETCH_SECONDS):
                    self.known = await self._fetch()
                self.failure = ""
            except TimeoutError:
                self._note_failure(f"no answer within {_FETCH_SECONDS} seconds")
            except (Unreachable, ValueError) as error:
                self._note_failure(str(error))
            self._fetches += 1

    def _take_from_ration(self) -> bool:
        now = time.monotonic()
        ration = min(self._ration + (now - self._tried_at) / SECONDS_PER_FETCH, FETCHES_AT_ONCE)
        if ration < 1:
            return False
        self._ration, self._tried_at = ration - 1, now
        return True

    def _note_failure(self, why: str) -> None:
        if why != self.failure:
            _log.warning("cannot fetch the keys of the issuer %s: %s", self._issuer.url, why)
        self.failure, self._keys_url = why, ""  # they may have moved

    async def _fetch(self) -> list[PublicKey]:
        issuer = self._issuer
        if not self._keys_url:
            url = issuer.discovery_url or issuer.url.removesuffix("/") + _DISCOVERY_PATH
            discovery = await self._document_at(url, _Discovery)
            if discovery.issuer != issuer.url:
                raise ValueError(f"{url} names another issuer, {discovery.issuer!r}")
            self._keys_url = discovery.jwks_uri
        key_set = await self._document_at(self._keys_url, _KeySet)
        return [key for key in map(_public_key, key_set.keys) if key]

    async def _document_at(self, url: str, shape: type[T]) -> T:
        """Follows redirects, which is safe since the request carries no credentials."""
        for _ in range(_MOST_REDIRECTS):
            target = Target(str(yarl.URL(url)), self._tls, is_users=True)
            async with self._http.stream("GET", target, []) as reply:
                headers = {name.lower(): value for name, value in reply.headers}
                if 300 <= reply.status < 400 and "location" in headers:
                    url = urljoin(url, headers["location"])
                    continue
                if reply.status != 200:
                    raise ValueError(f"{url} answers with status {reply.status}")
                content = bytearray()
                async for chunk in reply.chunks:
                    content += chunk
                    if len(content) > _MOST_BYTES:
                        raise ValueError(f"{url} answers with more than {_MOST_BYTES} bytes")
            try:
                return msgspec.json.decode(content, type=shape)
            except (ValueError, RecursionError) as error:
                raise ValueError(f"{url} answers with something else: {error}") from None
        raise ValueError(f"{url} redirects too often")


def _public_key(jwk: Object) -> PublicKey | None:
    """None for a key of another type, or a broken one, which must not spoil the rest."""
    key: Any = None
    with contextlib.suppress(jwt.PyJWTError, ValueError, TypeError):
        key = (RSAAlgorithm if jwk.get("kty") == "RSA" else ECAlgorithm).from_jwk(jwk)
    is_public = isinstance(key, rsa.RSAPublicKey | ec.EllipticCurvePublicKey)
    return PublicKey(jwk.get("kid"), key) if is_public else None
