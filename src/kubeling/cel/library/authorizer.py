"""Lets an admission policy ask what its user may do.

    authorizer.group('').resource('pods').check('get').allowed()

Each call adds one attribute to the question, and `check` puts it to the cluster's authorizers.

Upstream: `Authz`, in staging/src/k8s.io/apiserver/pkg/cel/library/authz.go.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from kubeling.cel.library.declaring import declare, opaque, scan
from kubeling.cel.types import Type
from kubeling.machinery import names
from kubeling.machinery.identities import account_groups, account_user_name
from kubeling.machinery.users import User

_CHECK_COST = 350_000  # two to an expression


@dataclass(frozen=True, slots=True)
class AuthorizerCheck:
    """A question as it is put together. Its type tells which steps may follow."""

    type: Type
    decide: Callable[[User, Mapping[str, str]], tuple[bool, str]]
    """Whether the user is allowed what the attributes describe, and why."""
    user: User
    attributes: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class DecisionValue:
    allowed: bool
    reason: str


def _step(
    attribute: str, result: Type, *, required: bool = False
) -> Callable[[AuthorizerCheck, str], AuthorizerCheck]:
    def take(check: AuthorizerCheck, value: str) -> AuthorizerCheck:
        if required and not value.strip():
            raise ValueError(f"{attribute} must not be empty")
        return replace(check, type=result, attributes={**check.attributes, attribute: value})

    return take


def _as_service_account(check: AuthorizerCheck, namespace: str, name: str) -> AuthorizerCheck:
    if names.dns_subdomain(name):
        raise ValueError("Invalid service account name")
    if names.dns_label(namespace):
        raise ValueError("Invalid service account namespace")
    user = User(account_user_name(namespace, name), account_groups(namespace))
    return replace(check, user=user)


def _decide(check: AuthorizerCheck, verb: str) -> DecisionValue:
    return DecisionValue(*check.decide(check.user, {**check.attributes, "verb": verb}))


def _selector_cost(_: Any, size: int) -> int:
    return 10 + scan(size) + 50 * -(-size // 2)


AUTHORIZER, _PATH_CHECK, _GROUP_CHECK, RESOURCE_CHECK = (
    opaque(word, f"kubernetes.authorization.{word}")
    for word in ("Authorizer", "PathCheck", "GroupCheck", "ResourceCheck")
)
opaque("Decision", "kubernetes.authorization.Decision", DecisionValue)
declare("Authorizer.serviceAccount(string, string) Authorizer", _as_service_account)
declare("Authorizer.path(string) PathCheck", _step("path", _PATH_CHECK, required=True))
declare("Authorizer.group(string) GroupCheck", _step("group", _GROUP_CHECK))
_resource = _step("resource", RESOURCE_CHECK, required=True)
declare("GroupCheck.resource(string) ResourceCheck", _resource)
for _name in ("subresource", "namespace", "name"):
    declare(f"ResourceCheck.{_name}(string) ResourceCheck", _step(_name, RESOURCE_CHECK))
for _name in ("field", "label"):
    _signature = f"ResourceCheck.{_name}Selector(string) ResourceCheck"
    declare(_signature, _step(f"{_name}_selector", RESOURCE_CHECK), cost=_selector_cost)
for _name in ("PathCheck", "ResourceCheck"):
    declare(f"{_name}.check(string) Decision", _decide, cost=lambda *_: _CHECK_COST)
declare("Decision.allowed() bool", lambda decision: decision.allowed)
declare("Decision.reason() string", lambda decision: decision.reason)
# Every authorizer reads the watch cache, which cannot fail.
declare("Decision.errored() bool", lambda _: False)
declare("Decision.error() string", lambda _: "")
