"""Works out how many of its pods each PodDisruptionBudget can spare.

A budget says that two of three pods must stay. This controller counts three healthy ones, and
writes `disruptionsAllowed: 1`. It stops nothing itself: the API server's eviction endpoint reads
that number, lowers it, and refuses when it is zero.

The race is that an evicted pod still looks healthy until the cache shows its deletion, and counting
it would hand out the same allowance twice. So the eviction also lists the pod in `disruptedPods`,
and a listed pod does not count. If it is still there after two minutes, its deletion must have
failed, and it counts again. A pod's `DisruptionTarget` condition is withdrawn after the same time.

Upstream: `DisruptionController`, in pkg/controller/disruption.
Differs: a budget cannot read the scale of an object that an extension server stores.
"""

from collections.abc import Iterator

from kubeling.client.informer import by_label, by_namespace
from kubeling.controllers.shared.controller_ref import selecting
from kubeling.controllers.shared.scales import NoScale, Scales
from kubeling.machinery.conditions import (
    condition_holds,
    conditions_of,
    find_condition,
    set_condition,
)
from kubeling.machinery.objects import (
    EMPTY,
    Key,
    Object,
    controller_of,
    is_terminating,
    key_of,
    labels_of,
    name_of,
    namespace_of,
    with_status,
)
from kubeling.machinery.percentages import scaled
from kubeling.machinery.resources import DISRUPTION_BUDGETS, PODS
from kubeling.machinery.selectors import selector_from
from kubeling.machinery.times import parse_timestamp, timestamp
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.events import Event
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Plan, Step, Update
from kubeling.rules.disruption import TARGET, allowing
from kubeling.rules.pods import is_active

_DELETION_SECONDS = 120
"""A pod that is still there this long after its eviction is taken to have been spared."""
_UNMANAGED = (
    "Pods selected by this PodDisruptionBudget (selector: {}) were found to be unmanaged. As a "
    "result, the status of the PDB cannot be calculated correctly, which may result in undefined "
    'behavior. To account for these pods please set ".spec.minAvailable" field of the PDB to an '
    "integer value."
)

_Item = tuple[str, Key]
"""The kind and the key of a budget, or of a pod that is marked for disruption."""


class DisruptionController(Controller[_Item]):
    name = "disruption-controller"
    event_source = "controllermanager"

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._budgets = self.watch(DISRUPTION_BUDGETS, lambda budget: [_item(budget)])
        self._pods = self.watch(PODS, self._concerned)
        self._pods.expect(by_label)
        self._scales = Scales(self, self._on_rescale)

    def plan(self, key: _Item, now: float) -> Plan:
        if key[0] == PODS.kind:
            pod = self._pods.get(key[1])
            return _unmarking(pod, now) if pod else NOTHING_TO_DO
        budget = self._budgets.get(key[1])
        return self._plan_budget(budget, now) if budget else NOTHING_TO_DO

    def _plan_budget(self, budget: Object, now: float) -> Plan:
        selector = selector_from(budget["spec"].get("selector"))
        around = self._pods.labelled(namespace_of(budget), dict(selector.equal))
        pods = [pod for pod in around if selector.matches(labels_of(pod))]
        try:
            expected = self._scales.total(pods) if _is_relative(budget) else len(pods)
        except NoScale as error:
            why = f"Failed to calculate the number of expected pods: {error}"
            failure = Event(budget, "CalculateExpectedPodCountFailed", why, warning=True)
            closed = allowing(budget["status"], 0, timestamp(now), str(error))
            return Plan(_record(budget, closed, failure))
        evicted_at = budget["status"].get("disruptedPods", EMPTY)
        awaited = [pod for pod in pods if evicted_at.get(name_of(pod)) and not is_terminating(pod)]
        evicted = {
            n: evicted_at[n] for n in map(name_of, awaited) if _deadline(evicted_at[n]) > now
        }
        spared = [pod for pod in awaited if name_of(pod) not in evicted]
        status = _status(budget, pods, evicted, expected, now)
        steps = _record(budget, status, *_remarks(budget, pods, spared))
        return Plan(steps, min(map(_deadline, evicted.values()), default=None))

    def _concerned(self, pod: Object) -> Iterator[_Item]:
        yield from ((DISRUPTION_BUDGETS.kind, key) for key in selecting(self._budgets, pod))
        if condition_holds(pod, TARGET):
            yield _item(pod)

    def _on_rescale(self, namespace: str) -> None:
        self.queue.add_all(map(_item, self._budgets.find(by_namespace, namespace)))


def _item(obj: Object) -> _Item:
    return obj["kind"], key_of(obj)


def _deadline(evicted_at: str) -> float:
    return parse_timestamp(evicted_at) + _DELETION_SECONDS


def _is_relative(budget: Object) -> bool:
    """Whether the budget depends on how many pods there should be, not on how many there are."""
    return "maxUnavailable" in budget["spec"] or isinstance(budget["spec"].get("minAvailable"), str)


def _status(
    budget: Object, pods: list[Object], evicted: Object, expected: int, now: float
) -> Object:
    spec = budget["spec"]
    if "maxUnavailable" in spec:
        desired = max(0, expected - scaled(spec["maxUnavailable"], expected, round_up=True))
    elif "minAvailable" in spec:
        desired = scaled(spec["minAvailable"], expected, round_up=True)
    else:
        desired = expected = 0
    staying = (pod for pod in pods if not is_terminating(pod) and name_of(pod) not in evicted)
    healthy = sum(condition_holds(pod, "Ready") for pod in staying)
    status = {
        "observedGeneration": budget["metadata"]["generation"],
        "currentHealthy": healthy,
        "desiredHealthy": desired,
        "expectedPods": expected,
        "conditions": conditions_of(budget),
    } | ({"disruptedPods": evicted} if evicted else EMPTY)
    allowed = max(0, healthy - desired) if expected else 0
    return allowing(status, allowed, timestamp(now))


def _remarks(budget: Object, pods: list[Object], spared: list[Object]) -> Iterator[Event]:
    if not pods:
        yield Event(budget, "NoPods", "No matching pods found")
    if _is_relative(budget) and not all(map(controller_of, pods)):
        message = _UNMANAGED.format(selector_from(budget["spec"]["selector"]))
        yield Event(budget, "UnmanagedPods", message, warning=True)
    for pod in spared:
        message = f"Pod was expected by PDB {'/'.join(key_of(budget))} to be deleted but it wasn't"
        yield Event(pod, "NotDeleted", message, warning=True)


def _record(budget: Object, status: Object, *events: Event) -> list[Step]:
    if status == budget["status"]:
        return []
    return [Update(DISRUPTION_BUDGETS, budget | {"status": status}, "status"), *events]


def _unmarking(pod: Object, now: float) -> Plan:
    """Withdraws the condition of a pod whose deletion never followed."""
    mark = find_condition(conditions_of(pod), TARGET) or EMPTY
    by_kubelet = mark.get("reason") == "TerminationByKubelet"
    if mark.get("status") != "True" or by_kubelet or not is_active(pod):
        return NOTHING_TO_DO
    since = mark.get("lastTransitionTime")
    if since and now < (due := _deadline(since)):
        return Plan(recheck_at=due)
    withdrawn = {"type": TARGET, "status": "False", "lastProbeTime": None}
    conditions = set_condition(conditions_of(pod), withdrawn, timestamp(now))
    return Plan([Update(PODS, with_status(pod, conditions=conditions), "status")])
