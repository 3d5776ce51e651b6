"""Acting as another user, as with `kubectl --as jane --as-group ops`.

The sender needs the verb `impersonate` on the user and, one by one, on each group, extra value and
uid. Otherwise whoever may act as jane could add `system:masters`. From then on the request has only
the rights of the user whom it names.

Upstream: WithImpersonation, in staging/src/k8s.io/apiserver/pkg/endpoints/filters/impersonation.go.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from urllib.parse import unquote

from kubeling.machinery import errors
from kubeling.machinery.identities import account_groups, account_of, with_authentication_group
from kubeling.machinery.users import User
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.registry.auth.authorizer import authorize
from kubeling.registry.rest.registry import Registry

_PREFIX = "impersonate-"
_EXTRA = "extra-"


def impersonated(registry: Registry, sender: User, headers: Sequence[tuple[str, str]]) -> User:
    """The user that the `Impersonate-*` headers name, or the sender if there are none."""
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
    for attributes in _needed(sender, User(name, groups, uid, extra)):
        authorize(registry, attributes)
    if not groups and (account := account_of(name)):
        groups = account_groups(account[0])
    return User(name, with_authentication_group(name, groups), uid, extra)


def _needed(sender: User, target: User) -> Iterator[AuthorizationAttributes]:
    """Each permission that the sender must have."""
    right = partial(AuthorizationAttributes, sender, "impersonate")
    if account := account_of(target.name):
        yield right(resource="serviceaccounts", namespace=account[0], name=account[1])
    else:
        yield right(resource="users", name=target.name)
    for group in target.groups:
        yield right(resource="groups", name=group)
    right = partial(right, group="authentication.k8s.io", version="v1")
    for key, values in target.extra.items():
        for value in values:
            yield right(resource="userextras", subresource=key, name=value)
    if target.uid:
        yield right(resource="uids", name=target.uid)
