"""Expands `$(NAME)` references, and bounds what a pod's spec may grow into.

A spec is small, but it refers to things: `E1=$(E0)$(E0)`, 36 times over, is a kilobyte that stands
for more memory than any machine has. So is a list that names one large ConfigMap again and again.
Whatever the kubelet builds from references is therefore charged to an `ExpansionBudget` as it
grows.

Upstream: `Expand`, in third_party/forked/golang/expansion/expand.go.
Differs: Kubernetes sets no bound.
"""

import re
from collections.abc import Mapping

from kubeling.runtime.protocol import misconfigured

MIB = 2**20

_REFERENCE = re.compile(r"\$(?:\$|\(([^)]*)\))")
_MOST_FOR_A_PROGRAM = 6 * MIB
"""Linux starts no program whose arguments and environment are larger, whatever its stack limit."""


class ExpansionBudget:
    """Counts bytes up to `most`. `what` names them in the error, for the pod's status."""

    def __init__(self, what: str, most: int) -> None:
        self._what = what
        self._most = most
        self._spent = 0

    def spend(self, size: int) -> None:
        """Raises RuntimeFailure once the sum is past the limit."""
        self._spent += size
        if self._spent > self._most:
            limit = f"{self._most // MIB} MiB"
            raise misconfigured(f"{self._what} expand to more than {limit}; refer to less")


def program_budget() -> ExpansionBudget:
    """The budget for one start of a container, or for one run of a probe's command."""
    return ExpansionBudget("the environment and the arguments", _MOST_FOR_A_PROGRAM)


def expand(text: str, environment: Mapping[str, str], budget: ExpansionBudget) -> str:
    """A reference to an unknown name stays as it is, and `$$` is a dollar sign."""

    def value_of(reference: re.Match[str]) -> str:
        value = "$" if reference[1] is None else environment.get(reference[1], reference[0])
        budget.spend(len(value))
        return value

    closed, rest = _split_after_references(text)
    return _REFERENCE.sub(value_of, closed) + rest.replace("$$", "$")


def names_in(text: str) -> set[str]:
    """The names of the variables that the text refers to."""
    closed, _ = _split_after_references(text)
    return {found[1] for found in _REFERENCE.finditer(closed) if found[1] is not None}


def _split_after_references(text: str) -> tuple[str, str]:
    """Cuts at the last `)`. Beyond it, the search for each `$(`'s end would be quadratic."""
    end = text.rfind(")") + 1
    return text[:end], text[end:]
