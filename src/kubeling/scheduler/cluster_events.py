"""Cluster events: the changes that may let an unschedulable pod fit.

They have nothing to do with the Events that `kubectl get events` shows. Pods and nodes change all
the time, so their changes are told apart finely, and a plugin names only those that matter to it.

Upstream: `ClusterEvent` and `ActionType`, in pkg/scheduler/framework.
"""

from enum import Enum, auto
from typing import NamedTuple

from kubeling.machinery.objects import Object
from kubeling.machinery.resources import Resource
from kubeling.scheduler.table.shapes import PodShape


class Cause(Enum):
    """What has happened to a node, or to a pod that is bound or assumed."""

    POD_PLACED = auto()
    POD_CHANGED = auto()
    """A placed pod has another shape, as after a resize or a change of labels."""
    POD_OTHER = auto()
    """A placed pod has changed in anything else, such as an annotation or its readiness."""
    POD_LEFT = auto()
    """A pod has finished, gone or been forgotten, or has lost its nomination."""
    NODE_ADDED = auto()
    """This may help any pod, so no plugin needs to name it."""
    NODE_REMOVED = auto()
    NODE_LABELS = auto()
    NODE_SPEC = auto()
    NODE_ALLOCATABLE = auto()
    NODE_OTHER = auto()
    """Any other change to a node, except a heartbeat."""
    RESERVATION_ENDED = auto()
    """Volumes or devices that were held for an assumed pod may be free again."""


class ClusterEvent(NamedTuple):
    cause: Cause | Resource
    """A resource stands for any change to one of its objects."""
    shapes: tuple[PodShape, ...] = ()
    """The shape of the pod that it is about. For POD_CHANGED, the old one and the new one."""
    old: Object | None = None
    new: Object | None = None

    @property
    def objects(self) -> list[Object]:
        """For the change of a resource, the old and the new object, where they exist."""
        return [each for each in (self.old, self.new) if each]
