"""What a kubelet asks of a runtime, and the values that pass between them.

A pod's life is `run_sandbox`, `start_container` for each container, then `stop_container`,
`stop_sandbox`, `retire_pod` and `remove_pod`. `inspect` says how far it has come. Times are seconds
on the cluster's clock.

Upstream: `RuntimeService` and `ImageManagerService`, in
staging/src/k8s.io/cri-api/pkg/apis/services.go.
Differs: a stop does not wait for the exit. A runtime that can foresee a change says when it will
come, so that the virtual clock can jump there.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from msgspec import Struct

from kubeling.machinery.objects import Object
from kubeling.rules.usage import Statistics
from kubeling.runtime.host_resources import HostResources
from kubeling.runtime.state import Container, PodRef, PodState, Sandbox


class RuntimeFailure(Exception):
    """Something could not be done for a pod. `reason` is for its status, as `ErrImagePull` is."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def misconfigured(message: str) -> RuntimeFailure:
    return RuntimeFailure("CreateContainerConfigError", message)


def mount_failure(message: str) -> RuntimeFailure:
    return RuntimeFailure("FailedMount", message)


class Mount(NamedTuple):
    """A path of the machine, and where a container sees it."""

    source: str
    target: str
    read_only: bool = False
    propagation: str = "None"
    recursive: bool = False
    """Whether the mounts below it are read-only too."""


class MountedVolume(NamedTuple):
    """Where the kubelet has put a volume: a directory, or a block device."""

    path: str
    read_only: bool = False
    if_missing: str = ""
    """If set, no container starts once the path has gone, and this tells the user why."""


class File(NamedTuple):
    content: bytes
    mode: int
    owner: int | None = None


Files = dict[str, File]
"""By their paths within a volume."""


class Resolver(NamedTuple):
    """What goes into `/etc/resolv.conf`."""

    servers: Sequence[str] = ()
    searches: Sequence[str] = ()
    options: Sequence[str] = ()


class SandboxConfig(Struct, frozen=True):
    """One start of a pod's sandbox, with all that the kubelet had to look up for it."""

    pod: Object
    node: Object
    attempt: int
    host_name: str = ""
    resolver: Resolver | None = None
    sysctls: Mapping[str, str] | None = None
    handler: str = ""
    """The `handler` of the pod's RuntimeClass. Empty for the default."""


class PullCredential(NamedTuple):
    username: str = ""
    password: str = ""
    identity_token: str = ""
    registry_token: str = ""


class Launch(Struct, frozen=True):
    """One start of one container, with all that the kubelet had to look up for it."""

    pod: Object
    spec: Object
    sandbox: Sandbox
    attempt: int
    restart_delay: float
    environment: dict[str, str]
    command: list[str]
    arguments: list[str]
    mounts: list[Object]
    """The container's `volumeMounts`, with each `subPathExpr` made a `subPath`."""
    host_name: str = ""
    hosts: str = ""
    """The text of `/etc/hosts`."""
    seccomp_default: bool = False
    """Whether it gets the runtime's seccomp profile if it names none."""
    target: Container | None = None
    """The container whose processes an ephemeral container is to see."""
    mounted: Mapping[str, MountedVolume] = {}
    """The volumes that the kubelet has mounted, by name."""


class Check(NamedTuple):
    """One run of a probe or a hook."""

    pod: Object
    spec: Object
    container: Container
    purpose: str
    """The field that it comes from, such as `livenessProbe` or `preStop`."""
    handler: Object
    timeout: float


class CheckResult(NamedTuple):
    passed: bool
    output: str = ""
    holds_until: float = 0
    """The same answer will come until this time, unless the pod's annotations change.

    Only a simulation can foresee that.
    """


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
    """False if all happens at once, so that no state between two steps is worth reporting."""
    host_resources: HostResources | None
    """The machine whose memory and disks its containers use up, if there is one."""

    async def start(self, pods: Iterable[Object], changed: Callable[[PodRef], None]) -> None:
        """Is given the pods that should be here, and calls `changed` when one changes by itself.

        A simulation is called again with the pods of each node that it adopts later.
        """

    def has_files(self, pod: Object) -> bool:
        """Whether the pod runs programs, which need files in their volumes and an environment."""

    def simulates(self, image: str) -> bool:
        """Whether a container of the image runs no program. Others in its pod may."""

    async def inspect(self, pod: PodRef) -> PodState: ...

    async def prepare_volume(self, pod: Object, volume: Object, files: Files | None) -> None:
        """Makes a volume that the kubelet does not mount. Called again if `files` may differ."""

    async def run_sandbox(self, config: SandboxConfig) -> None: ...

    async def stop_sandbox(self, pod: PodRef, sandbox: Sandbox) -> None:
        """Gives up the pod's address, but keeps its containers' logs."""

    async def retire_pod(self, pod: PodRef) -> None:
        """Frees all that a finished pod holds, such as its volumes, except its logs."""

    async def remove_pod(self, pod: PodRef) -> None:
        """Removes all that is left of the pod."""

    async def has_image(self, pod: Object, spec: Object) -> bool: ...

    async def pull_image(self, pod: Object, spec: Object, credential: PullCredential | None) -> int:
        """Returns the image's size in bytes."""

    async def start_container(self, launch: Launch) -> None: ...

    async def stop_container(self, pod: PodRef, container: Container, kill_at: float) -> None:
        """Sends SIGTERM, and SIGKILL at `kill_at`, but does not wait for the exit.

        Asking again can only bring the kill forward.
        """

    async def remove_container(self, pod: PodRef, container: Container) -> None: ...

    async def resize(self, pod: Object, sizes: Mapping[Container, Object]) -> None:
        """Gives running containers these `resources`. The pod's spec already has them."""

    async def check(self, check: Check) -> CheckResult:
        """Runs a probe or a hook. Raises RuntimeFailure if it could not be run at all."""

    def implied_probe(self, pod: Object, container: str) -> Object | None:
        """A readiness probe for a simulated container that has none, but is scripted as unready."""

    def open_log(self, pod: Object, container: Container, last: int | None = None) -> LogReader:
        """If only the `last` lines are wanted, it may leave out some of those before them."""

    async def measure(self, pods: Sequence[Object]) -> Statistics:
        """The CPU and memory that one node uses, given all of its pods."""

    async def stream_url(self, method: str, **fields: object) -> str:
        """Where to connect, once, for CRI's `Exec`, `Attach` or `PortForward` with these fields."""
