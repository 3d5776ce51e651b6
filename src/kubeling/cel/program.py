"""Compiles an expression, and runs it within a budget.

    Program("self.size() < 5", {"self": STRING}).evaluate({"self": "web"})  # True

There are two limits. One evaluation may cost `CALL_LIMIT`, and all those of one request share a
`CostBudget`.

Upstream: `Program`, in the library cel-go.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kubeling.cel.checking import check
from kubeling.cel.errors import BudgetExhausted, CostLimitExceeded, EvaluationError, too_deep
from kubeling.cel.estimating import estimate
from kubeling.cel.evaluating import Frame, Overspent, Step, build
from kubeling.cel.library.declaring import UNBOUNDED
from kubeling.cel.parsing import parse
from kubeling.cel.types import Type
from kubeling.cel.values import adapt

CALL_LIMIT = 1_000_000


@dataclass
class CostBudget:
    """What several evaluations may still spend between them."""

    left: int


class Program:
    """An expression that has been parsed and type-checked. `type` is that of its result."""

    def __init__(
        self, source: str, variables: Mapping[str, Type], *, for_devices: bool = False
    ) -> None:
        """Raises CompileError. Device selectors have a slightly richer dialect."""
        self._root = parse(source, bindings=for_devices)
        self._variables, self._for_devices = variables, for_devices
        try:
            self._mentioned = check(source, self._root, variables)
        except RecursionError:  # the deepest tree fits on the stack, unless the caller is deep too
            raise too_deep() from None
        self.type = self._root.type

    def mentions(self, variable: str) -> bool:
        return variable in self._mentioned

    def selects(self, variable: str, field: str) -> bool:
        """Whether it has `variable.field`, or `variable.?field`, anywhere."""
        pending = [self._root]
        while pending:
            node = pending.pop()
            pending += node.parts
            if node.parts and (node.parts[0].form, node.parts[0].name) == ("name", variable):
                if node.form in ("select", "has") and node.name == field:
                    return True
                if node.name == "_?._" and node.parts[1].value == field:
                    return True
        return False

    @cached_property
    def cost(self) -> int:
        """The most that one evaluation can cost."""
        try:
            return estimate(self._root, self._variables, entries_as_fields=self._for_devices)
        except RecursionError:
            return UNBOUNDED

    @cached_property
    def _run(self) -> Step:
        return build(self._root)

    def evaluate(self, values: Mapping[str, Any], budget: CostBudget | None = None) -> Any:
        """Runs the expression on JSON values. Raises EvaluationError.

        For an optional variable, None means that it holds nothing.
        """
        given = {n: adapt(self._variables[n], values[n]) for n in self._mentioned if n in values}
        budget = budget or CostBudget(CALL_LIMIT)
        allowance = min(CALL_LIMIT, budget.left)
        frame = Frame(given, allowance)
        try:
            result = self._run(frame)
            frame.spend(0)  # reading a variable or a field is charged, but not checked
        except Overspent:
            raise CostLimitExceeded if allowance == CALL_LIMIT else BudgetExhausted from None
        except RecursionError:
            raise EvaluationError("a value is nested too deeply") from None
        finally:
            budget.left -= allowance - frame.left
        return result
