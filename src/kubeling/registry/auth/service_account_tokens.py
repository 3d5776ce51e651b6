"""Turns a ServiceAccount's token into its user.

A signature cannot be taken back, so a token that was only signed would outlive its pod. A token
therefore names its account, and the pod, Secret or node that it is bound to, each with its uid. It
is good only while those very objects exist: deleting the pod revokes it. It also names its
audiences, so a token that was given to another service cannot be replayed to the API server.

A legacy token has no expiry. It is kept in a Secret, and is good while that Secret holds it.

Upstream: `validator` and `legacyValidator`, in pkg/serviceaccount.
Differs: expiry is judged by the cluster's clock, which may be virtual.
"""

import base64
import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from kubeling.machinery import errors
from kubeling.machinery.identities import (
    CREDENTIAL_ID,
    LEGACY_CLAIM,
    LEGACY_ISSUER,
    account_groups,
    account_user_name,
    go_list,
)
from kubeling.machinery.objects import (
    Object,
    dig,
    is_terminating,
    key_of,
    labels_of,
    name_of,
    namespace_of,
    uid_of,
    with_metadata,
)
from kubeling.machinery.resources import NODES, PODS, SECRETS, SERVICE_ACCOUNTS, Resource
from kubeling.machinery.times import parse_timestamp
from kubeling.machinery.users import AUTHENTICATED, User
from kubeling.registry.auth.authentication import EXTRA_PREFIX, ISSUER, PRIVATE_CLAIMS
from kubeling.registry.auth.bootstrap_tokens import bootstrapper_of
from kubeling.registry.rest.registry import Registry
from kubeling.registry.rest.writing import amend
from kubeling.rules.pods import all_containers, node_of
from kubeling.rules.token_tracking import TOKEN_INVALID_SINCE, TOKEN_LAST_USED

_LEEWAY_SECONDS = 60
_INVALIDATED = "service account token has been invalidated"


class InvalidToken(Exception):
    """Its text is for a TokenReview. A client that sent the token gets only a 401."""

    def __init__(self, why: str = "") -> None:
        super().__init__(f"[invalid bearer token, {why}]" if why else "invalid bearer token")


class Bearer(NamedTuple):
    user: User
    audiences: list[str]
    """The audiences that were asked for and that the token is for."""


async def bearer_of(registry: Registry, token: str, wanted: Sequence[str] = (ISSUER,)) -> Bearer:
    """Who holds this bootstrap, ServiceAccount or OpenID Connect token. Raises InvalidToken.

    The token must be for one of the `wanted` audiences, which by default is the API server.
    """
    if ISSUER in wanted and (bootstrapper := await bootstrapper_of(registry, token)):
        return Bearer(bootstrapper, [ISSUER])
    from kubeling.pki.tokens import verified_claims

    try:
        claims = verified_claims(registry.keys.token_key, token)
    except ValueError:
        # An outside issuer has audiences of its own, which all stand for the API server.
        configured = registry.authentication
        if configured and ISSUER in wanted and (user := await configured.user_of(token)):
            return Bearer(user, [ISSUER])
        raise InvalidToken from None
    offered = claims.get("aud", [ISSUER])
    if not (audiences := [audience for audience in wanted if audience in offered]):
        raise InvalidToken(
            f"token audiences {go_list(offered)} is invalid for the target audiences "
            f"{go_list(wanted)}"
        )
    await registry.catch_up()
    if claims["iss"] == LEGACY_ISSUER:
        return Bearer(await _legacy_user(registry, token, claims), audiences)
    return Bearer(_bound_user(registry, claims), audiences)


def user_of_container(registry: Registry, pod: Object, container: str) -> User:
    """Who the token that is mounted in the container stands for. Raises Unauthorized."""
    spec, namespace = pod["spec"], namespace_of(pod)
    tokens = {
        volume["name"]
        for volume in spec.get("volumes", ())
        for source in dig(volume, "projected", "sources") or ()
        if "serviceAccountToken" in source
        and source["serviceAccountToken"].get("audience", ISSUER) == ISSUER
    }
    own = next(each for each in all_containers(spec) if each["name"] == container)
    if not any(mount["name"] in tokens for mount in own.get("volumeMounts", ())):
        why = "the container mounts no ServiceAccount token; see automountServiceAccountToken"
        raise errors.Unauthorized(why)
    name = spec.get("serviceAccountName", "default")
    if (account := registry.table(SERVICE_ACCOUNTS).get((namespace, name))) is None:
        raise errors.Unauthorized(errors.not_found(SERVICE_ACCOUNTS, name).message)
    held_by = {"pod-name": name_of(pod), "pod-uid": uid_of(pod), "node-name": node_of(pod)}
    extra = {EXTRA_PREFIX + field: (value,) for field, value in held_by.items()}
    return _user(namespace, account["metadata"], extra)


def _bound_user(registry: Registry, claims: Object) -> User:
    now, private = registry.clock.now(), claims[PRIVATE_CLAIMS]
    if now - _LEEWAY_SECONDS > claims["exp"]:
        raise InvalidToken("service account token has expired")
    if now + _LEEWAY_SECONDS < claims["nbf"]:
        raise InvalidToken("service account token is not valid yet")
    namespace, account = private["namespace"], private["serviceaccount"]
    _check_alive(registry, SERVICE_ACCOUNTS, namespace, account)
    # A pod's token names its node only for the record, and outlives it.
    for resource in (SECRETS, PODS, NODES):
        if reference := private.get(resource.kind.lower()):
            _check_alive(registry, resource, namespace if resource.namespaced else "", reference)
            break
    extra = {
        f"{EXTRA_PREFIX}{holder}-{field}": (value,)
        for holder in ("pod", "node")
        for field, value in private.get(holder, {}).items()
    }
    return _user(namespace, account, extra | {CREDENTIAL_ID: (f"JTI={claims['jti']}",)})


async def _legacy_user(registry: Registry, token: str, claims: Object) -> User:
    namespace, name = (claims[LEGACY_CLAIM + each] for each in ("namespace", "secret.name"))
    account = {each: claims[f"{LEGACY_CLAIM}service-account.{each}"] for each in ("name", "uid")}
    secret = registry.table(SECRETS).get((namespace, name))
    if not secret or is_terminating(secret):
        raise InvalidToken("Token has been invalidated")
    if base64.b64decode(dig(secret, "data", "token", default="")) != token.encode():
        raise InvalidToken("Token does not match server's copy")
    _check_alive(registry, SERVICE_ACCOUNTS, namespace, account)
    await _record_use(registry, secret)
    if labels_of(secret).get(TOKEN_INVALID_SINCE):
        raise InvalidToken(f"the token in secret {namespace}/{name} has been marked invalid")
    return _user(namespace, account, {})


async def _record_use(registry: Registry, secret: Object) -> None:
    """Labels the Secret with the date, so that unused tokens can be found and deleted."""
    mark = {TOKEN_LAST_USED: registry.timestamp().partition("T")[0]}

    def marked(latest: Object) -> Object:
        return with_metadata(latest, labels=labels_of(latest) | mark)

    if labels_of(secret).get(TOKEN_LAST_USED) != mark[TOKEN_LAST_USED]:
        request = registry.request(SECRETS, *key_of(secret))
        with contextlib.suppress(errors.ApiError):
            await amend(registry, request, marked, owns=True)


def _check_alive(registry: Registry, resource: Resource, namespace: str, reference: Object) -> None:
    """Raises unless the object exists, has the same uid, and has not been terminating for long."""
    obj = registry.table(resource).get((namespace, reference["name"]))
    is_account = resource == SERVICE_ACCOUNTS
    if obj is None:
        missing = errors.not_found(resource, reference["name"]).message
        raise InvalidToken(missing if is_account else _INVALIDATED)
    if uid_of(obj) != reference["uid"]:
        noun = "service account" if is_account else resource.kind.lower()
        claimed = "claim" if is_account else f"service account {noun} ref claim"
        why = f"{noun} UID ({uid_of(obj)}) does not match {claimed} ({reference['uid']})"
        raise InvalidToken(why)
    deleted = obj["metadata"].get("deletionTimestamp")
    if deleted and parse_timestamp(deleted) < registry.clock.now() - _LEEWAY_SECONDS:
        raise InvalidToken(_INVALIDATED)


def _user(namespace: str, account: Object, extra: dict[str, tuple[str]]) -> User:
    groups = (*account_groups(namespace), AUTHENTICATED)
    return User(account_user_name(namespace, account["name"]), groups, account["uid"], extra)
