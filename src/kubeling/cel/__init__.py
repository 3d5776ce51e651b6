"""The Common Expression Language, as Kubernetes has it.

Users write rules such as `self.minReplicas <= self.maxReplicas` in CRDs, admission policies and
device selectors, and the control plane runs them. It can afford to, because CEL has no unbounded
loop and every step has a cost. An expression is type-checked when it is written, can be refused
then if its worst case costs too much, and is stopped if a run exceeds its budget.

Most clusters have no expression, so import this package where it is first needed.

Read `program`, which runs the steps: `parsing`, `checking`, `estimating` and `evaluating`. The
first makes the tree of `syntax`, with `tokens` and `macros`. The others work on `types` and
`values`, and call the functions in `library`. `schemas` and `admission` say what variables an
expression sees.

Upstream: staging/src/k8s.io/apiserver/pkg/cel, on top of the library cel-go.
Differs: an expression is run as Python closures, and types and results are also bounded in size.
Protobuf's messages, such as `google.protobuf.Duration{seconds: 1}`, cannot be made.
"""

from kubeling.cel.errors import BudgetExhausted, CompileError, CostLimitExceeded, EvaluationError
from kubeling.cel.library.authorizer import AUTHORIZER, RESOURCE_CHECK, AuthorizerCheck
from kubeling.cel.library.quantities import QUANTITY, SEMVER, parse_semver
from kubeling.cel.program import CostBudget, Program
from kubeling.cel.schemas import resource_type, schema_type, table_type
from kubeling.cel.types import BOOL, DYN, INT, STRING, Type, list_of, map_of, object_of, optional_of
from kubeling.cel.values import Computed

__all__ = [
    "AUTHORIZER",
    "BOOL",
    "DYN",
    "INT",
    "QUANTITY",
    "RESOURCE_CHECK",
    "SEMVER",
    "STRING",
    "AuthorizerCheck",
    "BudgetExhausted",
    "CompileError",
    "Computed",
    "CostBudget",
    "CostLimitExceeded",
    "EvaluationError",
    "Program",
    "Type",
    "list_of",
    "map_of",
    "object_of",
    "optional_of",
    "parse_semver",
    "resource_type",
    "schema_type",
    "table_type",
]
