"""Which pods need a node, and the work queues through which they get one.

Both `scheduler` and `engine` need these, and the first must not import NumPy.
"""

from typing import NamedTuple

from kubeling.machinery.objects import Key, Object, dig, is_terminating
from kubeling.reconcile.queue import WorkQueue
from kubeling.rules.pods import is_finished

_INPUTS = (
    ("spec",),
    ("metadata", "labels"),
    ("metadata", "annotations"),
    ("metadata", "ownerReferences"),
    ("status", "resourceClaimStatuses"),
)


ALL_PODS = None
"""In place of a key in the back-off queue: every pending pod, as after a start."""


class WorkQueues(NamedTuple):
    """What runs each of the scheduler's jobs. The order of pods is up to `SchedulingQueue`."""

    scheduling: WorkQueue[None]
    """Runs scheduling cycles. Its one key means that there are active pods."""
    backoff: WorkQueue[Key | None]
    """Gets a pod's key when its back-off timer fires."""
    binding: WorkQueue[Key]
    status: WorkQueue[Key]
    preemption: WorkQueue[Key]


def is_pending(pod: Object) -> bool:
    return "nodeName" not in pod["spec"] and not is_terminating(pod) and not is_finished(pod)


def inputs_changed(old: Object, new: Object) -> bool:
    """Whether a pending pod has changed in something that a plugin or an extender may read."""
    return any(dig(old, *path) != dig(new, *path) for path in _INPUTS)
