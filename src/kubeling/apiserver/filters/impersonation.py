"""Acting as another user, which takes the right to `impersonate` each part of that user."""

from collections.abc import Iterator, Sequence
from functools import partial
from urllib.parse import unquote

from kubeling.machinery import errors
from kubeling.machinery.identities import account_groups, account_of, with_standing
from kubeling.machinery.users import User
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.registry.auth.authorizer import authorize
from kubeling.registry.rest.registry import Registry

_PREFIX = "impersonate-"
_EXTRA = "extra-"


def impersonated(registry: Registry, sender: User, headers: Sequence[tuple[str, str]]) -> User:
    asked: dict[str, tuple[str, ...]] = {}
    for header, value in headers:
        if header.startswith(_PREFIX):
            part = header.removeprefix(_PREFIX)
            asked[part] = (*asked.get(part, ()), value)
    if not asked:
        return sender
    name, uid = (asked.get(part, ("",))[0] for part in ("user", "uid"))
    groups = asked.get("group", ())
    extra = {unquote(part[len(_EXTRA) :]): asked[part] for part in asked if part.startswith(_EXTRA)}
    if not name:
        if groups or extra or uid:
            raise errors.internal_error("requested impersonation without impersonating a user")
        return sender
    for access in _needed(sender, User(name, groups, uid, extra)):
        authorize(registry, access)
    if not groups and (account := account_of(name)):
        groups = account_groups(account[0])
    return User(name, with_standing(name, groups), uid, extra)


def _needed(sender: User, target: User) -> Iterator[AuthorizationAttributes]:
    access = partial(AuthorizationAttributes, sender, "impersonate")
    if account := account_of(target.name):
        yield access(resource="serviceaccounts", namespace=account[0], name=account[1])
    else:
        yield access(resource="users", name=target.name)
    for group in target.groups:
        yield access(resource="groups", name=group)
    access = partial(access, group="authentication.k8s.io", version="v1")
    for key, values in target.extra.items():
        for value in values:
            yield access(resource="userextras", subresource=key, name=value)
    if target.uid:
        yield access(resource="uids", name=target.uid)
