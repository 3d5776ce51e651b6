"""Tells a controller's own writes to EndpointSlices from anybody else's.

A mutating webhook may change a slice as it is written, say by a label with the time. The controller
then hears of a slice that is not what it asked for. If it put that right, the webhook would stamp
it again, for ever. So whatever was stored in answer to our own write counts as right, until there
is another reason to write.

Upstream: `EndpointSliceTracker`, in staging/src/k8s.io/endpointslice/util.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from kubeling.controllers.endpoints.packing import service_of
from kubeling.machinery.objects import Key, Object, uid_of
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import Create, Delete, Remember, Step, Update

_Generations = dict[str, int]
"""By uid. A slice's generation rises with its content and labels, but not with its annotations."""


class SliceTracker:
    def __init__(self, manager: Manager, managed_by: str) -> None:
        self._managed_by = managed_by
        self._left: dict[Key, tuple[str, _Generations]] = manager.remember(
            f"{managed_by}/slices", dict
        )

    def are_as_left(self, key: Key, slices: Iterable[Object], source_version: str = "") -> bool:
        """Whether the last plan for this Service succeeded, and nobody has touched them since."""
        return self._left.get(key) == (source_version, _generations(slices))

    def tracking(
        self, key: Key, slices: Iterable[Object], steps: Sequence[Step], source_version: str = ""
    ) -> list[Step]:
        """The same steps, made to record also how they leave the slices."""
        self.forget(key)
        deleted = {uid_of(step.obj) for step in steps if isinstance(step, Delete)}
        generations = _generations(each for each in slices if uid_of(each) not in deleted)

        def record(stored: Object) -> list[Step]:
            if key not in service_of(stored, self._managed_by):
                return []
            return [Remember(generations, uid_of(stored), stored["metadata"]["generation"])]

        recording = [
            replace(s, then=record) if isinstance(s, Create | Update) else s for s in steps
        ]
        return [*recording, Remember(self._left, key, (source_version, generations))]

    def forget(self, key: Key) -> None:
        self._left.pop(key, None)


def _generations(slices: Iterable[Object]) -> _Generations:
    return {uid_of(each): each["metadata"]["generation"] for each in slices}
