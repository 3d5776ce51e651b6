"""Which of a StatefulSet's pods are to be created, replaced or removed next.

With `OrderedReady` a plan changes one pod. It brings up the lowest ordinal that is down, or else
removes the highest surplus pod, or else replaces the highest outdated one. So one pod that never
becomes ready holds up everything, which is the point. `Parallel` scales without waiting, but still
updates one pod at a time.

Upstream: `updateStatefulSet`, in pkg/controller/statefulset/stateful_set_control.go.
"""

from collections.abc import Iterator
from itertools import chain, islice

from kubeling.controllers.shared.history import POD_REVISION, RevisionHistory
from kubeling.controllers.shared.pod_control import MOST_PER_PLAN
from kubeling.controllers.shared.workload_status import PodAvailability, nonzero
from kubeling.controllers.stateful_set.claims import Claims
from kubeling.controllers.stateful_set.identity import new_pod, ordinal_of, ordinals_of
from kubeling.controllers.stateful_set.reports import pod_report
from kubeling.machinery.objects import (
    Object,
    count_at,
    dig,
    is_terminating,
    labels_of,
    name_of,
    text_at,
)
from kubeling.machinery.resources import PODS
from kubeling.reconcile.plan import Create, Delete, Step
from kubeling.rules.pods import is_finished, phase_of, ready_since


class Members:
    """A set's pods by ordinal. A rollout leads from the current revision to the latest."""

    def __init__(
        self,
        stateful_set: Object,
        pods: list[Object],
        history: RevisionHistory,
        claims: Claims,
        availability: PodAvailability,
    ) -> None:
        self._set = stateful_set
        self._strategy = stateful_set["spec"]["updateStrategy"]
        self._wanted = ordinals_of(stateful_set)
        self._pods = {ordinal_of(pod): pod for pod in sorted(pods, key=ordinal_of)}
        self._surplus = [pod for ordinal, pod in self._pods.items() if ordinal not in self._wanted]
        self._current = history.named(text_at(stateful_set, "status", "currentRevision"))
        self._latest = history.latest
        self._up_to_date = set(map(name_of, history.up_to_date()))
        self._claims = claims
        self._availability = availability

    def next_steps(self) -> list[Step]:
        if self._set["spec"]["podManagementPolicy"] == "Parallel":
            return list(islice(self._all_at_once(), MOST_PER_PLAN))
        return list(self._one_at_a_time())

    def may_scale_down(self) -> bool:
        """Whether surplus pods may go. With `OrderedReady`, not while a wanted pod is down."""
        if self._set["spec"]["podManagementPolicy"] == "Parallel":
            return True
        return all(self._is_up(self._pods.get(ordinal)) for ordinal in self._wanted)

    def status(self) -> Object:
        running = [pod for pod in self._pods.values() if phase_of(pod) == "Running"]
        ready = sum(ready_since(pod) is not None for pod in running)
        updated = self._count_at(self._latest)
        rolled_out = self._rolls() and min(ready, updated) >= len(self._wanted)
        current = self._latest if rolled_out else self._current
        return {
            "replicas": len(self._pods),
            "availableReplicas": sum(map(self._availability.holds, running)),
            "currentRevision": name_of(current),
            "updateRevision": name_of(self._latest),
            "collisionCount": count_at(self._set, "status", "collisionCount"),
        } | nonzero(
            readyReplicas=ready, currentReplicas=self._count_at(current), updatedReplicas=updated
        )

    def _one_at_a_time(self) -> Iterator[Step]:
        for ordinal in self._wanted:
            if not self._is_up(self._pods.get(ordinal)):
                return self._bring_up(ordinal)
        if not self._surplus:
            return self._roll()
        *others, last = self._surplus
        # A broken pod may go, but not while another that stays behind it is down as well.
        may_go = self._is_up(last) or all(map(self._is_up, others))
        return self._remove(last) if may_go else iter(())

    def _all_at_once(self) -> Iterator[Step]:
        yield from chain.from_iterable(map(self._remove, reversed(self._surplus)))
        yield from self._roll()
        yield from chain.from_iterable(map(self._bring_up, self._wanted))

    def _bring_up(self, ordinal: int) -> Iterator[Step]:
        pod = self._pods.get(ordinal)
        if pod is None:
            if first := [*self._claims.create_missing(ordinal), *self._claims.obstacles(ordinal)]:
                yield from first
            else:
                pod = new_pod(self._set, ordinal, self._revision_for(ordinal))
                yield Create(PODS, pod, pod_report("create", self._set, name_of(pod)))
        elif is_finished(pod):
            yield from self._remove(pod)
        elif phase_of(pod) == "Pending" and not is_terminating(pod):
            yield from self._claims.create_missing(ordinal)

    def _roll(self) -> Iterator[Step]:
        """Replaces pods from the highest down to the partition, each once the last is up."""
        partition = count_at(self._strategy, "rollingUpdate", "partition")
        for ordinal in reversed(self._wanted[partition:] if self._rolls() else ()):
            pod = self._pods.get(ordinal)
            if pod and not is_finished(pod) and not self._is_at(pod, self._latest):
                yield from self._remove(pod)
                return
            if not self._is_up(pod):
                return

    def _remove(self, pod: Object) -> Iterator[Step]:
        if not is_terminating(pod):
            yield Delete(PODS, pod, report=pod_report("delete", self._set, name_of(pod)))

    def _revision_for(self, ordinal: int) -> Object:
        """A pod that the rollout has not reached comes back as it was."""
        partition = dig(self._strategy, "rollingUpdate", "partition")
        if partition is None:
            partition = self._count_at(self._current) if self._rolls() else 0
        return self._current if ordinal - self._wanted.start < partition else self._latest

    def _rolls(self) -> bool:
        return text_at(self._strategy, "type") == "RollingUpdate"

    def _is_up(self, pod: Object | None) -> bool:
        if pod is None or is_terminating(pod) or phase_of(pod) != "Running":
            return False
        return self._availability.holds(pod)

    def _count_at(self, revision: Object) -> int:
        staying = (pod for pod in self._pods.values() if not is_terminating(pod))
        return sum(self._is_at(pod, revision) for pod in staying)

    def _is_at(self, pod: Object, revision: Object) -> bool:
        made_from = labels_of(pod).get(POD_REVISION)
        if name_of(revision) in self._up_to_date:
            return made_from in self._up_to_date
        return made_from == name_of(revision)
