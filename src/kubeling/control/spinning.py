"""Tells a cluster that will never settle from one that is only busy, and says what spins.

Suppose that a webhook undoes what a controller writes, and stamps the object each time. Every write
succeeds and wakes the controller again. Kubernetes does this for ever too, at its clients' rate
limit, but here a test that waits for the cluster to settle would hang without a word.

No count of writes or of seconds can tell, since a rollout of 5,000 pods also rewrites its
Deployment thousands of times at one instant. What tells is whether the writes get anywhere:

- An object spins if it is written again and again while next to nothing makes progress. Progress is
  a write from outside, or one of an object's first few, such as those of each pod in that rollout.
- A loop that makes a new object in each round looks like progress. So a controller also spins if,
  for one key and in round after round, it creates many times as many objects as the whole cluster
  asks for.

Upstream: none; there, such a loop shows only in metrics and in the audit log.
"""

import asyncio
import contextlib
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field

from kubeling.clock import Clock
from kubeling.machinery import resources as r
from kubeling.machinery.objects import Object, count_at, dig, key_of, uid_of
from kubeling.reconcile.queue import Work, current_work
from kubeling.store import Change, WatchCache

_FIRST_FEW_WRITES = 20
_FIRST_OUTSIDE_WRITES = 1000
"""A client that writes one object more often, with never a rest between, is part of the loop."""
_WRITES_PER_CHECK, _LEAST_PROGRESS = 100, 10
"""Each time that an object has had so many writes, there must have been so much progress."""
_WRITES_PER_INIT_CONTAINER = 4
"""They run one after another, and the pod's status tells of each."""
_FREE_CREATIONS, _CREATIONS_PER_GIVEN_OBJECT = 300, 3
_CREATIONS_PER_WANTED_POD = 15
"""A workload replaces pods that cannot last ten times over, before it backs off by itself."""
_FREE_ROUNDS = 15
"""A few rounds are no loop, however large. The spec may have asked for more when they began."""
_BACKGROUND_KINDS = (r.EVENTS.kind, r.LEASES.kind)
"""They are written whether the cluster gets anywhere or not."""
_BOOKKEEPING = ("resourceVersion", "generation", "managedFields")
_MOST_FIELDS_SHOWN = 5


class Spinning(RuntimeError):
    """The cluster's controllers are in a loop, so waiting for it to settle would never end."""


@contextlib.asynccontextmanager
async def unless_spinning(cache: WatchCache, clock: Clock) -> AsyncIterator[None]:
    """Ends the wait inside with `Spinning` once a loop is seen. The cluster itself runs on."""
    findings: list[str] = []
    interruption = asyncio.timeout(None)  # a deadline that is brought forward to end the wait

    def interrupt(finding: str) -> None:
        if not findings:
            interruption.reschedule(0)
        findings.append(finding)

    try:
        async with interruption:
            stop_listening = cache.listen(SpinDetector(cache, clock, interrupt).on_change)
            try:
                yield
            finally:
                stop_listening()
    except TimeoutError:
        if not findings:
            raise
        raise Spinning(
            f"the cluster does not settle: {findings[0]}. Look for a mutating webhook, or another "
            "controller, that undoes these writes."
        ) from None


@dataclass
class _Tally:
    """Of the writes to one object."""

    writes: int = 0
    progress_at_last_check: int = 0


@dataclass
class _Creations:
    """Of one kind, by one controller for one key."""

    count: int = 0
    rounds: int = 0
    last_round: Work | None = None

    def add(self, work: Work) -> None:
        self.count += 1
        if work is not self.last_round:  # the rounds of one key are equal, but not identical
            self.rounds += 1
            self.last_round = work


@dataclass
class _Stretch:
    """What has happened since the cluster was last at rest."""

    progress: int = 0
    most_creations: int = _FREE_CREATIONS
    outside_writes: Counter[str] = field(default_factory=Counter)
    tallies: dict[str, _Tally] = field(default_factory=dict)
    creations: dict[tuple[Work, str], _Creations] = field(
        default_factory=lambda: defaultdict(_Creations)
    )
    made_pods: int = 0
    made_replica_sets: set[str] = field(default_factory=set)


class SpinDetector:
    """Counts the writes to a store, and calls `report` with a sentence when it finds a loop.

    It must hear of each write in the task that makes it, as it does from a store in memory. That is
    how it knows the queue and the key behind the write.
    """

    def __init__(self, cache: WatchCache, clock: Clock, report: Callable[[str], None]) -> None:
        self._cache = cache
        self._clock = clock
        self._report = report
        self._stretch = _Stretch()
        self._times_idle, self._last_write_at = clock.activity.times_idle, clock.now()

    def on_change(self, change: Change) -> None:
        if change.obj["kind"] in _BACKGROUND_KINDS:
            return
        work = current_work.get()
        stretch = self._current_stretch(from_outside=work is None)
        if work is None:
            stretch.outside_writes[uid_of(change.obj)] += 1
            stretch.progress += stretch.outside_writes[uid_of(change.obj)] <= _FIRST_OUTSIDE_WRITES
            return
        if change.old is None:
            self._count_creation(stretch, work, change.obj)
        self._count_write(stretch, work, change)

    def _current_stretch(self, *, from_outside: bool) -> _Stretch:
        """A rest does not count if it is ended by a timer that was set for this very instant."""
        times_idle, now = self._clock.activity.times_idle, self._clock.now()
        if times_idle != self._times_idle and (from_outside or now != self._last_write_at):
            self._stretch = _Stretch()
        self._times_idle, self._last_write_at = times_idle, now
        return self._stretch

    def _count_write(self, stretch: _Stretch, work: Work, change: Change) -> None:
        uid = uid_of(change.obj)
        if (tally := stretch.tallies.get(uid)) is None:
            tally = stretch.tallies[uid] = _Tally(writes=-_extra_writes(change.obj))
        tally.writes += 1
        if tally.writes <= _FIRST_FEW_WRITES:
            stretch.progress += 1
            tally.progress_at_last_check = stretch.progress
        elif tally.writes % _WRITES_PER_CHECK == 0:
            if stretch.progress - tally.progress_at_last_check < _LEAST_PROGRESS:
                self._report(_rewriting(work, change, tally.writes))
            tally.progress_at_last_check = stretch.progress

    def _count_creation(self, stretch: _Stretch, work: Work, made: Object) -> None:
        if made["kind"] == r.REPLICA_SETS.kind:
            stretch.made_replica_sets.add(uid_of(made))
        elif made["kind"] == r.PODS.kind:
            stretch.made_pods += 1
        creations = stretch.creations[work, made["kind"]]
        creations.add(work)
        if creations.count <= stretch.most_creations or creations.rounds <= _FREE_ROUNDS:
            return
        allowed = (
            _FREE_CREATIONS
            + _CREATIONS_PER_WANTED_POD * self._pods_wanted(stretch)
            + _CREATIONS_PER_GIVEN_OBJECT * self._given_objects(stretch)
        )
        stretch.most_creations = max(stretch.most_creations, allowed)
        if creations.count > stretch.most_creations:
            self._report(_creating(work, made, creations.count))

    def _given_objects(self, stretch: _Stretch) -> int:
        """Each may be a reason to create something, as a pod may need an EndpointSlice."""
        pods, nodes = (len(self._cache.table(each.qualified)) for each in (r.PODS, r.NODES))
        return max(0, pods - stretch.made_pods) + nodes + len(stretch.outside_writes)

    def _pods_wanted(self, stretch: _Stretch) -> int:
        """Or their claims. A ReplicaSet that a Deployment has just made adds nothing to that."""

        def specs(*resources: r.Resource) -> Iterator[Object]:
            tables = (self._cache.table(resource.qualified) for resource in resources)
            found = (obj for table in tables for obj in table.scan())
            return (obj["spec"] for obj in found if uid_of(obj) not in stretch.made_replica_sets)

        replicated = specs(r.DEPLOYMENTS, r.REPLICA_SETS, r.REPLICATION_CONTROLLERS)
        wanted = sum(spec["replicas"] for spec in replicated)
        for spec in specs(r.STATEFUL_SETS):
            wanted += spec["replicas"] * max(1, len(spec.get("volumeClaimTemplates", ())))
        for spec in specs(r.JOBS):
            wanted += count_at(spec, "completions") + count_at(spec, "parallelism")
        daemon_sets = len(self._cache.table(r.DAEMON_SETS.qualified))
        return wanted + daemon_sets * len(self._cache.table(r.NODES.qualified))


def _extra_writes(obj: Object) -> int:
    if obj["kind"] != r.PODS.kind:
        return 0
    return _WRITES_PER_INIT_CONTAINER * len(dig(obj, "spec", "initContainers") or ())


def _rewriting(work: Work, change: Change, count: int) -> str:
    fields = list(_changed_fields(change.old, change.obj))[:_MOST_FIELDS_SHOWN]
    return (
        f"{_title(change.obj)} has been written {count} times without getting anywhere, last by "
        f"{work.queue}, which changed {', '.join(fields) or 'only its managedFields'}"
    )


def _creating(work: Work, made: Object, count: int) -> str:
    key = "/".join(filter(None, map(str, work.key))) if isinstance(work.key, tuple) else work.key
    return (
        f"{work.queue} has created {count} objects for {key}, far more than were asked for, "
        f"and last {_title(made)}"
    )


def _title(obj: Object) -> str:
    return f"{obj['kind']} {'/'.join(filter(None, key_of(obj)))}"


def _changed_fields(old: object, new: object, path: tuple[str, ...] = ()) -> Iterator[str]:
    """Only their paths, so that a Secret's values stay out of test logs."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in sorted((old.keys() | new.keys()).difference(_BOOKKEEPING)):
            yield from _changed_fields(old.get(name), new.get(name), (*path, name))
    elif old != new:
        yield ".".join(path)
