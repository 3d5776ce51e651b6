"""What an RBAC rule allows, and how roles are made of other roles.

The authorizer asks whether a rule allows one request. Admission asks whether a user holds all that
a new role would grant, since otherwise whoever may write roles could give themselves anything. It
splits the role into single permissions, and asks the same question of each.

Upstream: `RuleAllows`, in plugin/pkg/auth/authorizer/rbac, and `Covers`, in
staging/src/k8s.io/component-helpers/auth/rbac/validation.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, product
from math import prod
from typing import NamedTuple

from kubeling.machinery.objects import Object, labels_of, name_of
from kubeling.machinery.selectors import selector_from

RBAC_GROUP = "rbac.authorization.k8s.io"


class Permission(NamedTuple):
    """The smallest thing that a rule can grant: on a URL if `path` is set, or on a resource."""

    verb: str
    group: str = ""
    resource: str = ""
    """With its subresource, as in `pods/log`."""
    name: str | None = None
    path: str | None = None


def allows(rule: Object, wanted: Permission) -> bool:
    if not _lists(rule["verbs"], wanted.verb) or not _reaches(rule, wanted):
        return False
    return "resourceNames" not in rule or wanted.name in rule["resourceNames"]


def lacking(held: Sequence[Object], rules: Iterable[Object]) -> Iterator[Permission]:
    """The permissions that `rules` grant and that none of the `held` rules does."""
    by_target: dict[Permission, list[Object]] = {}
    for wanted in chain.from_iterable(map(_permissions_in, rules)):
        target = wanted._replace(verb="", name=None)
        if target not in by_target:
            by_target[target] = [own for own in held if _reaches(own, target)]
        if not any(allows(own, wanted) for own in by_target[target]):
            yield wanted


def count_permissions(rule: Object) -> int:
    """Roughly how many permissions a rule splits into, without splitting it."""
    return prod(len(values) for values in rule.values())


def _reaches(rule: Object, wanted: Permission) -> bool:
    """Whether a rule is about this resource or URL, whatever the verb and the name."""
    if (path := wanted.path) is not None:
        return any(
            path == url or (url.endswith("*") and path.startswith(url.rstrip("*")))
            for url in rule.get("nonResourceURLs", ())
        )
    if not _lists(rule.get("apiGroups", ()), wanted.group):
        return False
    resources, subresource = rule.get("resources", ()), wanted.resource.partition("/")[2]
    on_any_resource = bool(subresource) and f"*/{subresource}" in resources
    return on_any_resource or _lists(resources, wanted.resource)


def _permissions_in(rule: Object) -> Iterator[Permission]:
    groups, resources = rule.get("apiGroups", ()), rule.get("resources", ())
    names = rule.get("resourceNames", [None])
    for group, resource, verb, name in product(groups, resources, rule["verbs"], names):
        yield Permission(verb, group, resource, name)
    for path, verb in product(rule.get("nonResourceURLs", ()), rule["verbs"]):
        yield Permission(verb, path=path)


def aggregated_rules(role: Object, cluster_roles: Iterable[Object]) -> list[Object]:
    """The rules of the other roles that this one selects, each once.

    A selected role that aggregates in turn is asked what it selects, not what it holds. Otherwise
    roles that select each other in a ring would pass their rules round for ever.
    """
    by_name = sorted(cluster_roles, key=name_of)

    def selected_by(gatherer: Object) -> list[Object]:
        selectors = map(selector_from, gatherer["aggregationRule"]["clusterRoleSelectors"])
        return [each for s in selectors for each in by_name if s.matches(labels_of(each))]

    rules: list[Object] = []
    seen, pending = {name_of(role)}, selected_by(role)
    while pending:
        other = pending.pop(0)
        if name_of(other) in seen:
            continue
        seen.add(name_of(other))
        if "aggregationRule" in other:
            pending = selected_by(other) + pending
        else:
            rules.extend(rule for rule in other["rules"] or () if rule not in rules)
    return rules


def _lists(granted: Sequence[str], wanted: str) -> bool:
    return wanted in granted or "*" in granted
