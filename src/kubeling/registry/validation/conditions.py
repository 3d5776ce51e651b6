"""The rules for a list of conditions of the standard type, `meta/v1` Condition.

Upstream: ValidateConditions, in
staging/src/k8s.io/apimachinery/pkg/apis/meta/v1/validation/validation.go.
"""

import re

from kubeling.machinery import names
from kubeling.registry.validation.checks import Field, Seen

_REASON = "[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?"
_BAD_REASON = (
    "a condition reason must start with alphabetic character, optionally followed by a string of "
    "alphanumeric characters or '_,:', and must end with an alphanumeric character or '_' (e.g. "
    "'my_name',  or 'MY_NAME',  or 'MyName',  or 'ReasonA,ReasonB',  or 'ReasonA:ReasonB', regex "
    f"used for validation is '{_REASON}')"
)


def check_conditions(conditions: Field) -> None:
    seen: Seen = set()
    for condition in conditions:
        condition["type"].unique(seen).must_match(names.qualified_name)
        condition["status"].chosen_from("False", "True", "Unknown")
        condition["observedGeneration"].at_least(0, "must be greater than or equal to zero")
        condition["lastTransitionTime"].required()
        reason = condition["reason"].required().max_bytes(1024)
        if reason and not re.fullmatch(_REASON, reason.value):
            reason.invalid(_BAD_REASON)
        condition["message"].max_bytes(32 * 1024)
