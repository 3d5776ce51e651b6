"""How long containerd takes over each call, and how often the calls fail.

Upstream: pkg/kubelet/kuberuntime/instrumented_services.go.
"""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator

from kubeling.machinery.metrics import Histograms, Metric, exponential_bounds
from kubeling.transport.rpc import RpcError

_BY_OPERATION = ("operation_type",)


class CallTimings:
    def __init__(self) -> None:
        self._seconds = Histograms(exponential_bounds(0.005, 2.5, 14))
        self._errors: Counter[str] = Counter()

    @contextlib.contextmanager
    def timing(self, method: str) -> Iterator[None]:
        try:
            with self._seconds[method].timing():
                yield
        except RpcError:
            self._errors[method] += 1
            raise

    def metrics(self) -> Iterator[Metric]:
        seconds = {_operation(method): each for method, each in self._seconds.items()}
        calls = {operation: sum(each.counts) for operation, each in seconds.items()}
        errors = {_operation(method): count for method, count in self._errors.items()}
        stem = "kubelet_runtime_operations"
        yield Metric("counter", f"{stem}_total", "Calls to the runtime.", _BY_OPERATION, calls)
        yield Metric("counter", f"{stem}_errors_total", "Those that failed.", _BY_OPERATION, errors)
        name = f"{stem}_duration_seconds"
        yield Metric("histogram", name, "How long a call took.", _BY_OPERATION, seconds)


def _operation(method: str) -> str:
    """`RunPodSandbox` is counted as `run_podsandbox`."""
    words = re.findall("[A-Z][a-z]*", method.replace("PodSandbox", "Podsandbox"))
    return "_".join(words).lower().removesuffix("_resources")
