"""The status of a definition: which of its names it is granted, and what follows from that.

Two definitions in one group cannot share a plural, a short name or a kind. The one that has a name
keeps it, and the other gets `NamesAccepted: False`. A definition that is Established stays so even
if a later edit brings a conflict, and is served under the names that it had. These are pure
functions, which the controller in `crd` calls.

Upstream: NamingConditionController, in
staging/src/k8s.io/apiextensions-apiserver/pkg/controller/status.
Differs: a definition is granted its names and Established in one write, where Kubernetes takes two.
"""

from collections.abc import Sequence

from kubeling.machinery.conditions import condition_holds, conditions_of, set_condition
from kubeling.machinery.errors import aggregate
from kubeling.machinery.objects import (
    Object,
    annotations_of,
    finalizers_of,
    name_of,
    updated,
    with_metadata,
    with_status,
)
from kubeling.registry.crd.definition.accessors import CLEANUP_FINALIZER, has_broken_bundle
from kubeling.registry.crd.definition.approval import approval_condition
from kubeling.rules.pretence import SWITCH, Pretence

_Verdict = tuple[bool, str, str]
"""Whether a condition holds, with its reason and its message."""

_RESOURCE_NAMES, _KIND_NAMES = ("plural", "singular", "shortNames"), ("kind", "listKind")


def with_naming_status(
    definition: Object, group: Sequence[Object], now: str, pretence: Pretence
) -> Object:
    """The definition with its accepted names and conditions, given all that are in its group."""
    others = (each for each in group if name_of(each) != name_of(definition))
    rivals = [each["status"]["acceptedNames"] for each in others]
    accepted, conflict = _granted(definition, rivals)
    verdicts = {"NamesAccepted": conflict or (True, "NoConflicts", "no conflicts found")}
    if not condition_holds(definition, "Established"):
        verdicts["Established"] = _establishment(definition, pretence, names_accepted=not conflict)
    if approval := approval_condition(definition["spec"]["group"], annotations_of(definition)):
        verdicts["KubernetesAPIApprovalPolicyConformant"] = approval
    for type_, verdict in verdicts.items():
        definition = _with_condition(definition, type_, verdict, now)
    return with_status(definition, acceptedNames=accepted)


def _establishment(definition: Object, pretence: Pretence, *, names_accepted: bool) -> _Verdict:
    if not names_accepted:
        return False, "NotAccepted", "not all names are accepted"
    if has_broken_bundle(definition):
        invalid = "The conversion webhook CABundle is invalid"
        client_config = definition["spec"]["conversion"]["webhook"]["clientConfig"]
        if "service" not in client_config or not pretence.is_offered:
            return False, "InvalidCABundle", invalid
        # Helm waits for Established before it makes any pod, so there is none to look at yet.
        if not pretence.is_wanted:
            advice = f"if a simulated program was to inject it, use {SWITCH}"
            return False, "InvalidCABundle", f"{invalid} ({advice})"
        subject = f"CustomResourceDefinition {name_of(definition)}"
        pretence.record(f"{subject}: established without a valid caBundle")
    return True, "InitialNamesAccepted", "the initial names have been accepted"


def with_cleanup_status(definition: Object, emptied: bool, now: str) -> Object:
    """A terminating definition with its condition, and without its finalizer once `emptied`."""
    if not emptied:
        verdict = True, "InstanceDeletionInProgress", "CustomResource deletion is in progress"
        return _with_condition(definition, "Terminating", verdict, now)
    verdict = False, "InstanceDeletionCompleted", "removed all instances"
    others = [name for name in finalizers_of(definition) if name != CLEANUP_FINALIZER]
    definition = _with_condition(definition, "Terminating", verdict, now)
    return with_metadata(definition, finalizers=others or None)


def _with_condition(definition: Object, type_: str, verdict: _Verdict, now: str) -> Object:
    holds, reason, message = verdict
    condition = {"type": type_, "status": str(holds), "reason": reason, "message": message}
    conditions = set_condition(conditions_of(definition), condition, now)
    return with_status(definition, conditions=conditions)


def _granted(definition: Object, rivals: list[Object]) -> tuple[Object, _Verdict | None]:
    """Each name that is free replaces the one that it had. Also returns the last conflict."""
    wanted, accepted = definition["spec"]["names"], definition["status"]["acceptedNames"]
    conflict = None
    for fields in (_RESOURCE_NAMES, _KIND_NAMES):
        taken = {name for rival in rivals for field in fields for name in _listed(rival, field)}
        for field in fields:
            new = [name for name in _listed(wanted, field) if name not in _listed(accepted, field)]
            if clashes := [f'"{name}" is already in use' for name in new if name in taken]:
                message = aggregate(clashes)
                conflict = False, f"{field[0].upper()}{field[1:]}Conflict", message
            else:
                accepted = updated(accepted, {field: wanted.get(field)})
    return updated(accepted, categories=wanted.get("categories")), conflict


def _listed(names: Object, field: str) -> list[str]:
    value = names.get(field) or []
    return [value] if isinstance(value, str) else value
