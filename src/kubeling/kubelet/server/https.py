"""The kubelet's HTTPS server, and who may use it.

Whoever can call it can run commands in every pod of the node, and yet a kubelet knows no users or
roles. So it asks the API server: a TokenReview says whose a token is, and a SubjectAccessReview
whether that user may use a subresource of this Node, such as `nodes/metrics`. The answers are kept
for ten seconds.

Upstream: `InstallAuthFilter`, in pkg/kubelet/server/server.go, and pkg/kubelet/server/auth.go.
Differs: anonymous requests are always refused, and `system:masters` needs no review.
"""

import logging

import msgspec
from msgspec.structs import replace

from kubeling.kubelet.server.local_node import LocalNode
from kubeling.kubelet.server.routes import answer, plain, segments_of
from kubeling.machinery.errors import ApiError
from kubeling.machinery.identities import certified_user, user_fields, user_from
from kubeling.machinery.objects import Object, dig
from kubeling.machinery.resources import ACCESS_REVIEWS, TOKEN_REVIEWS, Resource
from kubeling.machinery.users import MASTERS, User
from kubeling.transport.messages import HttpRequest, HttpResponse
from kubeling.transport.server import HttpServer

_SUBRESOURCES = {
    "stats": ("stats",),
    "metrics": ("metrics",),
    "logs": ("log",),
    "pods": ("pods", "proxy"),
    "runningpods": ("pods", "proxy"),
    "healthz": ("healthz", "proxy"),
    "configz": ("configz", "proxy"),
}
"""A right to any one of these subresources of the Node opens the path. The rest need `proxy`."""
_VERBS = {"GET": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
_REMEMBERED_SECONDS, _MOST_REMEMBERED = 10, 1024
_log = logging.getLogger(__name__)


class KubeletServer(HttpServer):
    def __init__(self, node: LocalNode) -> None:
        super().__init__(self._handle, plain)
        self._node = node
        self._client = node.client
        self._reviews: dict[bytes, tuple[float, Object]] = {}

    async def _handle(self, http: HttpRequest) -> HttpResponse:
        verb = _VERBS.get(http.method, "")
        subresources = _SUBRESOURCES.get(segments_of(http)[0], ("proxy",))
        try:
            if (user := await self._authenticate(http)) is None:
                return plain(401, "Unauthorized")
            http.peer.user = user
            if not await self._allows(user, verb, subresources):
                asked = f"verb={verb}, resource=nodes, subresource(s)=[{' '.join(subresources)}]"
                return plain(403, f"Forbidden (user={user.name}, {asked})")
        except ApiError as error:
            return plain(503, f"cannot ask the API server whether to allow this: {error}")
        headers = [pair for pair in http.headers if pair[0] != "authorization"]
        try:
            return await answer(self._node, replace(http, headers=headers))
        except Exception as error:
            _log.exception("failed to serve %s %r", http.method, http.path)
            return plain(500, f"{type(error).__name__}: {error}")

    async def _authenticate(self, http: HttpRequest) -> User | None:
        if user := certified_user(http.peer.certificate, http.peer.certificate_der):
            return user
        scheme, _, token = http.header("authorization").strip().partition(" ")
        if scheme.lower() != "bearer" or not token:
            return None
        status = await self._review(TOKEN_REVIEWS, {"token": token})
        return user_from(status["user"]) if status.get("authenticated") else None

    async def _allows(self, user: User, verb: str, subresources: tuple[str, ...]) -> bool:
        if MASTERS in user.groups:
            return True  # as the API server would say, so logs can be read while it is away
        target = {"verb": verb, "version": "v1", "resource": "nodes", "name": self._node.name}
        for subresource in subresources:
            asked = {"resourceAttributes": target | {"subresource": subresource}}
            if (await self._review(ACCESS_REVIEWS, user_fields(user, "user") | asked))["allowed"]:
                return True
        return False

    async def _review(self, resource: Resource, spec: Object) -> Object:
        key, now = msgspec.json.encode(spec), self._node.clock.now()
        until, status = self._reviews.get(key, (0, {}))
        if until <= now:
            status = dig(await self._client.create(resource, {"spec": spec}), "status")
            if len(self._reviews) >= _MOST_REMEMBERED:
                self._reviews.clear()
            self._reviews[key] = now + _REMEMBERED_SECONDS, status
        return status
