"""What the kubelet knows of one pod that neither the API nor the runtime does.

This is what a worker remembers between syncs, and it may be lost. After a restart of the kubelet, a
failed pull is tried at once, and a hook that was under way runs again.

Upstream: `podSyncStatus`, in pkg/kubelet/pod_workers.go, and `ReasonCache`, in
pkg/kubelet/reason_cache.go.
"""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from kubeling.runtime.protocol import MountedVolume

SANDBOX, RESIZE = "", "/resize"
"""Keys of `WorkerState.backoffs` that no container can have as its name."""


class Backoff(NamedTuple):
    """Why something could not be done, and when to try again."""

    reason: str
    message: str
    retry_at: float
    failures: int = 1
    image: str = ""


class Termination(NamedTuple):
    """A run that is being stopped. A stop that has begun is never called off."""

    begun_at: float
    kill_at: float
    again: bool
    """Whether the container is then to start again, whatever its exit code."""
    signalled: bool = False
    """Whether it has had SIGTERM. Until then, its preStop hook is running."""


class PodFailure(NamedTuple):
    """Why a pod is to end as failed."""

    reason: str
    message: str
    grace: float | None = None
    """In place of the pod's own grace period."""
    disruption: bool = False
    """Whether the pod also gets the condition `DisruptionTarget`."""


class WorkerState(Struct):
    """Only the pod's own worker writes it. It is false while empty, as it is for most pods."""

    backoffs: dict[str, Backoff] = {}
    """By the container's name, or under `SANDBOX` or `RESIZE`."""
    stops: dict[str, Termination] = {}
    """By the ID of the run."""
    post_starts: dict[str, bool] = {}
    """Whether the hook passed, by the ID of the run."""
    kill_at: float | None = None
    """Set once the whole pod is ending, so that its containers share one grace period."""
    mounted: Mapping[str, MountedVolume] | None = {}
    """Set afresh for each sync. None while volumes are being mounted, when nothing may start."""
    mount_reminder_at: float = 0
    """When to say again that a volume cannot be mounted."""

    def __bool__(self) -> bool:
        return bool(self.backoffs or self.stops or self.post_starts or self.kill_at)
