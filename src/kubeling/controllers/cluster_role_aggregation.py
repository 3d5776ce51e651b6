"""Fills each aggregated ClusterRole with the rules of the roles that it selects.

An add-on wants whoever has `view` to see its custom resources too. It cannot edit that role, so it
installs a role of its own with the label `rbac.authorization.k8s.io/aggregate-to-view`, and this
controller copies its rules in. An aggregated role's `rules` belong to the controller, and an edit
of them is undone.

Aggregated roles may select each other: `admin` takes in `edit`, which takes in `view`. In a ring of
such roles, copying from role to role would keep a removed rule alive for ever. So the rules are
always gathered from the plain roles.

Upstream: `ClusterRoleAggregationController`, in pkg/controller/clusterroleaggregation.
Differs: in a ring, Kubernetes also passes round the rules that the roles were created with. If the
selected roles have no rules, it leaves those that another manager owns.
"""

from collections.abc import Iterator

from kubeling.client.identity import controller_identity
from kubeling.machinery.objects import Object, labels_of, name_of
from kubeling.machinery.resources import CLUSTER_ROLES
from kubeling.machinery.selectors import selector_from
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Apply, Plan
from kubeling.rules.rbac import aggregated_rules


def _by_aggregating(role: Object) -> list[bool]:
    return ["aggregationRule" in role]


class AggregationController(Controller[str]):
    name = "clusterrole-aggregation-controller"
    identity = controller_identity(
        "clusterrole-aggregation-controller", "clusterrole-aggregation-controller"
    )

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._roles = manager.informer(CLUSTER_ROLES)
        self.watch(CLUSTER_ROLES, self._affected)

    def _affected(self, changed: Object) -> Iterator[str]:
        if "aggregationRule" in changed:
            yield name_of(changed)
        for role in self._roles.find(_by_aggregating, True):
            selectors = map(selector_from, role["aggregationRule"]["clusterRoleSelectors"])
            if any(selector.matches(labels_of(changed)) for selector in selectors):
                yield name_of(role)

    def plan(self, key: str, now: float) -> Plan:
        role = self._roles.get(("", key))
        if not role or "aggregationRule" not in role:
            return NOTHING_TO_DO
        rules = aggregated_rules(role, self._roles.all()) or None
        if rules == role["rules"]:
            return NOTHING_TO_DO
        return Plan([Apply(CLUSTER_ROLES, role, {"rules": rules or []}, self.identity)])
