"""The little that may change in a pod's spec through the pod itself.

Images may change, a deadline may be shortened, tolerations added and scheduling gates removed.
While a pod has a scheduling gate, the nodes that it may run on can also be made fewer. Any other
change is refused with a diff.

Upstream: ValidatePodUpdate, in pkg/apis/core/validation/validation.go.
"""

from kubeling.machinery.differences import with_diff
from kubeling.machinery.objects import EMPTY, Object, canonical, dig, updated
from kubeling.registry.kinds.pod.affinity import REQUIRED
from kubeling.registry.validation.checks import Field

_ONLY_THESE_MAY_CHANGE = (
    "pod updates may not change fields other than `spec.containers[*].image`,"
    "`spec.initContainers[*].image`,`spec.activeDeadlineSeconds`,`spec.tolerations` (only "
    "additions to existing tolerations),`spec.terminationGracePeriodSeconds` (allow it to be set "
    "to 1 if it was previously negative)"
)
_ADDITIONS_ONLY = "allowed (no mutations or deletions)"


def check_spec_update(spec: Field) -> None:
    for containers in (spec["containers"], spec["initContainers"]):
        if len(containers.value or ()) != len(containers.old or ()):
            containers.forbidden("pod updates may not add or remove containers")
            return
    deadline = spec["activeDeadlineSeconds"]
    if deadline and not 0 <= deadline.value < 2**31:
        deadline.between(0, 2**31 - 1)
        return
    if deadline and deadline.value > (deadline.old or deadline.value):
        deadline.invalid("must be less than or equal to previous value")
        return
    if deadline.old and not deadline:
        deadline.invalid("must not update from a positive integer to nil value")
    _check_tolerations_kept(spec["tolerations"])
    _check_no_new_gates(spec["schedulingGates"])
    if "schedulingGates" in spec.old:
        _check_only_narrowed(spec)
    before, after = (_fixed_part(side, spec.old) for side in (spec.old, spec.value))
    if before != after:
        spec.forbidden(with_diff(_ONLY_THESE_MAY_CHANGE, before, after))


def _check_tolerations_kept(tolerations: Field) -> None:
    before, after = (
        {canonical(updated(toleration, tolerationSeconds=None)) for toleration in side or ()}
        for side in (tolerations.old, tolerations.value)
    )
    if before - after:
        tolerations.forbidden(
            "existing toleration can not be modified except its tolerationSeconds"
        )


def _check_no_new_gates(gates: Field) -> None:
    known = {gate["name"] for gate in gates.old or ()}
    for name in (gate["name"] for gate in gates):
        if name.value not in known:
            name.forbidden(
                f"only deletion is allowed, but found new scheduling gate '{name.value}'"
            )


def _check_only_narrowed(spec: Field) -> None:
    """While a pod is gated, the nodes that it may run on can be made fewer."""
    selector = spec["nodeSelector"]
    if not (selector.old or EMPTY).items() <= (selector.value or EMPTY).items():
        selector.invalid(f"only additions to spec.nodeSelector are {_ADDITIONS_ONLY}")
    terms = spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
    if not terms.old:
        return
    if len(terms.old) != len(terms.value or ()):
        terms.invalid("no additions/deletions to non-empty NodeSelectorTerms list are allowed")
        return
    for term in terms:
        if any(term.value.get(part, [])[: len(kept)] != kept for part, kept in term.old.items()):
            term.invalid(f"only additions are {_ADDITIONS_ONLY}")


def _fixed_part(spec: Object, old: Object) -> Object:
    free: Object = dict.fromkeys(("activeDeadlineSeconds", "tolerations", "schedulingGates"))
    for field in ("containers", "initContainers"):
        free[field] = [updated(container, image=None) for container in spec.get(field) or ()]
    if "schedulingGates" in old:
        affinity = updated(dig(spec, "affinity", default=EMPTY), nodeAffinity=None)
        free |= {"nodeSelector": None, "affinity": affinity}
    return updated(spec, free)
