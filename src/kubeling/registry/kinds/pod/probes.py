"""Probes and lifecycle hooks. Each has exactly one handler, such as a command or an HTTP request.

Upstream: validateProbe and validateLifecycle, in pkg/apis/core/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.registry.kinds.pod.structs import check_one_of, requiring
from kubeling.registry.validation.checks import Check, Field, passes_once

_COUNTS = (
    "initialDelaySeconds",
    "timeoutSeconds",
    "periodSeconds",
    "successThreshold",
    "failureThreshold",
)


def check_port_or_name(port: Field) -> None:
    if isinstance(port.value, str):
        port.must_match(names.port_name)
    else:
        port.between(1, 65535)


def _check_port(action: Field) -> None:
    check_port_or_name(action["port"])


def _check_request(action: Field) -> None:
    _check_port(action)
    action["scheme"].one_of("HTTP", "HTTPS")
    headers = action["httpHeaders"]
    for header in headers.value or ():
        headers.holding(header["name"]).must_match(names.header_name)


_HANDLERS: dict[str, Check] = {
    "exec": requiring("command"),
    "httpGet": _check_request,
    "tcpSocket": _check_port,
    "grpc": _check_port,
}


def _check_probe(probe: Field) -> None:
    check_one_of(probe, _HANDLERS, "handler")
    for name in _COUNTS:
        probe[name].at_least(0)
    probe["terminationGracePeriodSeconds"].positive()


@passes_once
def check_restarting_probe(probe: Field) -> None:
    """Checks a liveness or startup probe, the two whose failure restarts the container."""
    _check_probe(probe)
    if probe["successThreshold"].value != 1:
        probe["successThreshold"].invalid("must be 1")


@passes_once
def check_readiness_probe(probe: Field) -> None:
    _check_probe(probe)
    if grace := probe["terminationGracePeriodSeconds"]:
        grace.invalid("must not be set for readinessProbes")


def check_lifecycle(lifecycle: Field, grace: int) -> None:
    def check_sleep(sleep: Field) -> None:
        if not 0 <= (seconds := sleep["seconds"].value) <= grace:
            sleep.holding(seconds).invalid(
                f"must be non-negative and less than terminationGracePeriodSeconds ({grace})"
            )

    for hook in filter(None, (lifecycle["postStart"], lifecycle["preStop"])):
        check_one_of(hook, _HANDLERS | {"sleep": check_sleep}, "handler")
