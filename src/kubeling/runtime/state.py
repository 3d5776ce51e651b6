"""What a runtime knows of one pod: its sandbox, and the runs of its containers.

A container is never restarted in place. Each start makes a new one, with its own ID and log, which
this code calls a run. `restartCount` is the `attempt` of the latest. The sandbox is what the runs
share and what outlasts them: the pod's network namespace and address.

These values never change, so a fork may share them.

Upstream: `PodStatus` and `Status`, in pkg/kubelet/container/runtime.go.
"""

import hashlib
from collections.abc import Iterator
from typing import Literal, NamedTuple, Self

from msgspec import Struct, field

from kubeling.machinery.objects import EMPTY, Object, annotations_of, key_of, uid_of
from kubeling.machinery.times import parse_timestamp
from kubeling.rules.pod_references import MIRROR_ANNOTATION
from kubeling.rules.pods import container_statuses


class PodRef(NamedTuple):
    """Names one pod on a node. With the uid, a pod and its replacement of the same name differ."""

    namespace: str
    name: str
    uid: str

    @classmethod
    def of(cls, pod: Object) -> Self:
        """A static pod gets a uid from its manifest, which outlasts any of its mirror pods."""
        key, source = key_of(pod), annotations_of(pod).get(MIRROR_ANNOTATION)
        if source is None:
            return cls(*key, uid_of(pod))
        return cls(*key, hashlib.sha256(repr((key, source)).encode()).hexdigest()[:32])


class Sandbox(Struct, frozen=True):
    id: str
    attempt: int
    ready: bool
    ip: str = ""
    stopped: bool = False
    """A sandbox that died still holds its address until it is stopped."""


class Container(Struct, frozen=True):
    """One run of one of the pod's containers."""

    id: str
    sandbox_id: str
    name: str
    attempt: int
    image: str
    """As the pod's spec named it at the time."""
    image_id: str
    state: Literal["created", "starting", "running", "exited"]
    """`created` is a start that was cut short. `starting` is a simulated delay."""
    started_at: float = 0
    finished_at: float = 0
    exit_code: int = 0
    reason: str = ""
    message: str = ""
    restart_delay: float = 0
    """How long after this run ends the next may begin: the back-off of a crash loop."""
    resources: Object = field(default_factory=dict)
    """Those that are in force, in the form of the spec."""

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def is_alive(self) -> bool:
        return self.state in ("starting", "running")


class PodState(Struct, frozen=True):
    sandbox: Sandbox | None = None
    """The latest."""
    containers: tuple[Container, ...] = ()
    changes_at: float | None = None
    """When it will change unasked, if the runtime can foresee that."""

    def runs_of(self, name: str) -> list[Container]:
        """The runs of one container, the latest first."""
        runs = (container for container in self.containers if container.name == name)
        return sorted(runs, key=lambda run: -run.attempt)

    def latest(self, name: str) -> Container | None:
        return next(iter(self.runs_of(name)), None)

    def __deepcopy__(self, _: object) -> Self:
        return self


def reported_status(pod: Object, container: str) -> Object:
    """The container's entry in the pod's status. It is empty if there is none yet."""
    return next((each for each in container_statuses(pod) if each["name"] == container), EMPTY)


def reported_runs(pod: Object) -> Iterator[Container]:
    """The runs that the pod's status tells of, for when the runtime has forgotten them."""
    for status in container_statuses(pod):
        states = [s for s in (status["state"], status["lastState"]) if s and "waiting" not in s]
        for age, state in enumerate(states if "containerID" in status else ()):
            yield _reported_run(status, state, status["restartCount"] - age)


def _reported_run(status: Object, state: Object, attempt: int) -> Container:
    facts = state.get("running") or state.get("terminated") or {}
    started_at, finished_at = (
        parse_timestamp(facts[name]) if facts.get(name) else 0.0
        for name in ("startedAt", "finishedAt")
    )
    return Container(
        id=(facts.get("containerID") or status.get("containerID", "")).rpartition("/")[2],
        sandbox_id="",
        name=status["name"],
        attempt=attempt,
        image=status["image"],
        image_id=status["imageID"],
        state="running" if "running" in state else "exited",
        started_at=started_at,
        finished_at=finished_at,
        exit_code=facts.get("exitCode", 0),
        reason=facts.get("reason", ""),
        message=facts.get("message", ""),
        resources=status.get("resources", EMPTY),
    )
