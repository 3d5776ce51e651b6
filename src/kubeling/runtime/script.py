"""What a simulated container does, as the annotations of its pod describe it.

With `kubeling.io/run-for: 30s` and `kubeling.io/exit-code: "1"`, a container crashes after half a
minute, each time. With no annotation it runs for ever, except that an init container, or one of a
Job or of a chart's hook, succeeds at once. Annotations travel in a pod template, so they reach pods
that a controller makes.

Upstream: none; tests of Kubernetes run real images, such as test/images/agnhost.
"""

import math
from collections.abc import Mapping
from functools import cached_property

from msgspec.structs import replace

from kubeling.machinery.objects import Object, annotations_of, controller_of, text_at
from kubeling.machinery.quantity import Quantity, parse_quantity
from kubeling.machinery.times import parse_duration
from kubeling.rules.pods import all_containers, is_sidecar
from kubeling.rules.recycler import RECLAIMS
from kubeling.rules.usage import Usage
from kubeling.runtime.by_image import ByImage
from kubeling.runtime.protocol import CheckResult, RuntimeFailure, misconfigured
from kubeling.runtime.state import Container

_PREFIX = "kubeling.io/"
_KEYS = (
    *("pull-error", "start-delay", "ready-after", "ready", "live-for", "run-for"),
    *("exit-code", "oom-after", "log", "cpu", "memory"),
    *("webhook", "webhook-message", "creates"),
)
WEBHOOK_VERDICTS = ("admit", "deny", "fail")
_KILLED = 137
_IMPLIED_PROBE = {
    "periodSeconds": 1,
    "timeoutSeconds": 1,
    "successThreshold": 1,
    "failureThreshold": 1,
}


class Script:
    """For one container. `KEY.CONTAINER` is about it alone, and `KEY` about all main containers."""

    def __init__(self, pod: Object, container: str, by_image: ByImage[dict[str, str]]) -> None:
        self._pod = pod
        self._container = container
        self._by_image = by_image

    def begun(self, run: Container) -> Container:
        """The run with the start and the end that it is to have."""
        self._check(run)
        if delay := self._seconds("start-delay"):
            run = replace(run, state="starting", started_at=run.started_at + delay)
        return self._ended(run)

    def resumed(self, run: Container) -> Container:
        """The run with its end, after a restart of Kubeling. A bad annotation is passed over."""
        try:
            return self._ended(run)
        except RuntimeFailure:
            return run

    def result(self, purpose: str, run: Container, now: float) -> CheckResult:
        """The answer to a probe or a hook, and until when that answer holds."""
        if purpose == "livenessProbe" and (life := self._seconds("live-for")) is not None:
            if now < run.started_at + life:
                return CheckResult(True, holds_until=run.started_at + life)
            return CheckResult(False, f"{_PREFIX}live-for has passed", math.inf)
        if purpose == "readinessProbe" and not self._holds("ready"):
            return CheckResult(False, f"{_PREFIX}ready is false", math.inf)
        if purpose in ("startupProbe", "readinessProbe"):
            ready_at = run.started_at + (self._seconds("ready-after") or 0)
            if now < ready_at:
                return CheckResult(False, f"{_PREFIX}ready-after has not passed", ready_at)
        return CheckResult(True, holds_until=math.inf)

    def implied_probe(self) -> Object | None:
        """A readiness probe, if the script speaks of readiness: that is how the kubelet asks."""
        is_scripted = self._value("ready") is not None or self._value("ready-after") is not None
        return _IMPLIED_PROBE if is_scripted else None

    def pull_error(self) -> str | None:
        return self._value("pull-error")

    def log(self) -> str:
        return self._value("log") or ""

    def webhook(self) -> tuple[str, str]:
        """What its webhooks do, if the script says so, and with which words."""
        verdict = self._value("webhook") or ""
        if verdict not in WEBHOOK_VERDICTS:
            return "", ""
        return verdict, self._value("webhook-message") or f"its script says {verdict}"

    def creates(self) -> str:
        """The manifest of the objects that it creates when it runs."""
        return self._value("creates") or ""

    def usage(self, run: Container, now: float, last: tuple[float, int] | None) -> Usage:
        """The annotations are read each time, so that editing them changes the load.

        `last` is when the run was last measured, and its CPU time then. A new load counts from
        there, or the total would jump, and a monitor would take the jump for a burst of work.
        """
        try:
            cpu, memory = self._amount("cpu"), self._amount("memory")
        except RuntimeFailure:
            return Usage(cpu_nanoseconds=last[1] if last else 0)
        nano_cores = max(0, cpu.nanos)
        size = max(0, memory.value)
        since, so_far = last or (run.started_at, 0)
        return Usage(nano_cores, size, so_far + round(nano_cores * (now - since)), 0, size)

    def _check(self, run: Container) -> None:
        """A mistake shows at the start, in the status, so that no test passes for a typo."""
        for name in annotations_of(self._pod):
            key = name.removeprefix(_PREFIX).partition(".")[0]
            if name.startswith(_PREFIX) and key not in _KEYS and name != RECLAIMS:
                raise misconfigured(f"there is no {name}; choose from {', '.join(_KEYS)}")
        for purpose in ("readinessProbe", "livenessProbe"):
            self.result(purpose, run, run.started_at)
        for key in ("cpu", "memory"):
            self._amount(key)
        if self._value("webhook") not in (None, *WEBHOOK_VERDICTS):
            raise _mistake("webhook", "admit, deny or fail")

    def _ended(self, run: Container) -> Container:
        run_for, oom_after = self._seconds("run-for"), self._seconds("oom-after")
        code = self._value("exit-code")
        if oom_after is not None and (run_for is None or oom_after <= run_for):
            seconds, exit_code, reason = oom_after, _KILLED, "OOMKilled"
        elif run_for is not None or code is not None or self._ends_by_default():
            if code and not (code.isdecimal() and len(code) <= 3 and int(code) <= 255):
                raise _mistake("exit-code", "from 0 to 255")
            seconds, exit_code = run_for or 0, int(code or 0)
            reason = "Error" if exit_code else "Completed"
        else:
            return run
        end = run.started_at + seconds
        return replace(run, finished_at=end, exit_code=exit_code, reason=reason)

    def _ends_by_default(self) -> bool:
        for init in self._pod["spec"].get("initContainers", ()):
            if init["name"] == self._container:
                return not is_sidecar(init)
        return text_at(controller_of(self._pod), "kind") == "Job" or _is_hook(self._pod)

    def _value(self, key: str) -> str | None:
        annotations, spec = annotations_of(self._pod), self._pod["spec"]
        key = _PREFIX + key
        if annotations and (own := annotations.get(f"{key}.{self._container}")) is not None:
            return own
        if key in annotations and any(c["name"] == self._container for c in spec["containers"]):
            return annotations[key]
        return self._of_image.get(key) if self._by_image else None

    @cached_property
    def _of_image(self) -> Mapping[str, str]:
        containers = all_containers(self._pod["spec"])
        image = next((c["image"] for c in containers if c["name"] == self._container), "")
        return self._by_image.get(image) or {}

    def _holds(self, key: str) -> bool:
        if (text := self._value(key)) not in (None, "true", "false"):
            raise _mistake(key, '"true" or "false"')
        return text != "false"

    def _amount(self, key: str) -> Quantity:
        try:
            return parse_quantity(self._value(key) or "0")
        except ValueError:
            raise _mistake(key, "an amount such as 250m or 64Mi") from None

    def _seconds(self, key: str) -> float | None:
        if (text := self._value(key)) is None:
            return None
        try:
            seconds = parse_duration(text)
        except ValueError:
            seconds = -1
        if not 0 <= seconds < 1e10:
            raise _mistake(key, "a duration such as 90s")
        return seconds


def _is_hook(pod: Object) -> bool:
    """Whether Helm or Argo CD waits for the pod to end. One that always restarts is a server."""
    annotations = annotations_of(pod)
    is_argos = annotations.get("argocd.argoproj.io/hook", "Skip") != "Skip"
    is_marked = "helm.sh/hook" in annotations or is_argos
    return is_marked and pod["spec"]["restartPolicy"] != "Always"


def _mistake(key: str, wanted: str) -> RuntimeFailure:
    return misconfigured(f"{_PREFIX}{key} must be {wanted}")
