"""/healthz, /livez and /readyz, as a whole and check by check.

/livez fails only for what a restart might cure. A full disk is not such a thing, so it fails
/healthz and /readyz alone. /readyz also wants the objects that every cluster starts with.

Upstream: InstallPathHandler, in staging/src/k8s.io/apiserver/pkg/server/healthz/healthz.go.
Differs: we list few start-up hooks, and add the checks `storage-space` and `components`.
"""

import asyncio
from collections.abc import Awaitable, Callable

from kubeling.apiserver.call import Call
from kubeling.apiserver.replies import page_not_found, text_reply
from kubeling.machinery.resources import API_SERVICES, CLUSTER_ROLES, NAMESPACES, Resource
from kubeling.store import StoreError
from kubeling.transport.messages import HttpResponse

_STORE_SECONDS = 2
_Check = Callable[[Call], Awaitable[str]]
"""Returns what is wrong, if anything is."""


async def _ping(_: Call) -> str:
    await asyncio.sleep(0)  # all that it proves is that the event loop turns
    return ""


async def _store(call: Call) -> str:
    return await _failure_of(call.registry.store.check())


async def _space(call: Call) -> str:
    return await _failure_of(call.registry.store.check_space())


async def _failure_of(check: Awaitable[None]) -> str:
    try:
        async with asyncio.timeout(_STORE_SECONDS):
            await check
    except (StoreError, TimeoutError) as error:
        return str(error) or "the store does not answer"
    return ""


async def _components(call: Call) -> str:
    return "; ".join(
        f"{component} could not start ({cause}) and is being tried again"
        for manager in call.managers
        for component, cause in manager.outages.causes.items()
    )


def _bootstrapped(resource: Resource) -> _Check:
    async def check(call: Call) -> str:
        return "" if len(call.registry.table(resource)) else f"there are no {resource.plural}"

    return check


_LIVENESS: dict[str, _Check] = {"ping": _ping, "etcd": _store}
_HEALTH = _LIVENESS | {"storage-space": _space, "components": _components}
_READINESS = _HEALTH | {
    "etcd-readiness": _store,
    "poststarthook/start-system-namespaces-controller": _bootstrapped(NAMESPACES),
    "poststarthook/rbac/bootstrap-roles": _bootstrapped(CLUSTER_ROLES),
    "autoregister-completion": _bootstrapped(API_SERVICES),
}
PROBES = {"healthz": _HEALTH, "livez": _LIVENESS, "readyz": _READINESS}


async def serve_health(call: Call, probe: str, name: str) -> HttpResponse:
    """Runs the check with this name, or without a name all checks of the probe."""
    checks = PROBES[probe]
    if not name:
        return await _all(call, probe, checks)
    if name not in checks:
        return page_not_found()
    fault = await _run(call, probe, name)
    return text_reply(f"internal server error: {fault}\n", 500) if fault else text_reply("ok")


async def _run(call: Call, probe: str, name: str) -> str:
    fault = await PROBES[probe][name](call)
    call.traffic.record_health(name, probe, passed=not fault)
    return fault


async def _all(call: Call, probe: str, checks: dict[str, _Check]) -> HttpResponse:
    excluded = set(call.http.query.get("exclude", ()))
    asked = [name for name in checks if name not in excluded]
    # Together, since several may each wait for a store that does not answer.
    faults = await asyncio.gather(*(_run(call, probe, name) for name in asked))
    failing = {name for name, fault in zip(asked, faults, strict=True) if fault}
    lines = []
    for name in checks:
        if name in excluded:
            lines.append(f"[+]{name} excluded: ok")
        elif name in failing:
            lines.append(f"[-]{name} failed: reason withheld")  # anybody may read this page
        else:
            lines.append(f"[+]{name} ok")
    if not failing and "verbose" not in call.http.query:
        return text_reply("ok")
    if unknown := ",".join(f'"{name}"' for name in sorted(excluded - checks.keys())):
        lines.append(f"warn: some health checks cannot be excluded: no matches for {unknown}")
    lines.append(f"{probe} check {'failed' if failing else 'passed'}\n")
    return text_reply("\n".join(lines), 500 if failing else 200)
