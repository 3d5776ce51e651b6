"""The status of a definition: which of its names it is granted, and what follows from that."""

from collections.abc import Sequence

from kubeling.model.conditions import condition_holds, conditions_of, set_condition
from kubeling.model.objects import (
    Object,
    annotations_of,
    finalizers_of,
    name_of,
    updated,
    with_metadata,
    with_status,
)
from kubeling.registry.kinds.apiextensions.approval import approval_condition
from kubeling.registry.kinds.apiextensions.definition import CLEANUP_FINALIZER

_RESOURCE_NAMES, _KIND_NAMES = ("plural", "singular", "shortNames"), ("kind", "listKind")


def with_standing(definition: Object, group: Sequence[Object], now: str) -> Object:
    rivals = [
        each["status"]["acceptedNames"] for each in group if name_of(each) != name_of(definition)
    ]
    accepted, conflict = _granted(definition, rivals)
    conditions = [
        ("NamesAccepted", not conflict, *(conflict or ("NoConflicts", "no conflicts found")))
    ]
    if not condition_holds(definition, "Established"):
        conditions.append(
            ("Established", False, "NotAccepted", "not all names are accepted")
            if conflict
            else (
                "Established",
                True,
                "InitialNamesAccepted",
                "the initial names have been accepted",
            )
        )
    if approval := approval_condition(definition["spec"]["group"], annotations_of(definition)):
        conditions.insert(0, ("KubernetesAPIApprovalPolicyConformant", *approval))
    for condition in conditions:
        definition = _with_condition(definition, *condition, now)
    return with_status(definition, acceptedNames=accepted)


def cleaning_up(definition: Object, emptied: bool, now: str) -> Object:
    if not emptied:
        progress = "InstanceDeletionInProgress", "CustomResource deletion is in progress"
        return _with_condition(definition, "Terminating", True, *progress, now)
    done = "InstanceDeletionCompleted", "removed all instances"
    others = [name for name in finalizers_of(definition) if name != CLEANUP_FINALIZER]
    definition = _with_condition(definition, "Terminating", False, *done, now)
    return with_metadata(definition, finalizers=others or None)


def _with_condition(
    definition: Object, type_: str, holds: bool, reason: str, message: str, now: str
) -> Object:
    condition = {"type": type_, "status": str(holds), "reason": reason, "message": message}
    conditions = set_condition(conditions_of(definition), condition, now)
    return with_status(definition, conditions=conditions)


def _granted(definition: Object, rivals: list[Object]) -> tuple[Object, tuple[str, str] | None]:
    """Each name that is free replaces the one that it had. Also returns the last conflict."""
    wanted, accepted = definition["spec"]["names"], definition["status"]["acceptedNames"]
    conflict = None
    for fields in (_RESOURCE_NAMES, _KIND_NAMES):
        taken = {name for rival in rivals for field in fields for name in _listed(rival, field)}
        for field in fields:
            new = [name for name in _listed(wanted, field) if name not in _listed(accepted, field)]
            if clashes := [f'"{name}" is already in use' for name in new if name in taken]:
                message = clashes[0] if len(clashes) == 1 else f"[{', '.join(clashes)}]"
                conflict = f"{field[0].upper()}{field[1:]}Conflict", message
            else:
                accepted = updated(accepted, {field: wanted.get(field)})
    return updated(accepted, categories=wanted.get("categories")), conflict


def _listed(names: Object, field: str) -> list[str]:
    value = names.get(field) or []
    return [value] if isinstance(value, str) else value
