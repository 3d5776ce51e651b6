"""Which pods need a node, and the queues through which they get one."""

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


class Queues(NamedTuple):
    decisions: WorkQueue[None]
    retries: WorkQueue[Key | None]
    bindings: WorkQueue[Key]
    reports: WorkQueue[Key]
    remedies: WorkQueue[Key]


def is_pending(pod: Object) -> bool:
    return "nodeName" not in pod["spec"] and not is_terminating(pod) and not is_finished(pod)


def may_fare_otherwise(old: Object, new: Object) -> bool:
    return any(dig(old, *path) != dig(new, *path) for path in _INPUTS)
