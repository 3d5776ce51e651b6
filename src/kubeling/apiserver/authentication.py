"""Who a request comes from."""

from kubeling.model.errors import Unauthorized
from kubeling.model.users import ANONYMOUS, AUTHENTICATED, User
from kubeling.registry.registry import Registry
from kubeling.transport.messages import HttpRequest


async def authenticate(registry: Registry, http: HttpRequest) -> User:
    if certificate := http.peer.certificate:
        subject = [pair for part in certificate["subject"] for pair in part]
        groups = [value for name, value in subject if name == "organizationName"]
        if user := dict(subject).get("commonName"):
            return User(user, (*groups, AUTHENTICATED))
    if http.header("authorization").lower().startswith("bearer "):
        raise Unauthorized("Unauthorized")
    return ANONYMOUS
