"""What a kubelet asks of a runtime. Times are seconds on the cluster's clock."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from kubeling.model.objects import Object
from kubeling.model.usage import Statistics
from kubeling.runtime.state import Container, PodRef, PodState, Sandbox


class RuntimeFailure(Exception):
    """`reason` is the word for it in the container's status, such as `ErrImagePull`."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Mount(NamedTuple):
    source: str
    target: str
    read_only: bool = False


class File(NamedTuple):
    content: bytes
    mode: int


Files = dict[str, File]
"""By their paths within a volume."""


@dataclass(frozen=True)
class Launch:
    """One start of one container, with all that the kubelet had to look up for it."""

    pod: Object
    spec: Object
    sandbox: Sandbox
    attempt: int
    back_off: float
    environment: dict[str, str]
    command: list[str]
    arguments: list[str]
    mounts: list[Object]
    """The container's `volumeMounts`, with each `subPathExpr` made a `subPath`."""


class LogLine(NamedTuple):
    time: float
    text: bytes
    """Ends in a newline unless the line goes on in the next."""


LogReader = Callable[[], list[LogLine]]
"""Gives the next lines, or none if it has caught up."""


class Runtime(Protocol):
    name: str
    """The scheme of its containers' IDs."""
    takes_time: bool
    """Whether a pod is worth reporting as being created, before it is reported as running."""
    has_files: bool
    """Whether its volumes have any content."""

    async def start(self, pods: Iterable[Object], changed: Callable[[PodRef], None]) -> None:
        """Takes the pods that should be here. From now on, reports those that change unasked."""

    async def inspect(self, pod: PodRef) -> PodState: ...

    async def prepare_volume(self, pod: Object, volume: Object, files: Files | None) -> None:
        """Called again whenever the files may have changed."""

    async def run_sandbox(self, pod: Object, node: Object, attempt: int) -> None: ...

    async def stop_sandbox(self, pod: PodRef, sandbox: Sandbox) -> None:
        """Gives up its address, but keeps its containers' logs."""

    async def remove_pod(self, pod: PodRef) -> None: ...

    async def has_image(self, image: str) -> bool: ...

    async def pull_image(self, image: str) -> None: ...

    async def start_container(self, launch: Launch) -> None: ...

    async def stop_container(self, pod: PodRef, container: Container, kill_at: float) -> None:
        """Does not wait for the end. Asking again can only bring the kill forward."""

    async def remove_container(self, pod: PodRef, container: Container) -> None: ...

    def open_log(self, pod: Object, container: Container) -> LogReader: ...

    async def measure(self, pods: Sequence[Object]) -> Statistics:
        """Takes all the pods of one node."""

    async def stream_url(self, method: str, **fields: object) -> str:
        """Where to connect, once, for CRI's `Exec`, `Attach` or `PortForward` with these fields."""
