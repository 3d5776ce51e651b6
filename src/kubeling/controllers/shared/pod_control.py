"""The steps by which workloads create and delete pods, and the order in which pods are given up.

Upstream: `RealPodControl` and `ActivePodsWithRanks`, in pkg/controller/controller_utils.go.
Differs: among ready pods of equal deletion cost, one that is not yet available goes first.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from kubeling.machinery.objects import (
    Object,
    annotations_of,
    controller_reference,
    filled,
    name_of,
    namespace_of,
    uid_of,
)
from kubeling.machinery.resources import PODS
from kubeling.machinery.times import parse_timestamp
from kubeling.reconcile.events import Event
from kubeling.reconcile.plan import Create, Delete, Report
from kubeling.rules.pods import is_sidecar, node_of, phase_of, ready_since

MOST_PER_PLAN = 500
"""The most pods that one plan creates or deletes. Their changes wake the key for the rest."""

_PHASE_RANK = {"Pending": 0, "Unknown": 1, "Running": 2}
_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


def pod_from(template: Object, owner: Object) -> Object:
    """A pod that the owner controls, with a name for the server to generate."""
    given = template["metadata"]
    meta = filled(
        {"generateName": f"{name_of(owner)}-", "namespace": namespace_of(owner)},
        **{field: given.get(field) for field in ("labels", "annotations", "finalizers")},
        ownerReferences=[controller_reference(owner)],
    )
    return PODS.type_meta | {"metadata": meta, "spec": template["spec"]}


def create_pod(pod: Object, owner: Object) -> Create:
    return Create(PODS, pod, report_to(owner, "Create", "Created pod: ", "Error creating: "))


def delete_pod(pod: Object, owner: Object) -> Delete:
    return Delete(PODS, pod, report=report_to(owner, "Delete", "Deleted pod: ", "Error deleting: "))


def report_to(owner: Object, verb: str, done: str, failed: str) -> Report:
    """Events on the owner. The child's name follows `done`, and the error follows `failed`."""
    return Report(
        lambda child: Event(owner, f"Successful{verb}", f"{done}{name_of(child)}"),
        lambda error: Event(owner, f"Failed{verb}", f"{failed}{error}", warning=True),
    )


def least_valuable_first(
    pods: Sequence[Object],
    relatives: Sequence[Object],
    now: float,
    is_available: Callable[[Object], bool] = lambda _: True,
) -> list[Object]:
    """Sorts pods so that a scale-down deletes from the front.

    `value` lists the criteria, weightiest first: an unscheduled pod goes before a pending one, that
    before one that is not ready, and so on. `relatives` are the pods of the same application. A pod
    that shares its node with many of them goes early, which keeps the rest spread out.
    """
    crowding = Counter(map(node_of, relatives))

    def magnitude(since: float | None) -> int:
        """Ages of a like size count as equal, so that it is not always the newest that goes."""
        return max(0, int((now - since) * 1e9)).bit_length() if since else 0

    def value(pod: Object) -> tuple[object, ...]:
        since = ready_since(pod)
        sidecars = {c["name"] for c in pod["spec"].get("initContainers", ()) if is_sidecar(c)}
        inits = pod["status"].get("initContainerStatuses", ())
        return (
            bool(node_of(pod)),
            _PHASE_RANK.get(phase_of(pod), 0),
            since is not None,
            _deletion_cost(pod),
            is_available(pod),  # a Deployment counts on this when it cuts unavailable pods
            -crowding[node_of(pod)],
            magnitude(since),
            -_most_restarts(pod["status"].get("containerStatuses", ())),
            -_most_restarts(each for each in inits if each["name"] in sidecars),
            magnitude(parse_timestamp(pod["metadata"]["creationTimestamp"])),
            uid_of(pod),
        )

    return sorted(pods, key=value)


def _most_restarts(statuses: Iterable[Object]) -> int:
    return max((each["restartCount"] for each in statuses), default=0)


def _deletion_cost(pod: Object) -> int:
    try:
        return int(annotations_of(pod).get(_DELETION_COST, 0))
    except ValueError:
        return 0
