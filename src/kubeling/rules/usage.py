"""What containers, pods and nodes use, as measured.

A runtime measures it, the kubelet serves it, and `kubectl top` and the autoscaler read it. The
scheduler never does: it goes by requests.
"""

from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import astuple

from kubeling.machinery.objects import Key


class Usage(Struct, frozen=True):
    nano_cores: int = 0
    """The recent rate of CPU use."""
    memory_bytes: int = 0
    """The working set: what could not be reclaimed under pressure."""
    cpu_nanoseconds: int = 0
    """All the CPU time since the start."""
    idle_cache_bytes: int = 0
    """Memory that is in use beside the working set."""
    resident_bytes: int = 0


def total_usage(usages: Iterable[Usage]) -> Usage:
    rows = map(astuple, usages)
    return Usage(*map(sum, zip(*rows, strict=True)))


class Statistics(Struct, frozen=True):
    """The usage of one node and its pods at one time."""

    time: float
    node: Usage
    pods: Mapping[Key, Mapping[str, Usage]]
    """The running containers, by name. A pod with none is left out."""
