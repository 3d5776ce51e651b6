"""Reads and sets the `conditions` list of a status.

A condition says whether something holds, such as `Ready`, and since when. A controller works out
its conditions anew at every sync. If each sync also stamped the time, each would be a write, and
each write would wake the controller again. So an unchanged condition keeps its old time.

Upstream: `SetStatusCondition` and its siblings, in
staging/src/k8s.io/apimachinery/pkg/api/meta/conditions.go.
"""

from collections.abc import Sequence

from kubeling.machinery.objects import EMPTY, Object


def conditions_of(obj: Object) -> Sequence[Object]:
    return obj.get("status", EMPTY).get("conditions") or ()


def find_condition(conditions: Sequence[Object], type_: str) -> Object | None:
    for condition in conditions:
        if condition["type"] == type_:
            return condition
    return None


def condition_holds(obj: Object, type_: str) -> bool:
    """Whether the condition is there with the status `True`, and not `False` or `Unknown`."""
    condition = find_condition(conditions_of(obj), type_)
    return condition is not None and condition["status"] == "True"


def set_condition(conditions: Sequence[Object], new: Object, now: str) -> list[Object]:
    """Adds or replaces a condition. Its transition time moves only when its status does."""
    old = find_condition(conditions, new["type"])
    if old is None:
        return [*conditions, new | {"lastTransitionTime": now}]
    since = old.get("lastTransitionTime") if old["status"] == new["status"] else None
    new = new | {"lastTransitionTime": since or now}
    return [new if condition is old and new != old else condition for condition in conditions]


def without_condition(conditions: Sequence[Object], type_: str) -> list[Object]:
    return [condition for condition in conditions if condition["type"] != type_]
