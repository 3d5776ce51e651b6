"""Finds the FlowSchema of a request: of those that match, the lowest `matchingPrecedence`.

A schema whose priority level does not exist is passed over. `exempt` and `catch-all` count even
while they are deleted, so every request has a level.

Upstream: `matchesFlowSchema`, in staging/src/k8s.io/apiserver/pkg/util/flowcontrol/rule.go.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from kubeling.machinery.identities import account_of
from kubeling.machinery.objects import Object, name_of, text_at
from kubeling.machinery.resources import FLOW_SCHEMAS, PRIORITY_LEVELS, Resource
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.registry.kinds.flowcontrol import initial
from kubeling.registry.rest.registry import Registry

_USERS_REMEMBERED = 1024


class Schema(NamedTuple):
    name: str
    level: str
    distinguisher: str
    headers: tuple[tuple[str, str], ...]
    """They tell the client how its request was classified."""

    def flow_of(self, asked: AuthorizationAttributes) -> tuple[str, str]:
        by = {"ByUser": asked.user.name, "ByNamespace": asked.namespace}
        return self.name, by.get(self.distinguisher, "")


class Classifier:
    """For the objects as they are stored now. A change to any of them takes a new one."""

    def __init__(self, registry: Registry) -> None:
        self.levels = _with_mandatory(registry, PRIORITY_LEVELS, initial.priority_levels())
        schemas = _with_mandatory(registry, FLOW_SCHEMAS, initial.flow_schemas())
        ranked = sorted(
            schemas.values(), key=lambda s: (s["spec"]["matchingPrecedence"], name_of(s))
        )
        self._rules = [
            (rule, self._schema(each))
            for each in ranked
            if _level_of(each) in self.levels
            for rule in each["spec"].get("rules", ())
        ]
        self._catch_all = self._schema(schemas["catch-all"])
        self._rules_by_user = lru_cache(_USERS_REMEMBERED)(self._rules_for)

    def classify(self, asked: AuthorizationAttributes) -> Schema:
        for rule, schema in self._rules_by_user(asked.user.name, asked.user.groups):
            if _covers_resource(rule, asked) if asked.resource else _covers_path(rule, asked):
                return schema
        return self._catch_all

    def _rules_for(self, name: str, groups: tuple[str, ...]) -> list[tuple[Object, Schema]]:
        return [
            (rule, schema)
            for rule, schema in self._rules
            if any(_is_subject(each, name, groups) for each in rule["subjects"])
        ]

    def _schema(self, obj: Object) -> Schema:
        level = _level_of(obj)
        headers = (
            ("X-Kubernetes-Pf-Flowschema-Uid", text_at(obj, "metadata", "uid")),
            ("X-Kubernetes-Pf-Prioritylevel-Uid", text_at(self.levels[level], "metadata", "uid")),
        )
        distinguisher = text_at(obj, "spec", "distinguisherMethod", "type")
        return Schema(name_of(obj), level, distinguisher, headers)


def _with_mandatory(
    registry: Registry, resource: Resource, defaults: Mapping[str, Object]
) -> dict[str, Object]:
    mandatory = initial.objects_of(resource, {name: defaults[name] for name in initial.MANDATORY})
    return {name_of(each): each for each in (*mandatory, *registry.table(resource).scan())}


def _level_of(schema: Object) -> str:
    return text_at(schema, "spec", "priorityLevelConfiguration", "name")


def _is_subject(subject: Object, name: str, groups: Iterable[str]) -> bool:
    if subject["kind"] == "User":
        return subject["user"]["name"] in ("*", name)
    if subject["kind"] == "Group":
        return subject["group"]["name"] in ("*", *groups)
    wanted, account = subject["serviceAccount"], account_of(name)
    if account is None:
        return False
    return wanted["namespace"] == account[0] and wanted["name"] in ("*", account[1])


def _covers_resource(rule: Object, asked: AuthorizationAttributes) -> bool:
    resource = f"{asked.resource}/{asked.subresource}" if asked.subresource else asked.resource
    for each in rule.get("resourceRules", ()):
        if (
            _lists(each["verbs"], asked.verb)
            and _lists(each["apiGroups"], asked.group)
            and _lists(each["resources"], resource)
            and (
                _lists(each.get("namespaces") or (), asked.namespace)
                if asked.namespace
                else each.get("clusterScope")
            )
        ):
            return True
    return False


def _covers_path(rule: Object, asked: AuthorizationAttributes) -> bool:
    """`/healthz` covers the paths below it too, with or without a `/*` after it."""
    return any(
        url in ("*", asked.path) or asked.path.startswith(f"{url.rstrip('*').rstrip('/')}/")
        for each in rule.get("nonResourceRules", ())
        if _lists(each["verbs"], asked.verb)
        for url in each["nonResourceURLs"]
    )


def _lists(values: Sequence[str], value: str) -> bool:
    return "*" in values or value in values
