"""CEL as Kubernetes has it. The package is slow to import, so import it where it is first needed.

cel-expr-python parses. Its checker and evaluator cannot take Kubernetes' schema types or opaque
values such as quantities, and count no cost, so those two steps are this package's own.
"""

from kubeling.model.cel.errors import (
    BudgetExhausted,
    CompileError,
    CostLimitExceeded,
    EvaluationError,
)
from kubeling.model.cel.library.authorizer import AUTHORIZER, RESOURCE_CHECK, Check
from kubeling.model.cel.library.quantities import QUANTITY, SEMVER, parse_semver
from kubeling.model.cel.program import Budget, Program, compile
from kubeling.model.cel.schemas import resource_type, schema_type, table_type
from kubeling.model.cel.types import (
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
from kubeling.model.cel.values import Computed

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
    "Budget",
    "BudgetExhausted",
    "Check",
    "CompileError",
    "Computed",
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
