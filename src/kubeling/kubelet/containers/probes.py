"""Runs the startup, readiness and liveness probes of containers, and counts their results.

A process that runs may still be loading, or hang. A readiness probe decides whether it gets
traffic, and a liveness probe whether it is killed. A startup probe holds both back until it has
passed, so that a slow start is not taken for a hang. One result decides nothing until it has come
as often in a row as the probe's threshold asks.

The prober only keeps a `Health` for each container, and wakes the pod when that changes. The pod's
worker does the killing and the reporting. Probes have a queue of their own, so that a slow probe
holds up no pod, and a busy pod no probe.

The trap is a restart of the kubelet. If every container began as unready, each Service would lose
its endpoints for a period. So the counts start from what the pod's status says.

Upstream: `worker`, in pkg/kubelet/prober/worker.go.
Differs: a readiness probe that fails in its first period is tried again each second. A simulated
container says how long its answer will hold, and is not probed until then. A local process that
keeps giving the same answer while a virtual clock jumps is next probed at the end of the jump.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from kubeling.clock import VirtualClock
from kubeling.kubelet.containers.expansion import expand, program_budget
from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.kubelet.sync.input import HEALTHY, Health
from kubeling.machinery.metrics import Metric
from kubeling.machinery.objects import Object, annotations_of, is_terminating, key_of, uid_of
from kubeling.runtime.protocol import Check, CheckResult, RuntimeFailure
from kubeling.runtime.state import Container, PodRef, reported_status

STARTUP, READINESS, LIVENESS = "startupProbe", "readinessProbe", "livenessProbe"

_Key = tuple[PodRef, str, str]  # with the container's name, and which of its probes
_EAGER_SECONDS = 1
_REPEATS_IN_A_JUMP = 10


class _Tally(NamedTuple):
    """How one probe stands."""

    passing: bool | None
    """None until a threshold has been reached."""
    streak: int = 0
    """Successes in a row, or if negative, failures."""


class _Probed(NamedTuple):
    """One run of a container, with its probes. It never changes, so a fork shares it."""

    pod: Object
    spec: Object
    run: Container
    probes: dict[str, Object]
    tallies: dict[str, _Tally]
    """Only for the probes that have begun. Until the startup probe passes, no other has."""

    def __deepcopy__(self, _: object) -> "_Probed":
        return self

    def passing(self, kind: str) -> bool | None:
        return self.tallies[kind].passing if kind in self.tallies else None

    @property
    def health(self) -> Health:
        started = STARTUP not in self.probes or bool(self.passing(STARTUP))
        ready = started and (READINESS not in self.probes or bool(self.passing(READINESS)))
        failed = next((kind for kind in (STARTUP, LIVENESS) if self.passing(kind) is False), "")
        return Health(started=started, ready=ready, failed=failed)


_ProbedByPod = dict[PodRef, dict[str, _Probed]]


class Prober:
    def __init__(self, deps: Dependencies, wake: Callable[[PodRef], None]) -> None:
        self._deps = deps
        self._wake = wake
        self._by_pod: _ProbedByPod = deps.manager.remember("kubelet/probes", dict)
        self._queue = deps.manager.queue("probes", self._probe, workers=512)
        self._repeats: dict[_Key, tuple[float, int]] = {}
        """For a local process: the end of a jump, and the same answers that it has given in it."""
        self._results: dict[PodRef, Counter[tuple[str, str, str]]] = {}
        """By container, probe and result. Simulated probes are mostly skipped, so none counts."""

    def metric(self, pods: Iterable[Object]) -> Metric:
        counts = {
            (*key_of(pod), uid_of(pod), *labels): count
            for pod in pods
            for labels, count in self._results.get(PodRef.of(pod), {}).items()
        }
        names = ("namespace", "pod", "pod_uid", "container", "probe_type", "result")
        return Metric("counter", "prober_probe_total", "The results of a probe.", names, counts)

    def health(self, pod: Object, spec: Object, run: Container) -> Health:
        """What the probes of a running container have shown. The first call starts them."""
        ref, name = PodRef.of(pod), run.name
        probes = {kind: spec[kind] for kind in (STARTUP, READINESS, LIVENESS) if kind in spec}
        if READINESS not in probes and (implied := self._deps.runtime.implied_probe(pod, name)):
            probes[READINESS] = implied
        if not probes:
            self.drop(ref, name)
            return HEALTHY
        containers = self._by_pod.setdefault(ref, {})
        known = containers.get(name)
        if known and known.run.id == run.id:
            tallies = {kind: tally for kind, tally in known.tallies.items() if kind in probes}
            # A simulated container's annotations decide its probes, so an edit runs them again.
            settled = tallies if annotations_of(known.pod) == annotations_of(pod) else {}
        else:
            tallies, settled = _reported_tallies(pod, run, probes), {}
        probed = _Probed(pod, spec, run, probes, tallies)
        due = [k for k in probes if k != STARTUP] if probed.health.started else [STARTUP]
        containers[name] = probed._replace(tallies=dict.fromkeys(due, _Tally(None)) | tallies)
        for kind in due:
            if kind not in settled:
                self._queue.add((ref, name, kind))
        return probed.health

    def repeat(self) -> None:
        """Runs every probe now, whenever it was due."""
        for pod, containers in self._by_pod.items():
            for name, probed in containers.items():
                for kind in probed.tallies:
                    self._queue.add((pod, name, kind))

    def drop(self, pod: PodRef, container: str) -> None:
        """Stops probing the container."""
        containers = self._by_pod.get(pod)
        if containers and (probed := containers.pop(container, None)):
            for kind in probed.tallies:
                self._repeats.pop((pod, container, kind), None)
                self._deps.manager.clock.cancel_timer(self._queue.name, (pod, container, kind))
            if not containers:
                del self._by_pod[pod]

    def forget(self, pod: PodRef) -> None:
        self._results.pop(pod, None)
        for container in list(self._by_pod.get(pod, ())):
            self.drop(pod, container)

    def _if_active(self, key: _Key) -> _Probed | None:
        """None once the probe's result no longer matters.

        Only readiness goes on for as long as the container runs. A startup probe ends when it
        passes, and nothing is killed for a probe while its pod is being deleted.
        """
        ref, name, kind = key
        probed = self._by_pod.get(ref, {}).get(name)
        if probed is None or kind not in probed.tallies:
            return None
        if kind == READINESS:
            return probed
        decided = probed.passing(kind) is False or (kind == STARTUP and probed.passing(kind))
        return None if decided or is_terminating(probed.pod) else probed

    async def _probe(self, key: _Key) -> float | None:
        """Runs one probe once, and returns when it is next due."""
        ref, name, kind = key
        now = self._deps.now()
        if (before := self._if_active(key)) is None:
            return None
        probe, run = before.probes[kind], before.run
        if now < (first := run.started_at + probe.get("initialDelaySeconds", 0)):
            return float(first)
        result = await self._run(before, kind)
        if (probed := self._if_active(key)) is None or probed.run.id != run.id:
            return None  # the container ended while the probe ran
        if self._deps.runtime.has_files(probed.pod):
            self._count(key, result)
        if result is None:
            return now + float(probe["periodSeconds"])
        tally = _tallied(probed.tallies[kind], result.passed, probe)
        after = self._by_pod[ref][name] = probed._replace(tallies=probed.tallies | {kind: tally})
        if after.health != probed.health:
            self._wake(ref)
        due = now + _interval(kind, probe, tally, now - first)
        # The same answer again would change nothing, so wait for as long as it will hold.
        if result.passed == (bool(tally.passing) if kind == READINESS else tally.passing):
            is_foreseen = result.holds_until > 0
            due = max(due, result.holds_until) if is_foreseen else self._unless_repeating(key, due)
        else:
            self._repeats.pop(key, None)
        return due if due < math.inf and self._if_active(key) else None

    def _count(self, key: _Key, result: CheckResult | None) -> None:
        ref, name, kind = key
        outcome = "unknown" if result is None else "successful" if result.passed else "failed"
        probe_type = kind.removesuffix("Probe").title()
        self._results.setdefault(ref, Counter())[name, probe_type, outcome] += 1

    def _unless_repeating(self, key: _Key, due: float) -> float:
        """A virtual day would ask a process 8,640 times, in what is one moment for that process."""
        clock = self._deps.manager.clock
        if not isinstance(clock, VirtualClock):
            return due
        jump, repeats = self._repeats.get(key, (0, 0))
        repeats = repeats + 1 if jump == clock.destination else 1
        self._repeats[key] = clock.destination, repeats
        return due if repeats < _REPEATS_IN_A_JUMP else clock.postpone(self._queue.name, key, due)

    async def _run(self, probed: _Probed, kind: str) -> CheckResult | None:
        """None if the probe could not be run, which says nothing about the container."""
        pod, spec, run, probe = probed.pod, probed.spec, probed.run, probed.probes[kind]
        title = f"{kind.removesuffix('Probe').title()} probe"
        try:
            check = Check(pod, spec, run, kind, _expanded(probe, spec), probe["timeoutSeconds"])
            result = await self._deps.runtime.check(check)
        except RuntimeFailure as failure:
            message = f"{title} errored and resulted in unknown state: {failure}"
            self._deps.warn(pod, run.name, "Unhealthy", message)
            return None
        if not result.passed:
            self._deps.warn(pod, run.name, "Unhealthy", f"{title} failed: {result.output}")
        elif result.output:
            self._deps.warn(pod, run.name, "ProbeWarning", f"{title} warning: {result.output}")
        return result


def _tallied(tally: _Tally, passed: bool, probe: Object) -> _Tally:
    streak = max(tally.streak, 0) + 1 if passed else min(tally.streak, 0) - 1
    decides = abs(streak) >= probe["successThreshold" if passed else "failureThreshold"]
    return _Tally(passed if decides else tally.passing, streak)


def _interval(kind: str, probe: Object, tally: _Tally, age: float) -> float:
    """A program that only needs a moment to listen is not made to wait for a whole period."""
    period: float = probe["periodSeconds"]
    is_coming_up = kind == READINESS and not tally.passing and tally.streak < 0 and age < period
    return _EAGER_SECONDS if is_coming_up else period


def _reported_tallies(pod: Object, run: Container, probes: dict[str, Object]) -> dict[str, _Tally]:
    """A container that the kubelet finds running stays started and ready, if its status says so."""
    status = reported_status(pod, run.name)
    if not status.get("containerID", "").endswith(run.id):
        return {}
    held = {STARTUP: status.get("started"), READINESS: status.get("ready")}
    return {kind: _Tally(True) for kind in probes if held.get(kind)}


def _expanded(probe: Object, spec: Object) -> Object:
    """A probe's command may refer to the variables whose values are written in the spec."""
    if "exec" not in probe:
        return probe
    variables = {each["name"]: each.get("value", "") for each in spec.get("env", ())}
    budget = program_budget()
    command = [expand(word, variables, budget) for word in probe["exec"].get("command", ())]
    return probe | {"exec": {"command": command}}
