"""Fills a Secret that asks for an account's token, and removes it when the account goes.

A user creates an empty Secret of the type `kubernetes.io/service-account-token`, with the account's
name in an annotation. This controller adds the token, the namespace and the cluster's certificate.
The token never expires, but is accepted only while its Secret exists.

A Secret may reach the cache ahead of its account, so the server is asked before one is deleted. The
account's uid is recorded too, so that a new account of the same name does not inherit the token.

Upstream: `TokensController`, in pkg/controller/serviceaccount.
Differs: one queue serves both Secrets and accounts, where Kubernetes has two.
"""

import base64
from collections.abc import Iterable, Iterator

from kubeling.client.identity import CONTROLLER_MANAGER
from kubeling.machinery import identities
from kubeling.machinery.objects import (
    EMPTY,
    Key,
    Object,
    annotations_of,
    key_of,
    name_of,
    namespace_of,
    uid_of,
    updated,
    with_metadata,
)
from kubeling.machinery.resources import SECRETS, SERVICE_ACCOUNTS
from kubeling.pki.tokens import sign_token
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Confirm, Delete, Plan, Update

_Work = tuple[str, str, str]
"""A namespace, a Secret in it, and the account whose token that holds or held."""


def _by_account(secret: Object) -> list[Key]:
    if secret["type"] != identities.TOKEN_SECRET_TYPE:
        return []
    return [(namespace_of(secret), annotations_of(secret)[identities.ACCOUNT_NAME])]


def _work_on(secret: Object) -> list[_Work]:
    return [(*key_of(secret), account) for _, account in _by_account(secret)]


class TokenController(Controller[_Work]):
    name = "serviceaccount-token-controller"
    identity = CONTROLLER_MANAGER

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._secrets = self.watch(SECRETS, _work_on)
        self._accounts = self.watch(SERVICE_ACCOUNTS, self._work_for_account)

    def _work_for_account(self, account: Object) -> Iterator[_Work]:
        for secret in self._secrets.find(_by_account, key_of(account)):
            yield from _work_on(secret)

    def plan(self, key: _Work, now: float) -> Plan:
        namespace, name, account_name = key
        secret = self._secrets.get((namespace, name))
        account = self._accounts.get((namespace, account_name))
        if secret is None:
            return _without_reference(account, name) if account else NOTHING_TO_DO
        if key not in _work_on(secret):
            return NOTHING_TO_DO
        if account and _belongs_to(secret, account):
            complete = self._completed(secret, account)
            return NOTHING_TO_DO if complete == secret else Plan([Update(SECRETS, complete)])

        def is_orphan(accounts: Iterable[Object]) -> bool:
            return not any(_belongs_to(secret, each) for each in accounts)

        confirm = Confirm(SERVICE_ACCOUNTS, namespace, is_orphan, account_name)
        return Plan([confirm, Delete(SECRETS, secret)])

    def _completed(self, secret: Object, account: Object) -> Object:
        keys, data = self.manager.keys, secret.get("data", EMPTY)
        wanted = {"ca.crt": keys.authority.credential.certificate}
        if not data.get("namespace"):
            wanted["namespace"] = namespace_of(secret).encode()
        if not data.get("token"):
            wanted["token"] = sign_token(keys.token_key, _claims(secret, account)).encode()
        data = data | {name: base64.b64encode(value).decode() for name, value in wanted.items()}
        annotations = annotations_of(secret) | {identities.ACCOUNT_UID: uid_of(account)}
        return with_metadata(secret, annotations=annotations) | {"data": data}


def _belongs_to(secret: Object, account: Object) -> bool:
    return annotations_of(secret).get(identities.ACCOUNT_UID, "") in ("", uid_of(account))


def _without_reference(account: Object, secret: str) -> Plan:
    listed = account.get("secrets", [])
    kept = [reference for reference in listed if reference.get("name") != secret]
    if kept == listed:
        return NOTHING_TO_DO
    return Plan([Update(SERVICE_ACCOUNTS, updated(account, secrets=kept or None))])


def _claims(secret: Object, account: Object) -> Object:
    private = {
        "namespace": namespace_of(secret),
        "secret.name": name_of(secret),
        "service-account.name": name_of(account),
        "service-account.uid": uid_of(account),
    }
    subject = identities.account_user_name(*key_of(account))
    public = {"iss": identities.LEGACY_ISSUER, "sub": subject}
    return public | {identities.LEGACY_CLAIM + name: value for name, value in private.items()}
