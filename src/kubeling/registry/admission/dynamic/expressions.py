"""Evaluates the CEL expressions of one webhook or policy on one request.

They see `object`, `oldObject`, `request`, `params`, `namespaceObject`, `authorizer` and the
policy's own `variables`, which are computed when they are first read. Users write them and the API
server runs them, so each step has a cost. A policy's expressions share one budget, and
`matchConditions` have a smaller one apart.

Upstream: `CompositedCompiler`, in staging/src/k8s.io/apiserver/pkg/admission/plugin/cel, and
`matcher`, in staging/src/k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from kubeling import cel
from kubeling.cel.admission import environment_of
from kubeling.machinery.errors import aggregate
from kubeling.machinery.objects import Object, updated
from kubeling.machinery.resources import NAMESPACES
from kubeling.machinery.users import User
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.registry.auth.authorizer import decide
from kubeling.registry.rest.kind import Request
from kubeling.registry.rest.registry import Registry

_Compile = Callable[[str], cel.Program]

_BUDGET, _BUDGET_OF_CONDITIONS = 10_000_000, 2_500_000


class Evaluation:
    """`spec` is a policy's, or empty for a webhook. Every failure is a `cel.EvaluationError`."""

    def __init__(
        self, registry: Registry, request: Request, review: Object, spec: Object, params: Any = None
    ) -> None:
        self.environment = environment_of(spec)
        self._budget = cel.CostBudget(_BUDGET)
        self._positions = {v["name"]: i for i, v in enumerate(spec.get("variables", ()))}
        ask = partial(_allowed, registry)
        about = review["resource"] | {"subresource": request.subresource}
        about |= {"namespace": review.get("namespace", ""), "name": request.name}
        this_resource = cel.AuthorizerCheck(cel.RESOURCE_CHECK, ask, request.user, about)
        self._values = {
            "object": review["object"],
            "oldObject": review["oldObject"],
            "request": review,
            "params": params,
            "namespaceObject": registry.table(NAMESPACES).get(("", request.namespace)),
            "authorizer": cel.AuthorizerCheck(cel.AUTHORIZER, ask, request.user, {}),
            "authorizer.requestResource": this_resource,
            "variables": cel.Computed(self._positions, self._variable),
        }

    def value_of(self, source: str, compile_: _Compile) -> Any:
        """`compile_` is the method of `environment` for the field that holds the expression."""
        return self._value(source, compile_, self._values, self._budget)

    def meets(self, conditions: Sequence[Object]) -> bool:
        """Whether all `matchConditions` hold. One that is false settles it, even if others fail."""
        values = self._values | {"namespaceObject": None}
        budget = cel.CostBudget(_BUDGET_OF_CONDITIONS)
        failures = []
        for source in (condition["expression"] for condition in conditions):
            try:
                if not self._value(source, self.environment.condition, values, budget):
                    return False
            except cel.EvaluationError as error:
                failures.append(str(error))
        if failures:
            raise cel.EvaluationError(aggregate(failures))
        return True

    def _value(
        self, source: str, compile_: _Compile, values: Object, budget: cel.CostBudget
    ) -> Any:
        try:
            return compile_(source).evaluate(values, budget)
        except cel.BudgetExhausted:
            raise
        except cel.CompileError as error:
            raise cel.EvaluationError(f"compilation error: {error}") from None
        except cel.EvaluationError as error:
            raise cel.EvaluationError(f"expression '{source}' resulted in error: {error}") from None

    def _variable(self, name: str) -> Any:
        program = self.environment.variables[self._positions[name]]
        if not isinstance(program, cel.Program):
            raise cel.EvaluationError(f'composited variable "{name}" fails to compile: {program}')
        try:
            return program.evaluate(self._values, self._budget)
        except cel.BudgetExhausted:
            raise
        except cel.EvaluationError as error:
            why = f'composited variable "{name}" fails to evaluate: {error}'
            raise cel.EvaluationError(why) from None


def _allowed(registry: Registry, user: User, asked: Mapping[str, str]) -> tuple[bool, str]:
    # An expression may narrow its question by labels, but neither authorizer looks at those.
    fields = updated(dict(asked), label_selector=None)
    return decide(registry, AuthorizationAttributes(user, **fields))
