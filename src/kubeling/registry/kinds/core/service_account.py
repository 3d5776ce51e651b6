"""ServiceAccount: the identity under which pods call the API. Its `token` subresource issues proof.

Upstream: pkg/registry/core/serviceaccount/strategy.go.
"""

from kubeling.machinery.identities import ENFORCE_ANNOTATION
from kubeling.machinery.objects import Object, annotations_of, filled
from kubeling.machinery.resources import SERVICE_ACCOUNTS
from kubeling.registry.kinds.identity.token_request import TOKEN_ACTION
from kubeling.registry.rest.columns import AGE, NAME, Column, count_of
from kubeling.registry.rest.kind import Deletion, Kind, Request


def _prepare(account: Object, old: Object | None, request: Request) -> Object:
    was_enforcing = old and ENFORCE_ANNOTATION in annotations_of(old)
    if ENFORCE_ANNOTATION in annotations_of(account) and not was_enforcing:
        request.warnings.append(
            f"metadata.annotations[{ENFORCE_ANNOTATION}]: deprecated in v1.32+; prefer separate "
            "namespaces to isolate access to mounted secrets"
        )
    if "secrets" not in account:
        return account
    return account | {"secrets": [filled({}, name=each.get("name")) for each in account["secrets"]]}


SERVICE_ACCOUNT = Kind(
    SERVICE_ACCOUNTS,
    short_names=("sa",),
    prepare=_prepare,
    subresources=[TOKEN_ACTION],
    columns=[NAME, Column("Secrets", count_of("secrets")), AGE],
    deletion=Deletion(returns_object=True),
)
