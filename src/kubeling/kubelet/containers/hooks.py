"""Runs postStart and preStop hooks. One that sleeps is only a deadline."""

import math
from functools import partial
from typing import NamedTuple

from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.kubelet.sync.plan import hook_of
from kubeling.machinery.objects import Object
from kubeling.runtime.protocol import Check, RuntimeFailure
from kubeling.runtime.state import Container, PodRef


class Progress(NamedTuple):
    passed: bool | None
    """None while the hook runs."""
    recheck_at: float = math.inf


class Hook(NamedTuple):
    pod: Object
    spec: Object
    run: Container
    purpose: str

    async def progress(
        self, kit: Dependencies, begun_at: float, ends_by: float = math.inf
    ) -> Progress:
        """Begins the hook unless it is under way. Its outcome is given only once."""
        handler, now = hook_of(self.spec, self.purpose), kit.now()
        if handler is None or now >= ends_by:
            return Progress(True)
        if "sleep" in handler:
            wakes_at = min(ends_by, begun_at + handler["sleep"].get("seconds", 0))
            return Progress(True) if now >= wakes_at else Progress(None, wakes_at)
        check = Check(self.pod, self.spec, self.run, self.purpose, handler, ends_by - now)
        name, work = (self.purpose, self.run.id), partial(_passes, kit, check)
        return Progress(await kit.errands.outcome(PodRef.of(self.pod), name, work), ends_by)


async def _passes(kit: Dependencies, check: Check) -> bool:
    try:
        if "tcpSocket" in check.handler:
            raise RuntimeFailure("HookError", "a hook cannot be a tcpSocket")
        passed, output, _ = await kit.runtime.check(check)
    except RuntimeFailure as failure:
        passed, output = False, str(failure)
    if not passed:
        title = f"{check.purpose[0].upper()}{check.purpose[1:]}Hook"
        kit.warn(check.pod, check.container.name, f"Failed{title}", f"{title} failed: {output}")
    return passed
