"""What the kubelet decides for a pod, as data."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct, field

from kubeling.kubelet.sync.worker_state import PodFailure
from kubeling.machinery.objects import Object, dig
from kubeling.runtime.state import Container, Sandbox

POST_START, PRE_STOP = "postStart", "preStop"


def hook_of(spec: Object, purpose: str) -> Object | None:
    hook: Object | None = dig(spec, "lifecycle", purpose)
    return hook


class RunSandbox(NamedTuple):
    attempt: int


class StopSandbox(NamedTuple):
    sandbox: Sandbox


class Start(NamedTuple):
    spec: Object
    attempt: int
    back_off: float


class Stop(NamedTuple):
    """Planned again and again until the container has ended."""

    container: Container
    kill_at: float
    why: str = ""
    again: bool = False


class Resize(NamedTuple):
    sizes: Mapping[Container, Object]


class Remove(NamedTuple):
    container: Container


Action = RunSandbox | StopSandbox | Start | Stop | Resize | Remove


class PodPlan(Struct):
    actions: list[Action] = field(default_factory=list)
    resting: dict[str, float] = field(default_factory=dict)
    """The containers in a crash loop, and the back-off of each."""
    deadlines: list[float] = field(default_factory=list)
    kill_at: float | None = None
    """Set if the pod is ending: nothing will be started again."""
    sentence: PodFailure | None = None

    @property
    def is_over(self) -> bool:
        return self.kill_at is not None and not self.actions
