"""Runs the probes of running containers, and keeps the score.

They have a queue of their own, so that a slow probe holds up no pod, and a busy pod no probe.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from kubeling.kubelet.containers.expansion import expand, program_budget
from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.kubelet.sync.worker_state import WELL, Health
from kubeling.machinery.objects import Object, annotations_of, is_terminating
from kubeling.runtime.protocol import Check, CheckResult, RuntimeFailure
from kubeling.runtime.state import Container, PodRef, reported_status

STARTUP, READINESS, LIVENESS = "startupProbe", "readinessProbe", "livenessProbe"

_Key = tuple[PodRef, str, str]  # with the container's name, and which of its probes
_EAGER_SECONDS = 1


class _Score(NamedTuple):
    passing: bool | None
    """None until a threshold has been reached."""
    streak: int = 0
    """Successes in a row, or if negative, failures."""


class _Subject(NamedTuple):
    """It never changes, so a fork shares it."""

    pod: Object
    spec: Object
    run: Container
    probes: dict[str, Object]
    scores: dict[str, _Score]
    """A probe has one from when it is due."""

    def __deepcopy__(self, _: object) -> "_Subject":
        return self

    def passing(self, kind: str) -> bool | None:
        return self.scores[kind].passing if kind in self.scores else None

    @property
    def health(self) -> Health:
        started = STARTUP not in self.probes or bool(self.passing(STARTUP))
        ready = started and (READINESS not in self.probes or bool(self.passing(READINESS)))
        failed = next((kind for kind in (STARTUP, LIVENESS) if self.passing(kind) is False), "")
        return Health(started=started, ready=ready, failed=failed)


class Prober:
    def __init__(self, kit: Dependencies, wake: Callable[[PodRef], None]) -> None:
        self._kit = kit
        self._wake = wake
        self._subjects: dict[PodRef, dict[str, _Subject]] = kit.manager.remember(
            "kubelet/probes", dict
        )
        self._queue = kit.manager.queue("probes", self._probe, workers=512)

    def health(self, pod: Object, spec: Object, run: Container) -> Health:
        """Of a running container, whose probes begin if they have not."""
        ref, name = PodRef.of(pod), run.name
        probes = {kind: spec[kind] for kind in (STARTUP, READINESS, LIVENESS) if kind in spec}
        if READINESS not in probes and (implied := self._kit.runtime.implied_probe(pod, name)):
            probes[READINESS] = implied
        if not probes:
            self.drop(ref, name)
            return WELL
        subjects = self._subjects.setdefault(ref, {})
        known = subjects.get(name)
        if known and known.run.id == run.id:
            scores = {kind: score for kind, score in known.scores.items() if kind in probes}
            settled = scores if annotations_of(known.pod) == annotations_of(pod) else {}
        else:
            scores, settled = _reported_scores(pod, run, probes), {}
        subject = _Subject(pod, spec, run, probes, scores)
        due = [k for k in probes if k != STARTUP] if subject.health.started else [STARTUP]
        subjects[name] = subject._replace(scores=dict.fromkeys(due, _Score(None)) | scores)
        for kind in due:
            if kind not in settled:
                self._queue.add((ref, name, kind))
        return subject.health

    def repeat(self) -> None:
        for pod, subjects in self._subjects.items():
            for name, subject in subjects.items():
                for kind in subject.scores:
                    self._queue.add((pod, name, kind))

    def drop(self, pod: PodRef, container: str) -> None:
        subjects = self._subjects.get(pod)
        if subjects and (subject := subjects.pop(container, None)):
            for kind in subject.scores:
                self._kit.manager.clock.cancel_timer(self._queue.name, (pod, container, kind))
            if not subjects:
                del self._subjects[pod]

    def forget(self, pod: PodRef) -> None:
        for container in list(self._subjects.get(pod, ())):
            self.drop(pod, container)

    def _subject(self, key: _Key) -> _Subject | None:
        """While the probe still has a say."""
        ref, name, kind = key
        subject = self._subjects.get(ref, {}).get(name)
        if subject is None or kind not in subject.scores:
            return None
        if kind == READINESS:
            return subject
        decided = subject.passing(kind) is False or (kind == STARTUP and subject.passing(kind))
        return None if decided or is_terminating(subject.pod) else subject

    async def _probe(self, key: _Key) -> float | None:
        (ref, name, kind), now = key, self._kit.now()
        if (before := self._subject(key)) is None:
            return None
        probe, run = before.probes[kind], before.run
        if now < (first := run.started_at + probe.get("initialDelaySeconds", 0)):
            return float(first)
        verdict = await self._run(before, kind)
        if (subject := self._subject(key)) is None or subject.run.id != run.id:
            return None
        if verdict is None:
            return now + float(probe["periodSeconds"])
        score = _scored(subject.scores[kind], verdict.passed, probe)
        after = self._subjects[ref][name] = subject._replace(scores=subject.scores | {kind: score})
        if after.health != subject.health:
            self._wake(ref)
        due = now + _interval(kind, probe, score, now - first)
        # To hear the same again could change nothing.
        if verdict.passed == (bool(score.passing) if kind == READINESS else score.passing):
            due = max(due, verdict.holds_until)
        return due if due < math.inf and self._subject(key) else None

    async def _run(self, subject: _Subject, kind: str) -> CheckResult | None:
        """None if the probe could not be run, which says nothing about the container."""
        pod, spec, run, probe = subject.pod, subject.spec, subject.run, subject.probes[kind]
        title = f"{kind.removesuffix('Probe').title()} probe"
        try:
            check = Check(pod, spec, run, kind, _expanded(probe, spec), probe["timeoutSeconds"])
            verdict = await self._kit.runtime.check(check)
        except RuntimeFailure as failure:
            message = f"{title} errored and resulted in unknown state: {failure}"
            self._kit.warn(pod, run.name, "Unhealthy", message)
            return None
        if not verdict.passed:
            self._kit.warn(pod, run.name, "Unhealthy", f"{title} failed: {verdict.output}")
        elif verdict.output:
            self._kit.warn(pod, run.name, "ProbeWarning", f"{title} warning: {verdict.output}")
        return verdict


def _scored(score: _Score, passed: bool, probe: Object) -> _Score:
    streak = max(score.streak, 0) + 1 if passed else min(score.streak, 0) - 1
    decides = abs(streak) >= probe["successThreshold" if passed else "failureThreshold"]
    return _Score(passed if decides else score.passing, streak)


def _interval(kind: str, probe: Object, score: _Score, age: float) -> float:
    """A program that only needs a moment to listen is not made to wait for a whole period."""
    period: float = probe["periodSeconds"]
    is_coming_up = kind == READINESS and not score.passing and score.streak < 0 and age < period
    return _EAGER_SECONDS if is_coming_up else period


def _reported_scores(pod: Object, run: Container, probes: dict[str, Object]) -> dict[str, _Score]:
    """A container that is adopted stays started and ready, if it was."""
    status = reported_status(pod, run.name)
    if not status.get("containerID", "").endswith(run.id):
        return {}
    held = {STARTUP: status.get("started"), READINESS: status.get("ready")}
    return {kind: _Score(True) for kind in probes if held.get(kind)}


def _expanded(probe: Object, spec: Object) -> Object:
    """A probe's command may refer to the variables whose values are written in the spec."""
    if "exec" not in probe:
        return probe
    variables = {each["name"]: each.get("value", "") for each in spec.get("env", ())}
    budget = program_budget()
    command = [expand(word, variables, budget) for word in probe["exec"].get("command", ())]
    return probe | {"exec": {"command": command}}
