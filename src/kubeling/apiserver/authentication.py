"""Who a request comes from."""

import base64
import hashlib

from kubeling.apiserver.impersonation import impersonated
from kubeling.apiserver.routes import TOKEN_PROTOCOL
from kubeling.model.errors import Unauthorized
from kubeling.model.identities import with_standing
from kubeling.model.users import ANONYMOUS, User
from kubeling.registry.authentication import CREDENTIAL_ID
from kubeling.registry.authentication.bearer import InvalidToken, bearer_of
from kubeling.registry.registry import Registry
from kubeling.transport.messages import HttpRequest, Peer

_UID_ATTRIBUTE = "1.3.6.1.4.1.57683.2"


async def authenticate(registry: Registry, http: HttpRequest) -> User:
    """The user as whom the request acts, which may be one that the sender impersonates."""
    user = _certified(http.peer)
    if user is None and (token := _token_in(http)):
        try:
            user = (await bearer_of(registry, token)).user
        except InvalidToken:
            raise Unauthorized("Unauthorized") from None
    return impersonated(registry, user or ANONYMOUS, http.headers)


def _certified(peer: Peer) -> User | None:
    if not peer.certificate or not peer.certificate_der:
        return None
    subject = [pair for part in peer.certificate["subject"] for pair in part]
    attributes = dict(subject)
    if not (name := attributes.get("commonName")):
        return None
    groups = [value for attribute, value in subject if attribute == "organizationName"]
    extra = {CREDENTIAL_ID: (f"X509SHA256={hashlib.sha256(peer.certificate_der).hexdigest()}",)}
    return User(name, with_standing(name, groups), attributes.get(_UID_ATTRIBUTE, ""), extra)


def _token_in(http: HttpRequest) -> str:
    scheme, token, *_ = *http.header("authorization").strip().split(" "), ""
    if scheme.lower() == "bearer":
        return token
    # A browser cannot set headers on a WebSocket, so it offers its token as a protocol.
    offers = (value for name, value in http.headers if name == "sec-websocket-protocol")
    for protocol in map(str.strip, ",".join(offers).split(",")):
        if protocol.startswith(TOKEN_PROTOCOL):
            try:
                return base64.urlsafe_b64decode(f"{protocol[len(TOKEN_PROTOCOL) :]}==").decode()
            except ValueError:
                raise Unauthorized("Unauthorized") from None
    return ""
