"""What can happen in a cluster that may let a waiting pod fit."""

from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from kubeling.machinery.objects import Object
from kubeling.machinery.resources import Resource

if TYPE_CHECKING:
    from kubeling.scheduler.table.shapes import PodShape


class Cause(Enum):
    POD_PLACED = auto()
    POD_CHANGED = auto()
    """In what built-in plugins read of a placed pod."""
    POD_OTHER = auto()
    """In anything else, such as an annotation or its readiness."""
    POD_LEFT = auto()
    """Or it lost its nomination."""
    NODE_ADDED = auto()
    """This wakes every pod, so no plugin names it."""
    NODE_REMOVED = auto()
    NODE_LABELS = auto()
    NODE_SPEC = auto()
    NODE_ALLOCATABLE = auto()
    NODE_OTHER = auto()
    """Anything else but a heartbeat."""
    RESERVATION_ENDED = auto()


class ClusterEvent(NamedTuple):
    cause: Cause | Resource
    """A resource stands for any change to one of its objects."""
    shapes: tuple["PodShape", ...] = ()
    """Of the pod that it is about: before and after, if there are two."""
    old: Object | None = None
    new: Object | None = None

    @property
    def objects(self) -> list[Object]:
        """If the cause is a resource: its object before and after."""
        return [each for each in (self.old, self.new) if each]
