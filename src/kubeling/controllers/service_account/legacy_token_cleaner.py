"""Retires the token Secrets that older versions made for each account, once nobody uses them.

After a year without use a token is marked invalid, and after another year it is deleted.
"""

from collections.abc import Iterable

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
        created, labels = (
            parse_timestamp(secret["metadata"]["creationTimestamp"]),
            labels_of(secret),
        )
        used, invalid = (
            _end_of_day(labels.get(label, "")) for label in (TOKEN_LAST_USED, TOKEN_INVALID_SINCE)
        )
        if now < (due := max(tracked, created, used, invalid) + _YEAR):
            return Plan(recheck_at=due)
        if any(key[1] in secret_names(p["spec"]) for p in self._pods.find(by_namespace, key[0])):
            return Plan(recheck_at=now + _DAY)
        if invalid:
            return Plan([delete_unchanged(SECRETS, secret)])
        today = timestamp(now).partition("T")[0]
        return Plan([Patch(SECRETS, secret, {"labels": {TOKEN_INVALID_SINCE: today}})])

    def _is_legacy(self, secret: Object) -> bool:
        """One that a person made is not listed by its account."""
        if secret["type"] != TOKEN_SECRET_TYPE or is_terminating(secret):
            return False
        notes = annotations_of(secret)
        account = self._accounts.get((namespace_of(secret), notes[ACCOUNT_NAME]))
        if account is None or notes.get(ACCOUNT_UID, "") not in ("", uid_of(account)):
            return False
        return key_of(secret) in _listed_secrets(account)

    def _tracked_by(self, config_map: Object) -> Iterable[Key]:
        accounts = self._accounts.all() if key_of(config_map) == TOKEN_TRACKING else ()
        return sorted(key for account in accounts for key in _listed_secrets(account))


def _listed_secrets(account: Object) -> list[Key]:
    return [(namespace_of(account), each.get("name", "")) for each in account.get("secrets", ())]


def _end_of_day(date: str) -> float:
    """0 if it is no date."""
    try:
        return parse_timestamp(f"{date}T00:00:00Z") + _DAY
    except ValueError:
        return 0
