"""Checks a token of an outside issuer: its signature, its audience and its lifetime.

The issuer's name is read before anything is verified, but only to choose among the configured
ones. The token's header may choose the algorithm only among those with public keys. With `none` or
`HS256`, anybody could sign.

Upstream: `IDTokenVerifier`, in the library github.com/coreos/go-oidc.
"""

import contextlib
import time

import jwt
import msgspec
from jwt.utils import base64url_decode
from msgspec.structs import replace

from kubeling.machinery.identities import go_list, with_authentication_group
from kubeling.machinery.objects import Object
from kubeling.machinery.users import User
from kubeling.registry.auth.oidc.claims import user_of
from kubeling.registry.auth.oidc.issuer_keys import IssuerKeys
from kubeling.registry.auth.oidc.settings import AuthenticationConfiguration, Issuer
from kubeling.registry.auth.service_account_tokens import InvalidToken
from kubeling.transport.client import HttpClient

_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "ES", "PS") for bits in (256, 384, 512)]
_LEEWAY_SECONDS = 60
"""For `nbf`, in case the issuer's clock is ahead. `exp` has none."""
_GOOGLE = "accounts.google.com"
"""It may leave the scheme out of its own name."""


class _Unverified(msgspec.Struct):
    iss: str = ""


class _Registered(msgspec.Struct):
    """The claims that RFC 7519 defines. Each must have its type, even if nothing uses it."""

    sub: str | None = None
    iat: float | None = None
    aud: str | list[str] | None = None
    exp: float | None = None
    nbf: float | None = None


class ConfiguredAuthentication:
    """What an AuthenticationConfiguration changes. This is the registry's `Authentication`."""

    def __init__(self, configuration: AuthenticationConfiguration, http: HttpClient) -> None:
        self._anonymous = configuration.anonymous
        self._issuers = {
            each.issuer.url: (each, IssuerKeys(each.issuer, http)) for each in configuration.jwt
        }

    def admits_anonymous(self, path: str) -> bool:
        return self._anonymous.admits(path)

    async def user_of(self, token: str) -> User | None:
        if (found := self._issuers.get(_issuer_named_in(token))) is None:
            return None
        settings, keys = found
        payload = await _verified_payload(token, keys)
        try:
            _check_registered(payload, settings.issuer)
            user = user_of(settings, msgspec.json.decode(payload))
        except (ValueError, OverflowError, RecursionError) as error:
            raise _unverified(f"failed to unmarshal claims: {error}") from None
        return replace(user, groups=with_authentication_group(user.name, user.groups))


def _issuer_named_in(token: str) -> str:
    try:
        _, payload, _ = token.split(".")
        issuer = msgspec.json.decode(base64url_decode(payload), type=_Unverified).iss
    except (ValueError, RecursionError):
        return ""
    return f"https://{issuer}" if issuer == _GOOGLE else issuer


async def _verified_payload(token: str, keys: IssuerKeys) -> bytes:
    try:
        header = jwt.get_unverified_header(token)
    except (jwt.PyJWTError, ValueError, RecursionError) as error:
        raise _unverified(f"malformed jwt: {error}") from None
    if header.get("alg") not in _ALGORITHMS:
        expected = f"expected {go_list(_ALGORITHMS)}"
        raise _unverified(f"id token signed with unsupported algorithm, {expected}")
    payload = _payload_if_signed(token, header, keys)
    if payload is None or keys.are_due:
        await keys.refresh()
        payload = _payload_if_signed(token, header, keys)
    if payload is not None:
        return payload
    if keys.failure and not keys.known:
        raise InvalidToken(f"oidc: authenticator not initialized: {keys.failure}")
    raise _unverified("failed to verify id token signature")


def _payload_if_signed(token: str, header: Object, keys: IssuerKeys) -> bytes | None:
    """A token that names no key may have been signed with any of them."""
    for key_id, key in keys.known:
        if not header.get("kid") or header["kid"] == key_id:
            with contextlib.suppress(jwt.PyJWTError, TypeError):  # a key of the other type
                payload: bytes = jwt.api_jws.decode(token, key, _ALGORITHMS)
                return payload
    return None


def _check_registered(payload: bytes, issuer: Issuer) -> None:
    """By the machine's clock, even if the cluster's is virtual: the issuer's time is real."""
    claims, now = msgspec.json.decode(payload, type=_Registered, strict=False), time.time()
    offered = [claims.aud] if isinstance(claims.aud, str) else claims.aud or []
    if set(issuer.audiences).isdisjoint(offered):
        expected = go_list(sorted(issuer.audiences))
        raise _unverified(f"expected audience in {expected} got {go_list(offered)}")
    if not (claims.exp or 0) >= now:  # so written, it also holds for NaN
        raise _unverified("token is expired")
    if (claims.nbf or 0) > now + _LEEWAY_SECONDS:
        raise _unverified("current time is before the nbf (not before) time")


def _unverified(why: str) -> InvalidToken:
    return InvalidToken(f"oidc: verify token: oidc: {why}")
