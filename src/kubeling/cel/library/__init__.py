"""Every operator and function that an expression can call.

Each is declared in a line that gives its signature, its code and its cost. The checker, the
estimate and the evaluator all read that one declaration, so they cannot disagree about what exists.
Importing a module declares its functions, which is why all are imported here.

Read `declaring` first, then `operators`. The other modules each hold the functions of one subject.

Upstream: staging/src/k8s.io/apiserver/pkg/cel/library, and the standard and extension libraries of
cel-go.
Differs: a function's cost stands in its declaration, where upstream has one switch over all names.
"""

from kubeling.cel.library import (  # noqa: F401
    authorizer,
    collections,
    conversions,
    formats,
    interpolation,
    network,
    operators,
    quantities,
    strings,
    times,
)
