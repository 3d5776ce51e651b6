"""Retires the token Secrets that old releases made for each account, once nobody uses them.

Such a token never expires, so a forgotten one is a risk. The API server notes in a label the day on
which each was last used. After a year without use this controller marks it invalid, which its owner
can still undo, and after another year deletes it.

A token may look unused only because nobody was looking, so the year never starts before the
tracking did. A Secret that a pod refers to, or that a person made, is left alone.

Upstream: `LegacySATokenCleaner`, in pkg/controller/serviceaccount.
Differs: each Secret has a timer, where Kubernetes goes through all of them once a day.
"""

from collections.abc import Iterable

from kubeling.client.identity import controller_identity
from kubeling.client.informer import by_namespace
from kubeling.machinery.identities import ACCOUNT_NAME, ACCOUNT_UID, TOKEN_SECRET_TYPE
from kubeling.machinery.objects import (
    Key,
    Object,
    annotations_of,
    is_terminating,
    key_of,
    labels_of,
    namespace_of,
    text_at,
    uid_of,
)
from kubeling.machinery.resources import CONFIG_MAPS, PODS, SECRETS, SERVICE_ACCOUNTS
from kubeling.machinery.times import parse_timestamp, timestamp
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Patch, Plan, delete_unchanged
from kubeling.rules.pod_references import secret_names
from kubeling.rules.token_tracking import TOKEN_INVALID_SINCE, TOKEN_LAST_USED, TOKEN_TRACKING

_DAY = 86400
_YEAR = 365 * _DAY


class LegacyTokenCleaner(Controller[Key]):
    name = "legacy-serviceaccount-token-cleaner-controller"
    identity = controller_identity(
        "legacy-service-account-token-cleaner", "legacy-service-account-token-cleaner"
    )

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._secrets = manager.informer(SECRETS)
        self._accounts = self.watch(SERVICE_ACCOUNTS, _listed_secrets)
        self.watch(SECRETS, lambda secret: [key_of(secret)] if self._is_legacy(secret) else ())
        self._config_maps = self.watch(CONFIG_MAPS, self._tracked_by)
        self._pods = manager.informer(PODS)

    def plan(self, key: Key, now: float) -> Plan:
        secret, tracking = self._secrets.get(key), self._config_maps.get(TOKEN_TRACKING)
        tracked = _end_of_day(text_at(tracking, "data", "since"))
        if secret is None or not tracked or not self._is_legacy(secret):
            return NOTHING_TO_DO
        created = parse_timestamp(secret["metadata"]["creationTimestamp"])
        used = _end_of_day(labels_of(secret).get(TOKEN_LAST_USED, ""))
        invalid = _end_of_day(labels_of(secret).get(TOKEN_INVALID_SINCE, ""))
        if now < (due := max(tracked, created, used, invalid) + _YEAR):
            return Plan(recheck_at=due)
        if any(key[1] in secret_names(p["spec"]) for p in self._pods.find(by_namespace, key[0])):
            return Plan(recheck_at=now + _DAY)
        if invalid:
            return Plan([delete_unchanged(SECRETS, secret)])
        today = timestamp(now).partition("T")[0]
        return Plan([Patch(SECRETS, secret, {"labels": {TOKEN_INVALID_SINCE: today}})])

    def _is_legacy(self, secret: Object) -> bool:
        """Whether Kubernetes made it. Only such a Secret is listed by its account."""
        if secret["type"] != TOKEN_SECRET_TYPE or is_terminating(secret):
            return False
        annotations = annotations_of(secret)
        account = self._accounts.get((namespace_of(secret), annotations[ACCOUNT_NAME]))
        if account is None or annotations.get(ACCOUNT_UID, "") not in ("", uid_of(account)):
            return False
        return key_of(secret) in _listed_secrets(account)

    def _tracked_by(self, config_map: Object) -> Iterable[Key]:
        accounts = self._accounts.all() if key_of(config_map) == TOKEN_TRACKING else ()
        return sorted(key for account in accounts for key in _listed_secrets(account))


def _listed_secrets(account: Object) -> list[Key]:
    return [(namespace_of(account), each.get("name", "")) for each in account.get("secrets", ())]


def _end_of_day(date: str) -> float:
    """The time at which a date such as `2030-06-01` ends, or 0 if it is no date."""
    try:
        return parse_timestamp(f"{date}T00:00:00Z") + _DAY
    except ValueError:
        return 0
