"""PodDisruptionBudget: how many of the pods that it selects may be evicted at a time.

It has `minAvailable` or `maxUnavailable`, but not both. Its controller turns that into
`status.disruptionsAllowed`, which evictions spend. A plain deletion ignores it.

Upstream: pkg/registry/policy/poddisruptionbudget/strategy.go;
pkg/apis/policy/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.machinery.objects import dig
from kubeling.machinery.resources import DISRUPTION_BUDGETS
from kubeling.registry.kinds.apps.workload import check_count_or_percent
from kubeling.registry.rest.columns import AGE, NAME, Cell, Column, value_at
from kubeling.registry.rest.kind import Kind, status_view
from kubeling.registry.validation.checks import Field
from kubeling.registry.validation.conditions import check_conditions
from kubeling.registry.validation.metadata import check_label_selector


def _validate(budget: Field) -> None:
    spec = budget["spec"]
    bounds = [spec[name] for name in ("minAvailable", "maxUnavailable")]
    given = [bound for bound in bounds if bound.value is not None]
    if len(given) > 1:
        spec.invalid("minAvailable and maxUnavailable cannot be both set")
    for bound in given:
        check_count_or_percent(bound)
    check_label_selector(spec["selector"])
    spec["unhealthyPodEvictionPolicy"].chosen_from("AlwaysAllow", "IfHealthyBudget")


def _validate_status(budget: Field) -> None:
    status = budget["status"]
    check_conditions(status["conditions"])
    for count in ("disruptionsAllowed", "currentHealthy", "desiredHealthy", "expectedPods"):
        status[count].at_least(0)


def _bound(name: str) -> Cell:
    return lambda budget, _: str(dig(budget, "spec", name, default="N/A"))


DISRUPTION_BUDGET = Kind(
    DISRUPTION_BUDGETS,
    short_names=("pdb",),
    name_rule=names.path_segment,
    validate=_validate,
    generation=("spec",),
    subresources=[status_view(_validate_status)],
    columns=[
        NAME,
        Column("Min Available", _bound("minAvailable")),
        Column("Max Unavailable", _bound("maxUnavailable")),
        Column("Allowed Disruptions", value_at("status.disruptionsAllowed", 0), "integer"),
        AGE,
    ],
    updates_need_version=True,
)
