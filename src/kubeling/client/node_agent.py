"""What the API server asks of a node directly, because no object holds it."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Protocol

from kubeling.model.objects import Object
from kubeling.model.usage import Statistics


@dataclass(frozen=True)
class LogOptions:
    container: str
    follow: bool = False
    previous: bool = False
    timestamps: bool = False
    since: float | None = None
    tail_lines: int | None = None
    limit_bytes: int | None = None


class NodeAgent(Protocol):
    async def logs(self, pod: Object, options: LogOptions) -> AsyncGenerator[bytes, None]:
        """Raises `ApiError` before the first byte if there is no such log."""

    async def statistics(self) -> Statistics:
        """Raises `ApiError` if the node cannot be asked."""
