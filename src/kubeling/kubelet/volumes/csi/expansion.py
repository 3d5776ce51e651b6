"""The node's step in growing a volume, and what the claim's status shows of it.

When a claim asks for more, the driver's resizer first grows the disk. The file system on it can
only be grown where it is mounted, so the kubelet has that done, and then writes the new capacity
into the claim. The two take turns by the claim's `allocatedResourceStatuses`.

Upstream: `NodeExpander`, in pkg/volume/util/operationexecutor/node_expander.go.
"""

from collections.abc import Awaitable, Callable

from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.kubelet.volumes.claims import Backing
from kubeling.kubelet.volumes.csi.protocol import DriverFailure
from kubeling.machinery.conditions import conditions_of, set_condition
from kubeling.machinery.objects import Object, annotations_of, dig, key_of, name_of, with_status
from kubeling.machinery.quantity import parse_quantity
from kubeling.machinery.resources import PERSISTENT_VOLUME_CLAIMS
from kubeling.machinery.times import timestamp
from kubeling.reconcile.events import Event
from kubeling.rules.pods import node_of
from kubeling.rules.volume_matching import capacity_of

INFEASIBLE = ("INVALID_ARGUMENT", "OUT_OF_RANGE", "NOT_FOUND")
"""With these codes the matter goes back to the resizer."""
NEVER_RETRIED = ("FAILED_PRECONDITION", "UNIMPLEMENTED")
"""CSI forbids a second call after these. The first means that a volume in use cannot grow."""

_NOT_REQUIRED = "volume.kubernetes.io/node-expansion-not-required"
_CONDITIONS = ("Resizing", "FileSystemResizePending", "ControllerResizeError", "NodeResizeError")


def is_awaited(backing: Backing) -> bool:
    """Whether the resizer has grown the volume, and the claim waits for a node."""
    reported = parse_quantity(dig(backing.claim, "status", "capacity", "storage", default="0"))
    is_our_turn = _stage(backing.claim) in (None, "NodeResizePending", "NodeResizeInProgress")
    return is_our_turn and reported < capacity_of(backing.volume)


def was_done_elsewhere(backing: Backing, known_size: int) -> bool:
    """Each node that has a shared volume must expand it, though the first reports the end."""
    is_shared = "ReadWriteMany" in backing.volume["spec"]["accessModes"]
    is_over = _stage(backing.claim) is None and _NOT_REQUIRED not in annotations_of(backing.claim)
    return is_shared and is_over and known_size < capacity_of(backing.volume).value


async def expand(
    deps: Dependencies, pod: Object, backing: Backing, grow: Callable[[], Awaitable[None]]
) -> bool:
    """Calls `grow`, and reports on the claim. Returns whether nothing is left to try."""
    claim, client = backing.claim, deps.client_for(pod)
    is_ours, about = is_awaited(backing), f'for volume "{name_of(backing.volume)}"'

    async def report(stage: str | None, error: str = "") -> None:
        fresh = await client.get(PERSISTENT_VOLUME_CLAIMS, key_of(claim))
        # The resizer may have begun on a further request.
        if is_ours and not (_stage(fresh) or "").startswith("Controller"):
            reported = _at_stage(fresh, backing.volume, stage, error, deps.now())
            await client.update(PERSISTENT_VOLUME_CLAIMS, reported, "status")

    def record(reason: str, message: str, *, warning: bool = False) -> None:
        for subject in (pod, claim):
            event = Event(subject, reason, f"MountVolume.NodeExpandVolume {message}", warning)
            deps.record(event, node_of(pod))

    await report("NodeResizeInProgress")
    try:
        await grow()
    except DriverFailure as failure:
        is_infeasible = failure.code in INFEASIBLE
        record("VolumeResizeFailed", f"failed {about} : {failure}", warning=True)
        stage = "NodeResizeInfeasible" if is_infeasible else "NodeResizeInProgress"
        await report(stage, str(failure))
        return is_infeasible or failure.code in NEVER_RETRIED
    await report(None)
    record("FileSystemResizeSuccessful", f"succeeded {about} {node_of(pod)}")
    return True


def _stage(claim: Object) -> str | None:
    stage: str | None = dig(claim, "status", "allocatedResourceStatuses", "storage")
    return stage


def _at_stage(claim: Object, volume: Object, stage: str | None, error: str, now: float) -> Object:
    conditions = list(conditions_of(claim))
    if stage is None:
        return with_status(
            claim,
            capacity=volume["spec"]["capacity"],
            allocatedResourceStatuses=None,
            conditions=[each for each in conditions if each["type"] not in _CONDITIONS] or None,
        )
    if error:
        failed = {"type": "NodeResizeError", "status": "True", "message": error}
        conditions = set_condition(conditions, failed, timestamp(now))
    stages = {"storage": stage}
    return with_status(claim, allocatedResourceStatuses=stages, conditions=conditions or None)
