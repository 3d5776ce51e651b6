"""What clients saw of a few growing sets, and whether one orderly store could have shown them that.

Each set is a ConfigMap, and each write adds a key that no other write adds. A state therefore
names all the writes before it, and its revision gives its place, so no order need be searched for.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple


class State(NamedTuple):
    name: str
    revision: int
    members: frozenset

    @classmethod
    def of(cls, obj):
        meta = obj["metadata"]
        return cls(meta["name"], int(meta["resourceVersion"]), frozenset(obj.get("data", ())))


class Operation(NamedTuple):
    """A write with no result may or may not have taken effect, unless it was `refused`."""

    began: float
    ended: float
    result: State | None
    adds: str | None = None
    after: State | None = None
    """For a conditional write, the state that it is to replace."""
    refused: bool = False


@dataclass
class History:
    operations: list = field(default_factory=list)
    watches: list = field(default_factory=list)
    """For each, the listed states that it began from, and then those of its events."""
    final: dict = field(default_factory=dict)


def faults_in(history):
    return [
        *_one_order(history),
        *_writes(history),
        *_real_time(history),
        *(fault for listed, events in history.watches for fault in _watch(listed, events)),
    ]


def _one_order(history):
    states = defaultdict(set)
    watched = (state for listed, events in history.watches for state in (*listed, *events))
    results = (each.result for each in history.operations if each.result)
    for state in (*results, *watched, *history.final.values()):
        states[state.name].add(state)
    for name, seen in states.items():
        for earlier, later in pairwise(sorted(seen, key=lambda state: state.revision)):
            if earlier.revision == later.revision or not earlier.members < later.members:
                yield f"fork: {name} at {later.revision} does not follow from {earlier.revision}"


def _writes(history):
    kept = frozenset().union(*(state.members for state in history.final.values()))
    writes = {each.adds: each for each in history.operations if each.adds}
    for member in sorted(kept - writes.keys()):
        yield f"invented: nobody wrote {member}"
    for member, write in writes.items():
        if write.refused and member in kept:
            yield f"refused but applied: {member}"
        if write.result and not (member in kept and member in write.result.members):
            yield f"lost: the acknowledged write of {member}"
        if write.result and write.after and write.result.members != write.after.members | {member}:
            yield f"unconditional: {member} replaced another state than it asked to"
    began = {member: write.began for member, write in writes.items()}
    for each in history.operations:
        if each.result and any(began.get(m, 0) > each.ended for m in each.result.members):
            yield f"from the future: {each.result.name} at {each.result.revision}"


def _real_time(history):
    """Whatever begins after another has ended must come after it."""
    done = [each for each in history.operations if each.result]
    ended = sorted(done, key=lambda each: each.ended, reverse=True)
    newest = defaultdict(int)
    for each in sorted(done, key=lambda each: each.began):
        while ended and ended[-1].ended < each.began:
            name, revision, _ = ended.pop().result
            newest[name] = max(newest[name], revision)
        name, revision, _ = each.result
        if each.adds and revision <= max(newest.values(), default=0):
            yield f"out of order: the write of {each.adds} got revision {revision}"
        if revision < newest[name]:
            yield f"stale: {name} was read at {revision} after it had reached {newest[name]}"


def _watch(listed, events):
    for earlier, later in pairwise(events):
        if later.revision <= earlier.revision:
            yield f"repeat: a watch got {later.revision} after {earlier.revision}"
    sizes = {state.name: len(state.members) for state in listed}
    for name, revision, members in events:
        if len(members) > sizes[name] + 1:
            yield f"gap: a watch missed a change to {name} before {revision}"
        sizes[name] = len(members)
