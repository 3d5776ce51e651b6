"""What the kubelet knows of one pod that neither the API nor the runtime does."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from kubeling.runtime.protocol import MountedVolume

SANDBOX, RESIZE = "", "/resize"
"""These stand beside the names of containers where setbacks are listed."""


class Backoff(NamedTuple):
    """Why something could not be done, and when to try again."""

    reason: str
    message: str
    retry_at: float
    failures: int = 1
    image: str = ""


class Termination(NamedTuple):
    """A run that has been told to end. There is no way back."""

    begun_at: float
    kill_at: float
    again: bool
    """Whether the container is then to start again, whatever its exit code."""
    signalled: bool = False
    """Until then, its preStop hook is running."""


class PodFailure(NamedTuple):
    """Why a pod is to end as failed."""

    reason: str
    message: str
    grace: float | None = None
    """In place of the pod's own."""
    disruption: bool = False


class WorkerState(Struct):
    """Only the pod's own worker reads or writes them. Most pods have none most of the time."""

    backoffs: dict[str, Backoff] = {}
    stops: dict[str, Termination] = {}
    """By the ID of the run."""
    post_starts: dict[str, bool] = {}
    """Whether the hook passed, by the ID of the run."""
    kill_at: float | None = None
    """Set once the whole pod is ending, so that its containers share one grace period."""
    mounted: Mapping[str, MountedVolume] | None = {}
    """Set afresh for each turn. Nothing starts while it is None: volumes are being mounted."""

    def __bool__(self) -> bool:
        return bool(self.backoffs or self.stops or self.post_starts or self.kill_at)
