"""Slow work, such as a pull or a hook, that a pod's worker must not wait for.

A worker that waited for a ten-minute pull could not notice that its pod was deleted. Instead it
asks for the outcome at each sync. The first call starts a task, the task's end wakes the pod, and
the next call gets the result. A pod's tasks are cancelled when the pod ends.

Upstream: none; each pod has a goroutine that waits for such work, in pkg/kubelet/pod_workers.go.
"""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, TypeVar

from kubeling.runtime.state import PodRef

T = TypeVar("T")


class BackgroundTasks:
    """With `at_once`, as for simulated pods, work is awaited in place: a fork copies no task."""

    def __init__(self, wake: Callable[[PodRef], None], *, at_once: bool) -> None:
        self._wake = wake
        self._at_once = at_once
        self._tasks: dict[PodRef, dict[Hashable, asyncio.Task[Any]]] = {}

    async def outcome(
        self, pod: PodRef, name: Hashable, work: Callable[[], Coroutine[Any, Any, T]]
    ) -> T | None:
        """Begins the work unless it is under way, and gives None until it has ended.

        Its end wakes the pod. Its result is then given, or its error raised, once.
        """
        if self._at_once:
            return await work()
        tasks = self._tasks.setdefault(pod, {})
        if name not in tasks:
            tasks[name] = asyncio.create_task(work())
            tasks[name].add_done_callback(lambda task: self._on_end(pod, task))
        if not tasks[name].done():
            return None
        result: T = tasks.pop(name).result()
        return result

    def has(self, pod: PodRef, name: Hashable) -> bool:
        return name in self._tasks.get(pod, ())

    def cancel(self, pod: PodRef) -> None:
        for task in self._tasks.pop(pod, {}).values():
            task.cancel()

    async def close(self) -> None:
        tasks = [task for each in self._tasks.values() for task in each.values()]
        for pod in list(self._tasks):
            self.cancel(pod)
        await asyncio.gather(*tasks, return_exceptions=True)

    def _on_end(self, pod: PodRef, task: asyncio.Task[Any]) -> None:
        if not task.cancelled():
            task.exception()  # the pod may no longer ask, and then the error is of no interest
            self._wake(pod)
