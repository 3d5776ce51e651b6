"""What containers, pods and nodes use, as measured."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from kubeling.model.objects import Key


@dataclass(frozen=True, slots=True)
class Usage:
    nano_cores: int = 0
    """The recent rate of CPU use."""
    memory_bytes: int = 0
    """The working set: what could not be reclaimed under pressure."""
    cpu_nanoseconds: int = 0
    """All the CPU time since the start."""


def total_usage(usages: Iterable[Usage]) -> Usage:
    rows = [(usage.nano_cores, usage.memory_bytes, usage.cpu_nanoseconds) for usage in usages]
    return Usage(*map(sum, zip(*rows, strict=True)))


@dataclass(frozen=True)
class Statistics:
    """One node at one time."""

    time: float
    node: Usage
    pods: Mapping[Key, Mapping[str, Usage]]
    """The running containers, by name. A pod with none is left out."""
