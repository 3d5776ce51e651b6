"""The diagnosis of a connected cluster, which keeps to what belongs to the test."""

import contextlib

from kubeling.control.api import find
from kubeling.control.connected.remote_api import RemoteApi
from kubeling.control.diagnosis import diagnose_listed
from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import Object, key_of
from kubeling.machinery.resources import PODS
from kubeling.machinery.setup_error import SetupError
from kubeling.rules.pods import all_containers, node_of

_MOST_PODS, _MOST_LINES = 5, 40


async def diagnose(api: RemoteApi) -> str:
    """It is asked for when something has failed, and must not hide that by failing too."""
    try:
        inside = await api.objects_inside()
        outside = [await find(api.client, *address) for address in list(api.belongings.outside)]
        logs = await _logs(api, [obj for address, obj in inside if address.resource == PODS])
    except (ApiError, SetupError) as error:
        return f"The namespace {api.namespace} cannot be looked at: {error}"
    objects = [obj for _, obj in inside] + list(filter(None, outside))
    return diagnose_listed(f"of the test in the namespace {api.namespace}", objects, logs)


async def _logs(api: RemoteApi, pods: list[Object]) -> dict[str, str]:
    """Those of unready pods come first."""
    logs = {}
    placed = sorted(filter(node_of, pods), key=lambda pod: condition_holds(pod, "Ready"))
    for pod in placed[:_MOST_PODS]:
        for name in (container["name"] for container in all_containers(pod["spec"])):
            with contextlib.suppress(ApiError):  # it has not started, or its node is down
                if log := await api.client.logs(key_of(pod), name, False, _MOST_LINES):
                    source = f"{'/'.join(key_of(pod))}, container {name}"
                    logs[source] = log.decode(errors="replace")
    return logs
