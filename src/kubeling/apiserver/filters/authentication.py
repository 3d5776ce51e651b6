"""Who a request comes from.

A client certificate counts first, and then a bearer token. With neither, the user is
`system:anonymous`, and authorization decides. A token that is wrong gets 401 instead, so that its
holder learns that it has expired and is not merely short of rights. An
AuthenticationConfiguration may also answer anonymous requests with 401, on all paths or on most.

Upstream: WithAuthentication, in
staging/src/k8s.io/apiserver/pkg/endpoints/filters/authentication.go.
"""

import base64
from urllib.parse import unquote

from kubeling.apiserver.routes import TOKEN_PROTOCOL
from kubeling.machinery.errors import Unauthorized
from kubeling.machinery.identities import certified_user
from kubeling.machinery.users import ANONYMOUS, User
from kubeling.registry.auth.service_account_tokens import InvalidToken, bearer_of
from kubeling.registry.rest.registry import Registry
from kubeling.transport.messages import HttpRequest, Peer


async def authenticate(registry: Registry, http: HttpRequest) -> User:
    """The sender, who may go on to impersonate another."""
    user = _certified(http.peer)
    if user is None and http.peer.certificate_der and not _token_in(http):
        raise Unauthorized("Unauthorized")  # a certificate that does not count is like a bad token
    if user is None and (token := _token_in(http)):
        try:
            user = (await bearer_of(registry, token)).user
        except InvalidToken:
            raise Unauthorized("Unauthorized") from None
    configured = registry.authentication
    if user is None and configured and not configured.admits_anonymous(unquote(http.path)):
        raise Unauthorized("Unauthorized")
    return user or ANONYMOUS


def _certified(peer: Peer) -> User | None:
    """The user that the connection's certificate names. It is kept for the later requests."""
    if peer.identity is None:
        peer.identity = certified_user(peer.certificate, peer.certificate_der)
    user: User | None = peer.identity
    return user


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
