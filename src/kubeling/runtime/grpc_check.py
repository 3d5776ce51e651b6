"""The gRPC health probe. It stands apart because importing gRPC is slow and sets a variable.

The messages follow grpc/health/v1/health.proto, of gRPC's health checking protocol.

Upstream: pkg/probe/grpc.
"""

from kubeling.runtime.protocol import CheckResult
from kubeling.transport.rpc import GrpcChannel, Messages, RpcError

_SERVING_STATES = {0: "UNKNOWN", 1: "SERVING", 2: "NOT_SERVING", 3: "SERVICE_UNKNOWN"}
_HEALTH = Messages(
    "grpc.health.v1", {"CheckRequest": "service=1 string", "CheckResponse": "status=1 int32"}
)


async def ask_health(address: str, service: str, seconds: float) -> CheckResult:
    channel = GrpcChannel(address, _HEALTH)
    try:
        reply = await channel.call("Health", "Check", {"service": service}, seconds)
    except RpcError as error:
        return CheckResult(False, _grpc_failure(error, address, seconds))
    finally:
        await channel.close()
    state = _SERVING_STATES.get(reply.status, "UNKNOWN")
    passed = state == "SERVING"
    return CheckResult(passed, "" if passed else f'service unhealthy (responded with "{state}")')


def _grpc_failure(error: RpcError, address: str, seconds: float) -> str:
    return {
        "UNAVAILABLE": f'failed to connect service "{address}": {error}',
        "DEADLINE_EXCEEDED": f"timeout: health rpc did not complete within {seconds:g}s",
        "UNIMPLEMENTED": "error: this server does not implement the grpc health protocol",
    }.get(error.code, f"error: health rpc probe failed: {error}")
