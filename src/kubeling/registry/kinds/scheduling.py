"""PriorityClass: a name for a priority, by which pods are scheduled first and may preempt others.

Admission copies the value into each pod, so it cannot change. Values above one billion and names
that start with `system-` are kept for the two built-in classes, which cannot be deleted.

Upstream: pkg/registry/scheduling/priorityclass/strategy.go;
pkg/apis/scheduling/validation/validation.go.
"""

from collections.abc import Iterator

from kubeling.machinery import errors
from kubeling.machinery.objects import Object, filled
from kubeling.machinery.resources import PRIORITY_CLASSES
from kubeling.registry.rest.columns import AGE, NAME, Column, value_at
from kubeling.registry.rest.kind import Deletion, Kind, Request
from kubeling.registry.validation.checks import Field

_HIGHEST_FOR_USERS = 1_000_000_000
_SYSTEM_CLASSES = {
    "system-node-critical": (2_000_001_000, "For system pods that must stay on their node."),
    "system-cluster-critical": (2_000_000_000, "For system pods that must run on some node."),
}


def system_classes() -> Iterator[Object]:
    for name, (value, description) in _SYSTEM_CLASSES.items():
        yield PRIORITY_CLASSES.type_meta | {
            "metadata": {"name": name, "generation": 1},
            "value": value,
            "description": description,
            "preemptionPolicy": "PreemptLowerPriority",
        }


def _validate(priority: Field) -> None:
    name = priority["metadata"]["name"]
    value, policy = priority["value"], priority["preemptionPolicy"]
    if priority.updating:
        if value.changed:
            value.forbidden("may not be changed in an update.")
        policy.immutable()
        return
    if name and name.value.startswith("system-"):
        if why := _unlike_system_class(name.value, priority.value):
            name.forbidden(
                "priority class names with 'system-' prefix are reserved for system use only. "
                f"error: {why}"
            )
    elif value.value > _HIGHEST_FOR_USERS:
        value.forbidden(f"maximum allowed value of a user defined priority is {_HIGHEST_FOR_USERS}")
    check_preemption_policy(policy)


def _unlike_system_class(name: str, priority: Object) -> str:
    if name not in _SYSTEM_CLASSES:
        return f"{name} is not a known system priority class"
    if priority["value"] != (value := _SYSTEM_CLASSES[name][0]):
        return f"value of {name} PriorityClass must be {value}"
    if priority.get("globalDefault"):
        return f"globalDefault of {name} PriorityClass must be false"
    return ""


def check_preemption_policy(policy: Field) -> None:
    if policy.value is not None:
        policy.required().one_of("PreemptLowerPriority", "Never")


def _keep_system_classes(request: Request, _: Object) -> None:
    if request.name in _SYSTEM_CLASSES:
        why = "this is a system priority class and cannot be deleted"
        raise errors.forbidden(PRIORITY_CLASSES, request.name, why)


PRIORITY_CLASS = Kind(
    PRIORITY_CLASSES,
    short_names=("pc",),
    defaults={
        "scheduling.v1.PriorityClass": lambda c: filled(c, preemptionPolicy="PreemptLowerPriority")
    },
    validate=_validate,
    generation=("value",),
    columns=[
        NAME,
        Column("Value", value_at("value", 0), "integer"),
        Column("Global-Default", value_at("globalDefault", False), "boolean"),
        AGE,
        Column("PreemptionPolicy", value_at("preemptionPolicy")),
    ],
    deletion=Deletion(review=_keep_system_classes),
)
