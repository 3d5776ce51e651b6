"""Runs postStart and preStop hooks, without making the pod's worker wait for them.

A hook may take minutes, and its pod may be deleted meanwhile. So it runs as a background task, and
the worker asks for its progress at each sync. A hook that only sleeps needs no task: it is a
deadline, which the virtual clock can jump to.

Upstream: `handlerRunner`, in pkg/kubelet/lifecycle/handlers.go.
"""

import math
from functools import partial
from typing import NamedTuple

from kubeling.kubelet.shared.container_specs import hook_of
from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.machinery.objects import Object
from kubeling.runtime.protocol import Check, RuntimeFailure
from kubeling.runtime.state import Container, PodRef


class Progress(NamedTuple):
    passed: bool | None
    """None while the hook runs."""
    recheck_at: float = math.inf
    """When to ask again, if the hook's end has not woken the pod by then."""


class Hook(NamedTuple):
    """One hook of one run of a container."""

    pod: Object
    spec: Object
    run: Container
    purpose: str
    """`POST_START` or `PRE_STOP`."""

    async def progress(
        self, deps: Dependencies, begun_at: float, ends_by: float = math.inf
    ) -> Progress:
        """Begins the hook unless it is under way. The caller must keep the outcome: it comes once.

        A hook that is absent, or still runs at `ends_by`, counts as passed.
        """
        handler, now = hook_of(self.spec, self.purpose), deps.now()
        if handler is None or now >= ends_by:
            return Progress(True)
        if "sleep" in handler:
            wakes_at = min(ends_by, begun_at + handler["sleep"].get("seconds", 0))
            return Progress(True) if now >= wakes_at else Progress(None, wakes_at)
        check = Check(self.pod, self.spec, self.run, self.purpose, handler, ends_by - now)
        task_name = self.purpose, self.run.id
        work = partial(_passes, deps, check)
        return Progress(await deps.tasks.outcome(PodRef.of(self.pod), task_name, work), ends_by)


async def _passes(deps: Dependencies, check: Check) -> bool:
    try:
        if "tcpSocket" in check.handler:
            raise RuntimeFailure("HookError", "a hook cannot be a tcpSocket")
        passed, output, _ = await deps.runtime.check(check)
    except RuntimeFailure as failure:
        passed, output = False, str(failure)
    if not passed:
        title = f"{check.purpose[0].upper()}{check.purpose[1:]}Hook"
        deps.warn(check.pod, check.container.name, f"Failed{title}", f"{title} failed: {output}")
    return passed
