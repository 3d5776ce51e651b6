"""The tree of an expression, which `parsing` makes and the later steps walk.

Operators are calls, under CEL's names for them, such as `_+_`. A chain of `&&` or of `||` is one
call with many arguments, so that a long rule is not a deep one.

Upstream: the package `common/ast`, in the library cel-go.
"""

from dataclasses import dataclass, field
from typing import Any

from kubeling.cel.library.declaring import Overload
from kubeling.cel.types import DYN, Type


@dataclass(slots=True)
class Node:
    form: str
    """`literal`, `name`, `select`, `call`, `list`, `map`, `message`, or what a macro becomes:
    `has`, `let`, or a loop of `macros`."""
    offset: int
    name: str = ""
    parts: list["Node"] = field(default_factory=list)
    """A method's receiver comes first, and a map has keys and values in turn. A loop has its range,
    perhaps a filter, and its body."""
    value: Any = None
    method: bool = False
    variables: tuple[str, ...] = ()
    optional: frozenset[int] = frozenset()
    """The items or entries that are left out when they hold nothing."""
    type: Type = DYN
    overloads: list[Overload] = field(default_factory=list)
    """The checker sets this and the type."""
