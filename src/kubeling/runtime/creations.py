"""Has a simulated container create the objects of its script, at the moment when it starts.

No task stands behind a simulated container, and its start may lie in the future. So the manifest is
kept as data, which a fork copies, and the first `inspect` that finds the start due creates the
objects. Nobody can then see a Job complete before its Secret is there.

The trap is that a request for a log inspects the pod too, beside the pod's worker. Whoever comes
second waits for the outcome, and does not create the objects again.

Upstream: none; Kubernetes runs the programs.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import Object
from kubeling.runtime.protocol import misconfigured
from kubeling.runtime.state import Container

REFUSED = "cannot create the objects of its script"
_LONGEST_MESSAGE = 4096  # as for a termination message


class Creation(NamedTuple):
    """The objects that a run has yet to create."""

    pod: Object
    manifest: str


class Creator:
    """`pending` is by the ID of the run, and is the caller's so that a fork can copy it."""

    def __init__(self, pending: dict[str, Creation]) -> None:
        self.call_api: Callable[[Object, str, str], Awaitable[None]] | None = None
        """Takes a pod, a container's name and a manifest to the API. None on a joined node."""
        self._pending = pending
        self._locks: dict[str, asyncio.Lock] = {}

    def expect(self, run: Container, creation: Creation) -> None:
        if self.call_api is None:
            raise misconfigured("kubeling.io/creates does not work on a node that has joined")
        self._pending[run.id] = creation

    def forget(self, run: Container) -> None:
        self._pending.pop(run.id, None)

    async def create_if_due(self, run: Container, now: float, fail: Callable[[str], None]) -> None:
        """Calls `fail` with the reason if the API refuses an object."""
        if run.id not in self._pending or not run.is_alive or now < run.started_at:
            return
        assert self.call_api
        async with self._locks.setdefault(run.id, asyncio.Lock()):
            if creation := self._pending.get(run.id):
                try:
                    await self.call_api(creation.pod, run.name, creation.manifest)
                except ApiError as error:
                    fail(f"{REFUSED}: {error}"[:_LONGEST_MESSAGE])
                self.forget(run)
        self._locks.pop(run.id, None)
