"""CEL as Kubernetes has it. The package is slow to import, so import it where it is first needed.

cel-expr-python parses. Its checker and evaluator cannot take Kubernetes' schema types or opaque
values such as quantities, and count no cost, so those two steps are this package's own.
"""

from kubeling.cel.errors import BudgetExhausted, CompileError, CostLimitExceeded, EvaluationError
from kubeling.cel.library.authorizer import AUTHORIZER, RESOURCE_CHECK, AuthorizerCheck
from kubeling.cel.library.quantities import QUANTITY, SEMVER, parse_semver
from kubeling.cel.program import CostBudget, Program, compile
from kubeling.cel.schemas import resource_type, schema_type, table_type
from kubeling.cel.types import (
    BOOL,
    DYN,
    INT,
    NULL,
    STRING,
    Type,
    list_of,
    map_of,
    object_of,
    optional_of,
)
from kubeling.cel.values import Computed

__all__ = [
    "AUTHORIZER",
    "BOOL",
    "DYN",
    "INT",
    "NULL",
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
    "compile",
    "list_of",
    "map_of",
    "object_of",
    "optional_of",
    "parse_semver",
    "resource_type",
    "schema_type",
    "table_type",
]
