"""The CEL expressions that select devices. Importing this imports CEL, which is slow.

The API server compiles a selector to validate it, and the scheduler runs it on each device. The
bounds on sizes let the first estimate what an expression may cost.

Upstream: staging/src/k8s.io/dynamic-resource-allocation/cel.
"""

from functools import lru_cache

from kubeling import cel

_MOST_ENTRIES = 32


def _by_domain(value: cel.Type) -> cel.Type:
    by_name = cel.map_of(value, size=_MOST_ENTRIES, key=cel.STRING.bounded(_MOST_ENTRIES))
    return cel.map_of(by_name, size=_MOST_ENTRIES, key=cel.STRING.bounded(63))


_DEVICE = cel.object_of(
    "kubernetes.DRADevice",
    {
        "driver": cel.STRING.bounded(63),
        "attributes": _by_domain(cel.DYN.bounded(64)),
        "capacity": _by_domain(cel.QUANTITY),
    },
)


@lru_cache(maxsize=256)
def compile_selector(expression: str) -> cel.Program:
    """Raises CompileError."""
    return cel.Program(expression, {"device": _DEVICE}, for_devices=True)
